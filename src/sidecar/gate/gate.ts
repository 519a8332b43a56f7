import type { Logger } from 'pino';
import { messageOf } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { sourceKey } from '../../flux/release.ts';
import { readyArtifact } from '../../flux/sources.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { keyOf } from '../../kube/objects.ts';
import { mapConcurrently, withTimeout } from '../../concurrency.ts';
import { holdOf } from '../../report/outcome.ts';
import type { Reconciler } from '../reconciler.ts';
import type { Lookup, Match } from './lookup.ts';

export type Answer =
  { readonly status: 307; readonly url: string } | { readonly status: 404 | 409; readonly cause: string };

export const notYet = (cause: string): Answer => ({ status: 404, cause });

/** helm-controller has four workers for all releases, and one of them waits this long. */
export const WORK_DEADLINE_MS = 10_000;

function isGuarded(release: HelmRelease): boolean {
  const { policy } = readConfig(release);
  return policy !== undefined && policy !== 'Skip';
}

/** Decides whether helm-controller may download a chart now. */
export class Gate {
  readonly #lookup: Lookup;
  readonly #reconciler: Reconciler;
  readonly #log: Logger;
  /** The paths whose work has outlived a request. */
  readonly #overdue = new Set<string>();

  constructor(lookup: Lookup, reconciler: Reconciler, log: Logger) {
    this.#lookup = lookup;
    this.#reconciler = reconciler;
    this.#log = log;
  }

  async answer(path: string): Promise<Answer> {
    const found = await this.#lookup.find(path);
    const matches = found.filter(({ consumers }) => consumers.length > 0);
    const [first] = matches;
    if (!first) return notYet(found.length > 0 ? 'no HelmRelease uses this source' : 'no source has this artifact');
    if (new Set(matches.map(({ source }) => source.status?.artifact?.digest)).size > 1) {
      return {
        status: 409,
        cause: `${matches.map(({ ref }) => sourceKey(ref)).join(' and ')} have different artifacts under one URL path`,
      };
    }
    const pass: Answer = first.url ? { status: 307, url: first.url } : notYet("this is not the source's artifact");
    const guarded = matches.flatMap(({ consumers }) => consumers.filter(isGuarded));
    if (guarded.length === 0) return pass;

    const turnAway = (): void => guarded.forEach((release) => this.#reconciler.turnAway(release));
    if (matches.some(({ ref, source, url }) => url === undefined || readyArtifact(ref.kind, source)?.url !== url)) {
      turnAway();
      return notYet('the source is not ready, or has moved on');
    }
    if (this.#overdue.has(path)) return notYet('the CRDs are still being worked on');

    const work = this.#prepare(matches).catch((error: unknown) => {
      this.#log.error({ path, error: messageOf(error) }, 'gate request failed');
      turnAway();
      return notYet('the cluster cannot be reached');
    });
    const answer = await withTimeout(
      WORK_DEADLINE_MS,
      work.then((objection) => objection ?? pass),
    );
    if (answer) return answer;
    this.#overdue.add(path);
    void work.then(() => {
      this.#overdue.delete(path);
      turnAway();
    });
    return notYet('the CRDs are still being worked on');
  }

  /** Serves every guarded release that helm-controller could be acting on. Returns what stands in the way, if anything. */
  async #prepare(matches: readonly Match[]): Promise<Answer | undefined> {
    const isCaller = matches.flatMap(({ consumers }) => consumers).length === 1;
    const work = matches.flatMap(({ source, consumers }) =>
      consumers.filter(isGuarded).map((release) => ({ release, source })),
    );
    const results = await mapConcurrently(work, async ({ release, source }) => ({
      key: keyOf(release.metadata),
      outcome: await this.#reconciler.fromGate(release, { source, isCaller }),
    }));

    const held = results.find(({ outcome }) => outcome.kind === 'hold');
    if (held) {
      const who = isCaller ? held.key : `${held.key} is held, and with it every release that shares its source`;
      return { status: 409, cause: `${who}: ${holdOf(held.outcome)?.message ?? 'refused'}` };
    }
    // One of several that is not due is not the caller. Waiting for it would deadlock if it depends on the caller.
    const pending = results.find(({ outcome }) => outcome.kind === 'retry' || (outcome.kind === 'wait' && isCaller));
    return (
      pending &&
      notYet(`${pending.key}: ${pending.outcome.waiting ?? pending.outcome.reports[0]?.message ?? 'not ready'}`)
    );
  }
}
