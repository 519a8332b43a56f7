import type { Reason } from '../flux/events.ts';
import { digestOf } from '../json.ts';

const MAX_MESSAGE_CHARS = 8000;
/** Each cause takes room in the HelmRelease's annotation, so the causes beyond these share one id. */
const MOST_CAUSES = 20;

export interface Report {
  readonly reason: Reason;
  readonly message: string;
  /** The same for as long as the state is, although counts in the message may move. */
  readonly id: string;
  /** The ids to store once the report is said. The report is said again only for a cause that is not among them. */
  readonly causes: readonly string[];
  /** The id that earlier releases of the sidecar stored for this state. */
  readonly formerId: string;
  /** It is why the release is held. */
  readonly holds?: boolean;
}

interface Identity {
  readonly holds?: boolean;
  /** What the id is made of. The default is the message, so rewording such a report makes every release repeat it. */
  readonly state?: unknown;
  /** The parts of the state that come and go by themselves. */
  readonly causes?: readonly unknown[];
  /** The `state` of earlier releases of the sidecar, if it differs. */
  readonly formerState?: unknown;
}

export function report(reason: Reason, message: string, identity: Identity = {}): Report {
  const { holds = false, state = message, causes = [state], formerState = state } = identity;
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
export const isUnsaid = ({ causes, formerId }: Report, said: readonly string[]): boolean =>
  !said.includes(formerId) && causes.some((id) => !said.includes(id));

export const unlessEmpty = (items: readonly unknown[], make: () => Report): Report[] =>
  items.length > 0 ? [make()] : [];
