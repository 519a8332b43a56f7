// Gathers the facts that a plan asks for. The sidecar, `plan`, `audit` and `diff` all call `observe`, each with its own
// FactSource, so they cannot disagree about a release.
import type { ChartObject } from '../chart/collect.ts';
import { mapConcurrently } from '../concurrency.ts';
import { helmReleaseOf } from '../crd/marks.ts';
import { hasStatus, InputError } from '../errors.ts';
import { isInstalled } from '../flux/release.ts';
import type { CrdFacts, Facts, Failure } from '../plan/facts.ts';
import type { Intent } from '../plan/intent.ts';
import { judge } from '../plan/judge.ts';
import { plan, type Plan } from '../plan/plan.ts';
import { appliedDespiteExclusion, enteringHelmManifest, isAppliedByOthers, writtenByFlux } from './applied-by-helm.ts';
import { leftOutOf, type CollectedCrds, type ReleaseChart } from './collector.ts';
import type { ObserveContext, ObserveOptions } from './context.ts';
import { readCrd, readWholeCrd } from './crd-facts.ts';
import type { FactSource } from './fact-source.ts';
import { readIntent } from './intent.ts';
import { readNeededFact } from './needs.ts';
import { readRemediation, readUninstall } from './uninstall.ts';
import { WarningChecks } from './warning-checks.ts';

export interface Observed {
  readonly intent: Intent;
  readonly facts: Facts;
}

/** Reads all the facts that the rules need on one CRD while it is parsed, so that few schemas are in memory at once. */
async function observeCrd(object: ChartObject, context: ObserveContext): Promise<CrdFacts> {
  let { facts, parsed } = await readCrd(object, context);
  for (let answer = judge(context.intent, facts); 'need' in answer; answer = judge(context.intent, facts)) {
    const newFacts = await readNeededFact(answer, { facts, parsed }, context);
    if (newFacts) facts = { ...facts, ...newFacts };
    else ({ facts, parsed } = await readWholeCrd(object, context));
  }
  if (parsed && !facts.excluded) context.onCrdPair?.(parsed);
  return facts;
}

/**
 * The release may lack the right to read an excluded CRD, so errors are ignored. An unread CRD holds the release if
 * helm-controller is about to overwrite it.
 */
async function observeExcluded(objects: readonly ChartObject[], context: ObserveContext): Promise<CrdFacts[]> {
  const applied = await appliedDespiteExclusion(objects, context).catch(() => []);
  return (await mapConcurrently(applied, (object) => observeCrd(object, context).catch(() => []))).flat();
}

/** Reads all the facts for the release's plan, and writes nothing. */
export async function observe(
  source: FactSource,
  chart: ReleaseChart,
  collected: CollectedCrds,
  options: ObserveOptions,
): Promise<Observed> {
  const { objects, mayTemplate, renderFailure, render } = collected;
  const { release, config } = chart;
  const intent = await readIntent(source, chart, collected, options);
  const warningChecks = new WarningChecks(options.warningChecksMs);
  const context: ObserveContext = { source, chart, intent, render, warningChecks, onCrdPair: options.onCrdPair };

  const renderFailures: Failure[] = renderFailure ? [renderFailure] : [];
  // A malformed templated CRD may be the fault of our render, so it is only reported. If the chart is at fault, Helm
  // fails by itself.
  const skipIfTemplated = ({ templated }: ChartObject, error: unknown): [] => {
    if (!templated || !(error instanceof InputError)) throw error;
    renderFailures.push({ message: error.message, lasting: true });
    return [];
  };
  for (const object of objects.filter(({ status }) => status === 'unsupported'))
    skipIfTemplated(
      object,
      new InputError(`${object.file}: CRD ${object.manifest.name} cannot be applied: ${object.reason}`),
    );

  const applied = objects.filter(
    (object) => object.status === 'included' || isAppliedByOthers(object, release, intent),
  );
  const owned = await source.ownedCrds().catch((error: unknown) => {
    // A chart without CRDs needs no permission on them.
    if (applied.length > 0 || !hasStatus(error, 403)) throw error;
    return [];
  });
  const factsByCrd = await mapConcurrently(applied, (object) =>
    observeCrd(object, context).catch((error: unknown) => skipIfTemplated(object, error)),
  );
  const crds = factsByCrd.flat();
  const helmMayHaveCrds = mayTemplate || (config.templates !== 'ignore' && owned.some(helmReleaseOf));
  const mayHold = intent.policy !== 'Skip' && !intent.asOwner;
  const live = [...owned, ...crds.flatMap((crd) => crd.live?.metadata ?? [])];
  const facts: Facts = {
    uninstall:
      helmMayHaveCrds && mayHold && isInstalled(release) ? await readUninstall(objects, live, context) : undefined,
    remediation: await readRemediation(enteringHelmManifest(objects, crds, intent), live, context),
    crds: [...crds, ...(await observeExcluded(objects, context))],
    leftOut: leftOutOf(objects),
    fluxAppliesOtherKinds: source.settings.appliesOtherKinds,
    writtenByFlux: await writtenByFlux(objects, crds, context),
    owned: owned.map((metadata) => ({ metadata, excluded: config.exclusion.match(metadata.name) !== undefined })),
    rendered: config.templates !== 'ignore' && renderFailures.length === 0,
    renderFailures,
    liveCrds: applied.length + owned.length > 0 ? source.liveCrds : undefined,
  };
  return { intent, facts };
}

/** Makes the plan. `observe` has read every fact that the rules need, so a request for another is a bug. */
export function planFrom({ intent, facts }: Observed): Plan {
  const planned = plan(intent, facts);
  if (planned.kind === 'needs') throw new Error(`the plan lacks facts on ${planned.needs[0]?.crd ?? ''}`);
  return planned;
}
