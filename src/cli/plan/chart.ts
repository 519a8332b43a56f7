// `flux-crds plan CHART` plans a chart as the next version of the release that runs it, with the user's own identity.
import { readConfig } from '../../flux/annotations.ts';
import { releaseKey, withNativeSkip } from '../../flux/release.ts';
import { LOCAL_CLUSTER } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import { NEXT_UPGRADE } from '../../plan/release/write-permission.ts';
import { hasDeletion } from '../../report/leaving.ts';
import { invalidOutcome } from '../../report/outcome.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { chartFromArgument } from '../chart-flags.ts';
import { checkNamespace } from '../release-file.ts';
import { warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';
import { findRelease, readLocalReleases, readOwners } from './candidates.ts';
import { afterApply, configFor, planAndView, valuesFor, withReleaseName, type PlanContext } from './context.ts';
import { bareRelease, likelyRelease } from './likely-release.ts';

/** Finds the release to plan the chart for. The verdicts depend on that release's names, history and own objects. */
async function releaseFor(
  { api, observer, flags, namespace }: PlanContext,
  chart: Omit<ClusterChart, 'release'>,
  releaseInFile: HelmRelease | undefined,
): Promise<{ release: HelmRelease; asOwner: boolean }> {
  const { name = flags.releaseName, namespace: fileNamespace } = releaseInFile?.metadata ?? {};
  const newRelease = bareRelease(fileNamespace || namespace, name ?? 'release-name', releaseInFile?.spec);
  const { objects, renderFailure } = await observer.charts.collect({ ...chart, release: newRelease });
  const owners = await readOwners(api, objects);
  // Different charts often share a name. So the chart's name alone does not tie a release to CRDs that nobody owns.
  const shouldListReleases = owners.length > 0 || (name ?? flags.namespace ?? renderFailure) !== undefined;
  const selector = { name, namespace: flags.namespace, chart: chart.identity.name };
  const known = fileNamespace
    ? await findRelease(api, releaseKey(newRelease))
    : likelyRelease([...owners, ...(shouldListReleases ? await readLocalReleases(api) : [])], selector, namespace);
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

export async function planChart(context: PlanContext, [path = '']: readonly string[]): Promise<PlanView> {
  const { api, flags } = context;
  const loaded = await chartFromArgument(path, flags);
  const selector = { name: flags.releaseName, namespace: flags.namespace, chart: loaded.identity.name };
  const userValues = await readValuesFlags(flags, selector);
  const releaseInFile = userValues.release;
  if (releaseInFile) checkNamespace(releaseInFile, flags.namespace);
  const ownConfig = readConfig(releaseInFile ?? bareRelease('', ''));
  const { policy = 'CreateReplace' } = ownConfig;
  if (policy === 'invalid') return planView(undefined, invalidOutcome(ownConfig));

  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  const chartWithoutRelease = { ...loaded, config: configFor({ ...ownConfig, policy }, flags), target };
  // `valuesFrom` is read from the release's namespace, which may not be known yet. So the search goes without it.
  const earlyValues = releaseInFile ? (releaseInFile.spec.values ?? {}) : await userValues.values();
  const { release: found, asOwner } = await releaseFor(
    context,
    { ...chartWithoutRelease, values: earlyValues },
    releaseInFile,
  );
  const release = releaseInFile
    ? withReleaseName(afterApply(found, releaseInFile), flags.releaseName)
    : withNativeSkip(found);
  const values = releaseInFile ? await valuesFor(context, userValues, release) : earlyValues;
  const output = await planAndView(
    context,
    { ...chartWithoutRelease, release, values },
    { policy, situation: NEXT_UPGRADE, asOwner },
  );
  if (!releaseInFile && hasDeletion(output))
    warn(`the values of HelmRelease ${releaseKey(release)} were not used. To plan with them, add --release`);
  return output;
}
