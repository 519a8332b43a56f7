// helm-controller downloads every chart through the sidecar. The gate redirects the download to source-controller once
// the release's CRDs are served, and until then turns helm-controller away.
import type { Logger } from 'pino';
import { messageOf } from '../../errors.ts';
import { asksForChecks } from '../../flux/annotations.ts';
import { describeUnsupported } from '../../flux/parse-release.ts';
import { isSuspendedOrDeleted, sourceKey } from '../../flux/release.ts';
import { readyArtifact } from '../../flux/sources.ts';
import { keyOf } from '../../kube/objects.ts';
import { withTimeout } from '../../concurrency.ts';
import { holdOf } from '../../report/outcome.ts';
import type { Reconciler } from '../reconciler.ts';
import { reconcileDeployable } from './deployable.ts';
import type { SourceLookup, Match } from './source-lookup.ts';

/** 307 lets the download through, 404 means "not yet", and 409 means that the release is held. */
export type Answer =
  { readonly status: 307; readonly url: string } | { readonly status: 404 | 409; readonly cause: string };

export const notYet = (cause: string): Answer => ({ status: 404, cause });

/** The longest that a request waits for the work on CRDs. The wait blocks one of helm-controller's four workers. */
const WORK_DEADLINE_MS = 10_000;

/** Decides whether helm-controller may download a chart now. */
export class Gate {
  readonly #lookup: SourceLookup;
  readonly #reconciler: Reconciler;
  readonly #log: Logger;
  /** The request paths whose work has missed the deadline, and goes on in the background. */
  readonly #overdue = new Set<string>();

  constructor(lookup: SourceLookup, reconciler: Reconciler, log: Logger) {
    this.#lookup = lookup;
    this.#reconciler = reconciler;
    this.#log = log;
  }

  async answer(path: string): Promise<Answer> {
    const found = await this.#lookup.find(path);
    const used = found.filter(({ consumers }) => consumers.length > 0);
    const matches = used.length > 0 ? used : found;
    const [first] = matches;
    if (!first) return notYet('no source has this artifact');
    // A later Flux may tie a release to a source in a way that we cannot see. Such a release passes, unless it may be
    // one that has asked for our checks.
    const possibleCaller = used.length === 0 ? this.#lookup.possibleCaller(first.ref) : undefined;
    if (possibleCaller) return notYet(`no HelmRelease names this source, and ${possibleCaller} may be asking for it`);
    if (new Set(matches.map(({ source }) => source.status?.artifact?.digest)).size > 1) {
      return {
        status: 409,
        cause: `${matches.map(({ ref }) => sourceKey(ref)).join(' and ')} have different artifacts under one URL path`,
      };
    }
    const redirect: Answer = first.url ? { status: 307, url: first.url } : notYet("this is not the source's artifact");
    const toCheck = matches.flatMap(({ consumers }) => consumers.filter(asksForChecks));
    if (toCheck.length === 0) return redirect;

    const turnAway = (): void => toCheck.forEach((release) => this.#reconciler.turnAway(release));
    const unchecked = toCheck.find((release) => release.unsupported && !isSuspendedOrDeleted(release));
    if (unchecked?.unsupported) {
      turnAway();
      return { status: 409, cause: `${keyOf(unchecked.metadata)}: ${describeUnsupported(unchecked.unsupported)}` };
    }
    if (matches.some(({ ref, source, url }) => url === undefined || readyArtifact(ref.kind, source)?.url !== url)) {
      turnAway();
      return notYet('the source is not ready, or has moved on');
    }
    if (this.#overdue.has(path)) return notYet('the CRDs are still being worked on');

    const deadline = new AbortController();
    const work = this.#reconcileConsumers(matches, deadline.signal).catch((error: unknown) => {
      this.#log.error({ path, error: messageOf(error) }, 'gate request failed');
      turnAway();
      return notYet('the cluster cannot be reached');
    });
    const answer = await withTimeout(
      WORK_DEADLINE_MS,
      work.then((objection) => objection ?? redirect),
    );
    if (answer) return answer;
    deadline.abort();
    this.#overdue.add(path);
    void work.then(() => {
      this.#overdue.delete(path);
      turnAway();
    });
    return notYet('the CRDs are still being worked on');
  }

  /**
   * Reconciles every release that asks for our checks and may be the caller, since a request names only the source.
   * Returns the answer that turns helm-controller away, or undefined if the download may go ahead.
   */
  async #reconcileConsumers(matches: readonly Match[], deadline: AbortSignal): Promise<Answer | undefined> {
    const isCaller = matches.flatMap(({ consumers }) => consumers).length === 1;
    const toCheck = matches.flatMap(({ source, consumers }) =>
      consumers.filter(asksForChecks).map((release) => ({ release, readOptions: { source, isCaller } })),
    );
    const results = await reconcileDeployable(this.#reconciler, toCheck, deadline);

    const held = results.find(({ outcome }) => outcome.kind === 'hold');
    if (held) {
      const who = isCaller ? held.key : `${held.key} is held, and with it every release that shares its source`;
      return { status: 409, cause: `${who}: ${holdOf(held.outcome)?.message ?? 'refused'}` };
    }
    // If releases share the source, one that is waiting cannot be the caller. To wait for it would deadlock if it
    // depends on the caller.
    const pending = results.find(({ outcome }) => outcome.kind === 'retry' || (outcome.kind === 'wait' && isCaller));
    return (
      pending &&
      notYet(`${pending.key}: ${pending.outcome.waiting ?? pending.outcome.reports[0]?.message ?? 'not ready'}`)
    );
  }
}
