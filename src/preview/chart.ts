// `flux-crds plan CHART` plans a chart as the next version of the release that runs it, with the user's own identity.
import type { ChartObject } from '../chart/collect.ts';
import { mapConcurrently } from '../concurrency.ts';
import { hasStatus, unlessForbidden } from '../errors.ts';
import { readConfig } from '../flux/annotations.ts';
import type { FluxApi } from '../flux/api.ts';
import { parseHelmRelease } from '../flux/parse-release.ts';
import { releaseKey } from '../flux/release.ts';
import { LOCAL_CLUSTER } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import { readCrdMetadata } from '../observe/cluster/live-crds.ts';
import type { LoadedChart } from '../observe/collector.ts';
import { NEXT_UPGRADE } from '../plan/release/write-permission.ts';
import { hasDeletion } from '../report/leaving.ts';
import { invalidOutcome } from '../report/outcome.ts';
import { planView, type PlanView } from '../report/plan-view.ts';
import { afterEdits, configFor, planAndView, releaseInFiles, valuesFor, withCaveats } from './context.ts';
import type { PlanContext } from './context.ts';
import { likelyRelease, ownersOf, type Candidate } from './likely-release.ts';
import { bareRelease } from './release-file.ts';
import { plainValues } from './user-files.ts';

/** Without a HelmRelease, nothing says that helm-controller would write the CRDs of crds/ too. */
const ONLY_THE_SIDECAR_WRITES = { install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } };

/** Looks up a release of which only the names are known. Those have to do if the user may not read it. */
async function lookUp(api: FluxApi, release: HelmRelease): Promise<HelmRelease | undefined> {
  if (!(await api.path('HelmRelease'))) return undefined;
  return api.release(releaseKey(release)).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    return release;
  });
}

/** Lists the HelmReleases that deploy to this cluster. The list is empty if the user may not read it. */
async function readLocalReleases(api: FluxApi): Promise<Candidate[]> {
  const path = await api.path('HelmRelease');
  const pages = path ? await Array.fromAsync(api.client.pages<object>(path)).catch(unlessForbidden) : undefined;
  const releases = pages?.flatMap(({ items }) => items ?? []).map(parseHelmRelease) ?? [];
  return releases.filter(({ spec }) => !spec.kubeConfig).map((release) => ({ release, crds: [] }));
}

/** Reads the releases that own one of the chart's CRDs. */
async function readOwningReleases(api: FluxApi, objects: readonly ChartObject[]): Promise<Candidate[]> {
  const shipped = objects.filter(({ status }) => status === 'included' || status === 'excluded');
  const crds = await mapConcurrently(shipped, async ({ manifest, templated }) => {
    const live = await readCrdMetadata(api.client, manifest.name);
    return live ? [{ marks: live, shipped: manifest, templated }] : [];
  });
  const owners = await mapConcurrently(ownersOf(crds.flat()), async (owner) => {
    const release = owner.isFlux ? await lookUp(api, owner.release) : owner.release;
    return release ? [{ ...owner, release }] : [];
  });
  return owners.flat();
}

/** Finds the release to plan the chart for. The verdicts depend on that release's names, history and own objects. */
async function releaseFor(
  { observer: { api, charts }, releaseName, namespace, defaultNamespace, warn }: PlanContext,
  chart: Omit<ClusterChart, 'release'>,
  file: HelmRelease | undefined,
): Promise<{ release: HelmRelease; asOwner: boolean }> {
  const { name = releaseName, namespace: fileNamespace } = file?.metadata ?? {};
  const newRelease = bareRelease(fileNamespace || defaultNamespace, name ?? 'release-name', file?.spec);
  const { objects, renderFailure } = await charts.collect({ ...chart, release: newRelease });
  const owners = await readOwningReleases(api, objects);
  // Different charts often share a name. So the chart's name alone does not tie a release to CRDs that nobody owns.
  const shouldListReleases = owners.length > 0 || (name ?? namespace ?? renderFailure) !== undefined;
  const selector = { name, namespace, chart: chart.identity.name };
  const known = fileNamespace
    ? await lookUp(api, newRelease)
    : likelyRelease(
        [...owners, ...(shouldListReleases ? await readLocalReleases(api) : [])],
        selector,
        defaultNamespace,
      );
  const release = known ?? newRelease;
  const others = owners.filter((owner) => releaseKey(owner.release) !== releaseKey(release));
  if (others.length > 0 && name === undefined) {
    const description = known ? `release ${releaseKey(known)}` : `a new release, since none runs ${selector.chart}`;
    warn(`this is the plan for ${description}. Name another with --release-name`);
  }
  // If the sidecar has yet to adopt the CRDs for this release, the plan assumes that it has.
  const adopted =
    readConfig(release).policy === 'CreateReplace' && (name !== undefined || others.length < owners.length);
  return { release, asOwner: !adopted };
}

export async function planChart(context: PlanContext, loaded: LoadedChart): Promise<PlanView> {
  const file = releaseInFiles(context, loaded.identity.name);
  const ownConfig = readConfig(file ?? bareRelease('', ''));
  const { policy = 'CreateReplace' } = ownConfig;
  if (policy === 'invalid') return planView(undefined, invalidOutcome(ownConfig));

  const target = { client: context.observer.api.client, cluster: LOCAL_CLUSTER, key: '' };
  // `valuesFrom` is read from the release's namespace, which may not be known yet. So the search goes without it.
  const values = file ? (file.spec.values ?? {}) : plainValues(context.files);
  const chart = { ...loaded, config: configFor({ ...ownConfig, policy }, context), target, values };
  const { release: found, asOwner } = await releaseFor(context, chart, file);
  const options = { policy, situation: NEXT_UPGRADE, asOwner };
  if (file) {
    const release = afterEdits(found, file, context.releaseName);
    const edited = { ...chart, release, values: await valuesFor(context, release, false) };
    return withCaveats(await planAndView(context, edited, options), release, found, context);
  }
  const isHelmRelease = found.metadata.uid !== '';
  const release = isHelmRelease ? found : { ...found, spec: { ...found.spec, ...ONLY_THE_SIDECAR_WRITES } };
  const view = await planAndView(context, { ...chart, release }, options);
  if (hasDeletion(view))
    context.warn(`the values of HelmRelease ${releaseKey(release)} were not used. To plan with them, add --release`);
  return isHelmRelease ? withCaveats(view, release, found, context) : view;
}
