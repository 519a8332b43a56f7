// A report is the text of one event, with the ids that keep the event from being sent twice.
import type { Reason } from '../flux/events.ts';
import { digestOf } from '../json.ts';
import type { Refusal } from '../plan/verdict.ts';

const MAX_MESSAGE_CHARS = 8000;
/** Each cause takes room in the HelmRelease's annotation, so the causes beyond these share one id. */
const MOST_CAUSES = 20;

export interface Report {
  readonly reason: Reason;
  readonly message: string;
  /** The id stays the same for as long as the reported state does, although counts in the message may change. */
  readonly id: string;
  /**
   * The ids that are stored once the event is sent. The event is sent again only for a cause whose id is not stored.
   */
  readonly causes: readonly string[];
  /** The id that earlier versions of the sidecar stored for this state. */
  readonly formerId: string;
  /** This report is the reason why the release is held. */
  readonly holds?: boolean;
}

interface ReportOptions {
  readonly holds?: boolean;
  /**
   * The value that is hashed into the id. The default is the message, so rewording it makes every release repeat the
   * event.
   */
  readonly state?: unknown;
  /** The parts of the state that can appear and disappear independently. */
  readonly causes?: readonly unknown[];
  /** The `state` that earlier versions of the sidecar hashed, if it differs. */
  readonly formerState?: unknown;
}

export function report(reason: Reason, message: string, options: ReportOptions = {}): Report {
  const { holds = false, state = message, causes = [state], formerState = state } = options;
  const idOf = (part: unknown): string => digestOf([reason, part, holds]).slice(0, 8);
  const rest = causes.slice(MOST_CAUSES);
  return {
    reason,
    message: message.length > MAX_MESSAGE_CHARS ? `${message.slice(0, MAX_MESSAGE_CHARS)}...` : message,
    holds,
    id: idOf(state),
    causes: [...causes.slice(0, MOST_CAUSES), ...(rest.length > 0 ? [rest] : [])].map(idOf),
    formerId: idOf(formerState),
  };
}

/** Whether the report has a cause that is not among the ids that are stored on the release. */
export const isUnreported = ({ causes, formerId }: Report, reportedIds: readonly string[]): boolean =>
  !reportedIds.includes(formerId) && causes.some((id) => !reportedIds.includes(id));

const BRIEF_CHARS = 400;

/** Writes a warning with three items in each list, or with fewer if that brings it under 400 characters. */
export function brief(write: (most: number) => string): string {
  return [3, 2].map((most) => write(most)).find(({ length }) => length < BRIEF_CHARS) ?? write(1);
}

/** Makes one brief report on all that was found, and none if nothing was. `write` is told how many items a list may have. */
export function reportOn(
  found: readonly unknown[],
  reason: Reason,
  write: (most: number) => string,
  options?: ReportOptions,
): Report[] {
  return found.length > 0 ? [report(reason, brief(write), options)] : [];
}

/** A refusal without its counts and examples, which may change without making it a new warning. */
export function stablePartOf(refusal: Refusal): unknown {
  if (refusal.kind === 'loss') return refusal.loss.path;
  if (refusal.kind === 'version-in-git') return { kind: refusal.kind, version: refusal.version };
  if (refusal.kind === 'version-in-use') return { ...refusal, unnamed: undefined };
  return 'count' in refusal ? { ...refusal, count: undefined, objects: undefined } : refusal;
}

/** Each Kustomization is a cause of its own, so that a warning is sent again when one is added and not when one moves. */
export const kustomizationCauses = (refusal: Refusal): unknown[] =>
  refusal.kind === 'version-in-git' ? refusal.kustomizations.map((name) => [refusal.version, name]) : [];
