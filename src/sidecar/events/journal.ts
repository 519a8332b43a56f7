import * as z from 'zod/mini';
import { MigrationRecord } from '../../report/migrated.ts';
import { isUnreported, report, type Report } from '../../report/report.ts';
import { Owed, Writing } from './unsent.ts';

const MOST_SAID = 100;

const Journal = z.object({
  /** The ids of the standing reports. */
  said: z._default(z.array(z.string()), []),
  /** helm-controller was turned away at the gate, and is yet to be woken. */
  held: z._default(z.boolean(), false),
  bypassed: z._default(z.boolean(), false),
  /** Only format 2 adds to these two keys. They are kept until their events have been sent. */
  owed: z._default(z.array(Owed), []),
  writing: z.optional(Writing),
  /** Migrations that have begun, and whose versions are yet to go. */
  migrating: z._default(z.array(MigrationRecord), []),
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

/** The reports of an entry that the journal does not have yet. Each becomes one event. */
export function unsaid(journal: Journal, { reports, bypassed }: Entry): Report[] {
  const fresh = reports.filter((entry) => isUnreported(entry, journal.said));
  return bypassed && !journal.bypassed ? [...fresh, BYPASSED] : fresh;
}

export function record(journal: Journal, { reports, complete, turnedAway, bypassed }: Entry): Journal {
  return {
    ...journal,
    said: [...new Set([...(complete ? [] : journal.said), ...reports.flatMap(({ causes }) => causes)])].slice(
      -MOST_SAID,
    ),
    held: turnedAway ?? journal.held,
    bypassed: bypassed ?? journal.bypassed,
  };
}
