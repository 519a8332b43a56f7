// Selects the copies of CRDs that Helm, its hooks or helm-controller are about to apply, whatever the sidecar writes.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { hookEventsIn } from '../chart/render/hooks.ts';
import { mapConcurrently } from '../concurrency.ts';
import { isHook } from '../crd/marks.ts';
import { isInstalled } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { CrdFacts } from '../plan/facts.ts';
import { fluxIsAboutToOverwrite, helmWillAct, type Intent } from '../plan/intent.ts';
import type { ObserveContext } from './context.ts';

function runsAsHook({ annotations }: Manifest, release: HelmRelease): boolean {
  const action = isInstalled(release) ? 'upgrade' : 'install';
  return !release.spec[action]?.disableHooks && hookEventsIn(annotations).some((event) => event.endsWith(`-${action}`));
}

/**
 * Selects the live CRDs that Helm is about to put in its manifest. A CRD is left out if our render may differ from
 * Helm's.
 */
export function enteringHelmManifest(
  objects: readonly ChartObject[],
  crds: readonly CrdFacts[],
  intent: Intent,
): Manifest[] {
  if (!helmWillAct(intent) || intent.templatesLeftToHelm || intent.policy === 'Skip') return [];
  const existing = crds.filter(({ live }) => live && !live.metadata.deletionTimestamp).map(({ name }) => name);
  return objects
    .filter(({ templated, lookedUp, postRendered }) => templated && !lookedUp && !postRendered)
    .filter(({ status, manifest }) => status !== 'hook' && existing.includes(manifest.name))
    .map(({ manifest }) => manifest);
}

/** Selects the CRDs that `crds.exclude` names, and that Helm, a hook or helm-controller is about to apply all the same. */
export async function appliedDespiteExclusion(
  objects: readonly ChartObject[],
  { chart, intent, render }: ObserveContext,
): Promise<ChartObject[]> {
  const excluded = objects.filter(({ status }) => status === 'excluded');
  const fluxOverwrites = fluxIsAboutToOverwrite(intent);
  if (intent.policy === 'Skip' || (intent.templatesLeftToHelm && !intent.newVersion))
    return excluded.filter(({ templated }) => !templated && fluxOverwrites);
  const hookMayWriteCrds =
    helmWillAct(intent) && excluded.some(({ templated }) => !templated) && (await render(true))?.hookMayWriteCrds;
  return excluded.filter(({ templated, manifest }) => {
    if (!templated) return fluxOverwrites || hookMayWriteCrds;
    return !isHook(manifest) || (helmWillAct(intent) && runsAsHook(manifest, chart.release));
  });
}

/** Tells whether Helm or helm-controller will apply this copy too, although the sidecar writes another copy. */
export function isAppliedByOthers(
  { status, templated, manifest }: ChartObject,
  release: HelmRelease,
  intent: Intent,
): boolean {
  if (!helmWillAct(intent) || intent.templatesLeftToHelm) return false;
  if (status === 'hook') return runsAsHook(manifest, release);
  return templated
    ? status === 'conflicting' || status === 'duplicate'
    : status === 'conflicting' && intent.fluxAppliesCrds;
}

/** Names the CRDs of crds/ that helm-controller's own CRD handling would create or overwrite in its next action. */
export async function writtenByFlux(
  objects: readonly ChartObject[],
  crds: readonly CrdFacts[],
  { source, chart, intent }: ObserveContext,
): Promise<string[]> {
  const isApplied = ({ status, templated, manifest }: ChartObject): boolean =>
    !templated &&
    manifest.kind === CRD_KIND &&
    (status !== 'disabled' || source.settings.appliesDisabledSubcharts === true);
  const names = [...new Set(objects.filter(isApplied).map(({ manifest }) => manifest.name))];
  if (names.length === 0 || (await source.fluxOverwritesCrds())) return names;
  if (chart.release.spec[intent.kind === 'install' ? 'install' : 'upgrade']?.crds === 'Skip') return [];
  const missing = await mapConcurrently(names, async (name) => {
    const observed = crds.find((crd) => crd.name === name);
    // The release may lack the right to read a CRD that the sidecar leaves out, and its error must not hold the release.
    const live = observed ? observed.live : await source.liveCrd(name).catch(() => undefined);
    return live ? [] : [name];
  });
  return missing.flat();
}
