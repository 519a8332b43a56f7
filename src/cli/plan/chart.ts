import { InputError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { releaseKey, withNativeSkip } from '../../flux/release.ts';
import { LOCAL_CLUSTER } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import { NEXT_UPGRADE } from '../../plan/write-permission.ts';
import { invalidOutcome } from '../../report/outcome.ts';
import { findRelease, readOthers, readOwners } from './candidates.ts';
import { chartFromArgument } from '../chart-flags.ts';
import { bareRelease, likelyRelease } from './likely-release.ts';
import { afterApply, configFor, renamed, valuesFor, viewOf, type Context } from './context.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { isIn } from '../release-file.ts';
import { warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';

/** The release that the chart is planned for. Its names, its history and its own objects bear on the verdicts. */
async function releaseFor(
  { api, observer, flags, namespace }: Context,
  job: Omit<ClusterChart, 'release'>,
  file: HelmRelease | undefined,
): Promise<{ release: HelmRelease; asOwner: boolean }> {
  const { name = flags.releaseName, namespace: stated } = file?.metadata ?? {};
  const fresh = bareRelease(stated || namespace, name ?? 'release-name', file?.spec);
  const { entries, renderFailure } = await observer.charts.collect({ ...job, release: fresh });
  const owners = await readOwners(api, entries);
  // Many charts have one name, so that alone does not tie a release to CRDs that nobody owns.
  const mayBeOther = owners.length > 0 || (name ?? flags.namespace ?? renderFailure) !== undefined;
  const wanted = { name, namespace: flags.namespace, chart: job.identity.name };
  const known = stated
    ? await findRelease(api, releaseKey(fresh))
    : likelyRelease([...owners, ...(mayBeOther ? await readOthers(api) : [])], wanted, namespace);
  const release = known ?? fresh;
  const others = owners.filter((owner) => releaseKey(owner.release) !== releaseKey(release));
  if (others.length > 0 && name === undefined) {
    const subject = known ? `release ${releaseKey(known)}` : `a new release, since none runs ${wanted.chart}`;
    warn(`this is the plan for ${subject}. Name another with --release-name`);
  }
  // Where the sidecar has yet to adopt the CRDs, the chart counts as the upgrade that follows.
  const adopted =
    readConfig(release).policy === 'CreateReplace' && (name !== undefined || others.length < owners.length);
  return { release, asOwner: !adopted };
}

/** Plans a chart as the next version of the release that runs it, with the caller's identity. */
export async function planChart(context: Context, path: string): Promise<PlanView> {
  const { api, flags } = context;
  const loaded = await chartFromArgument(path, flags);
  const wanted = { name: flags.releaseName, namespace: flags.namespace, chart: loaded.identity.name };
  const given = await readValuesFlags(flags, wanted);
  const file = given.release;
  if (file && !isIn(file, flags.namespace))
    throw new InputError(`--namespace is ${context.namespace}, and the file has HelmRelease ${releaseKey(file)}`);
  const own = readConfig(file ?? bareRelease('', ''));
  const { policy = 'CreateReplace' } = own;
  if (policy === 'invalid') return planView(undefined, invalidOutcome(own));

  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  const partial = { ...loaded, config: configFor({ ...own, policy }, flags), target };
  // valuesFrom is in the release's namespace, which may not be known yet.
  const early = file ? (file.spec.values ?? {}) : await given.values();
  const { release: found, asOwner } = await releaseFor(context, { ...partial, values: early }, file);
  const release = file ? renamed(afterApply(found, file), flags.releaseName) : withNativeSkip(found);
  const values = file ? await valuesFor(context, given, release) : early;
  return viewOf(context, { ...partial, release, values }, { policy, situation: NEXT_UPGRADE, asOwner });
}
