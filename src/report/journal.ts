import * as z from 'zod/mini';
import { REASONS, type Reason } from '../flux/events.ts';
import { Migrated } from './migrated.ts';
import { News } from './news.ts';
import { report, type Report } from './report.ts';

/** Events expire, so what has been said of a release is kept on it. A release with nothing to note has no annotation. */
export const STATE_ANNOTATION = 'flux-crds/state';

const MOST_SAID = 20;
const MOST_OWED = 12;

const Owed = z.object({
  /** Ends the Event's name, so that saying it again after a restart cannot double it. */
  id: z.string().check(z.regex(/^[\da-f]{1,32}$/)),
  reason: z.enum(Object.keys(REASONS) as Reason[]),
  message: z.string(),
  revision: z.optional(z.string()),
});
export type Owed = z.infer<typeof Owed>;

const Journal = z.object({
  /** The ids of the standing reports. */
  said: z._default(z.array(z.string()), []),
  /** helm-controller was turned away at the gate, and is yet to be woken. */
  held: z._default(z.boolean(), false),
  bypassed: z._default(z.boolean(), false),
  /** Events that the API server does not have yet. */
  owed: z._default(z.array(Owed), []),
  /** Writes that have begun, and are yet to be told of. */
  writing: z.optional(News),
  /** Migrations that have begun, and whose versions are yet to go. */
  migrating: z._default(z.array(Migrated), []),
});
export type Journal = z.infer<typeof Journal>;

export function decode(text: string | null): Journal {
  try {
    return Journal.parse(JSON.parse(text ?? '{}'));
  } catch {
    return decode(null); // Someone has edited it. At worst a warning is said once more.
  }
}

export function encode({ said, held, bypassed, owed, writing, migrating }: Journal): string | null {
  const text = JSON.stringify({
    said: said.length > 0 ? [...new Set(said)].sort() : undefined,
    held: held || undefined,
    bypassed: bypassed || undefined,
    owed: owed.length > 0 ? owed : undefined,
    writing,
    migrating: migrating.length > 0 ? migrating : undefined,
  });
  return text === '{}' ? null : text;
}

/** What the events of one moment share. `id` is hexadecimal, and grows with time. */
export interface Moment {
  readonly id: string;
  readonly revision: string | undefined;
}

export function owe(journal: Journal, reports: readonly Report[], { id, revision }: Moment): Journal {
  const events = reports.map(({ reason, message }, i) => ({ id: id + i.toString(16), reason, message, revision }));
  return { ...journal, owed: [...journal.owed, ...events].slice(-MOST_OWED) };
}

/** One look at a release. */
export interface Entry {
  readonly reports: readonly Report[];
  /** Only a finished comparison shows that an earlier report no longer stands. */
  readonly complete: boolean;
  /** Undefined if what is stored still stands. */
  readonly turnedAway: boolean | undefined;
  readonly bypassed: boolean | undefined;
}

const BYPASSED = report(
  'CRDConfigInvalid',
  'helm-controller attempted this release without passing the gate, so its CRDs may have come after Helm. Check that SOURCE_CONTROLLER_LOCALHOST and SOURCE_WATCHER_LOCALHOST are set on the manager container, and that the release has a source of its own.',
);

/** Owes one event for each change of state. */
export function record(journal: Journal, { reports, complete, turnedAway, bypassed }: Entry, moment: Moment): Journal {
  const fresh = reports.filter(({ id }) => !journal.said.includes(id));
  return {
    ...owe(journal, bypassed && !journal.bypassed ? [...fresh, BYPASSED] : fresh, moment),
    said: [...new Set([...(complete ? [] : journal.said), ...reports.map(({ id }) => id)])].slice(-MOST_SAID),
    held: turnedAway ?? journal.held,
    bypassed: bypassed ?? journal.bypassed,
  };
}
