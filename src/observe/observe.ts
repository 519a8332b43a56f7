// Gathers the facts that a plan asks for. The sidecar, `plan`, `audit` and `diff` all come through here, each with a
// source of its own, so they cannot disagree about a release.
import type { ChartObject } from '../chart/collect.ts';
import { mapConcurrently } from '../concurrency.ts';
import { helmReleaseOf } from '../crd/marks.ts';
import { hasStatus, InputError } from '../errors.ts';
import { isInstalled } from '../flux/release.ts';
import type { CrdFacts, Facts, Failure } from '../plan/facts.ts';
import type { Intent } from '../plan/intent.ts';
import { judge } from '../plan/judge.ts';
import { plan, type Plan } from '../plan/plan.ts';
import { appliedDespiteExclusion, enteringManifest, isAppliedByOthers } from './applied-by-helm.ts';
import { leftOutOf, type CollectedCrds, type ReleaseChart } from './collector.ts';
import type { ObserveContext, ObserveOptions } from './context.ts';
import { readCrd, readWholeCrd } from './crd-facts.ts';
import type { FactSource } from './fact-source.ts';
import { readIntent } from './intent.ts';
import { supply } from './needs.ts';
import { readRemediation, readUninstall } from './uninstall.ts';
import { WarningChecks } from './warning-checks.ts';

export interface Observed {
  readonly intent: Intent;
  readonly facts: Facts;
}

/** Meets the needs of one CRD while it is parsed, so that few are in memory at once. */
async function observeCrd(object: ChartObject, context: ObserveContext): Promise<CrdFacts> {
  let { facts, parsed } = await readCrd(object, context);
  for (let answer = judge(context.intent, facts); 'need' in answer; answer = judge(context.intent, facts)) {
    const more = await supply(answer, { facts, parsed }, context);
    if (more) facts = { ...facts, ...more };
    else ({ facts, parsed } = await readWholeCrd(object, context));
  }
  if (parsed && !facts.excluded) context.onCrdPair?.(parsed);
  return facts;
}

/** These facts only feed a warning, and the release may have no right to read them. So no failure stops it. */
async function observeExcluded(objects: readonly ChartObject[], context: ObserveContext): Promise<CrdFacts[]> {
  const applied = await appliedDespiteExclusion(objects, context).catch(() => []);
  return (await mapConcurrently(applied, (object) => observeCrd(object, context).catch(() => []))).flat();
}

/** Reads what the release's plan rests on. Nothing is written. */
export async function observe(
  source: FactSource,
  chart: ReleaseChart,
  collected: CollectedCrds,
  options: ObserveOptions,
): Promise<Observed> {
  const { entries, mayTemplate, renderFailure, render } = collected;
  const { release, config } = chart;
  const intent = await readIntent(source, chart, collected, options);
  const warningChecks = new WarningChecks(options.warningChecksMs);
  const context: ObserveContext = { source, chart, intent, render, warningChecks, onCrdPair: options.onCrdPair };

  const renderFailures: Failure[] = renderFailure ? [renderFailure] : [];
  // A fault in a templated CRD may be one of our render. If it is not, Helm fails too.
  const excuse = ({ templated }: ChartObject, error: unknown): [] => {
    if (!templated || !(error instanceof InputError)) throw error;
    renderFailures.push({ message: error.message, lasting: true });
    return [];
  };
  for (const object of entries.filter(({ status }) => status === 'unsupported'))
    excuse(object, new InputError(`${object.file}: CRD ${object.manifest.name} cannot be applied: ${object.reason}`));

  const applied = entries.filter(
    (object) => object.status === 'included' || isAppliedByOthers(object, release, intent),
  );
  const owned = await source.ownedCrds().catch((error: unknown) => {
    // A chart without CRDs needs no permission on them.
    if (applied.length > 0 || !hasStatus(error, 403)) throw error;
    return [];
  });
  const read = await mapConcurrently(applied, (object) =>
    observeCrd(object, context).catch((error: unknown) => excuse(object, error)),
  );
  const crds = read.flat();
  const helmHasCrds = mayTemplate || (config.templates !== 'ignore' && owned.some(helmReleaseOf));
  const isGuarded = intent.policy !== 'Skip' && !intent.asOwner;
  const facts: Facts = {
    uninstall: helmHasCrds && isGuarded && isInstalled(release) ? await readUninstall(context) : undefined,
    remediation: await readRemediation(enteringManifest(entries, crds, intent), context),
    crds: [...crds, ...(await observeExcluded(entries, context))],
    leftOut: leftOutOf(entries),
    owned: owned.map((metadata) => ({ metadata, excluded: config.exclusion.match(metadata.name) !== undefined })),
    rendered: config.templates !== 'ignore' && renderFailures.length === 0,
    renderFailures,
  };
  return { intent, facts };
}

/** `observe` has met every need of the rules, so the plan asks for no more. */
export function planFrom({ intent, facts }: Observed): Plan {
  const planned = plan(intent, facts);
  if (planned.kind === 'needs') throw new Error(`the plan lacks facts on ${planned.needs[0]?.crd ?? ''}`);
  return planned;
}
