import type { ShippedObject } from '../chart/collect.ts';
import { mayTemplateCrds } from '../chart/render/rendered.ts';
import { readConfig } from '../flux/annotations.ts';
import { readStoredRevision, type StoredRevision } from '../flux/helm-record.ts';
import { isInstalled, lastDeployed, plainIdentity, progressOf } from '../flux/release.ts';
import type { Target } from '../flux/targets.ts';
import type { HelmRelease, Snapshot } from '../flux/types.ts';
import { readValues } from '../flux/values.ts';
import { gapOf, type AuditGap } from './audited.ts';
import type { ChartReader, ClusterChart } from '../observe/cluster/charts.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { SourceChart } from '../observe/cluster/source-charts.ts';

/** The CRDs of the chart that Helm has deployed, or is to install if it has deployed none. */
export interface Deployed {
  readonly job: ClusterChart;
  /** Templated ones first, since Helm applies those last. */
  readonly known: readonly ShippedObject[];
  /** The release seems to ship these too, but its copies are not at hand. */
  readonly likely: readonly ShippedObject[];
  readonly gaps: readonly AuditGap[];
}

type Subject = Pick<ClusterChart, 'release' | 'target' | 'config'>;

export const deployedSnapshot = (release: HelmRelease): Snapshot | undefined =>
  isInstalled(release) ? lastDeployed(release) : undefined;

const isInSubchart = ({ chart }: ShippedObject): boolean => chart.includes('/');

function hasMoved(release: HelmRelease, { identity }: SourceChart): boolean {
  return deployedSnapshot(release) !== undefined && progressOf(release, identity) !== 'deployed';
}

function moved(
  release: HelmRelease,
  { identity }: SourceChart,
  likely: readonly ShippedObject[],
  hasRecord: boolean,
): AuditGap[] {
  const { chartName = '', chartVersion = '' } = lastDeployed(release) ?? {};
  const version = chartVersion.startsWith(`${identity.version}+`) ? identity.trackedVersion : identity.version;
  const [deployed, offered] = [`${chartName} ${chartVersion}`, `${identity.name} ${version}`];
  return likely.some(({ enabled }) => enabled) ? [{ cause: 'moved', deployed, offered, hasRecord }] : [];
}

/** Helm's record has the values and the templated CRDs as they were deployed, so nothing is rendered. */
async function fromRecord(
  charts: ChartReader,
  subject: Subject,
  { chart, values, manifest }: StoredRevision,
  offered: SourceChart | AuditGap,
): Promise<Deployed> {
  const { release, config } = subject;
  const identity = plainIdentity(chart.metadata);
  const job = { ...subject, origin: '', chart, identity, values };
  const place = { chart: identity.name, file: "Helm's manifest", templated: true, enabled: true, reason: '' };
  const manifests = config.templates === 'ignore' ? [] : await charts.inManifest(manifest);
  const templated = manifests.map((crd) => ({ ...place, manifest: crd }));
  if (!('cause' in offered) && !hasMoved(release, offered))
    return { job, known: [...templated, ...(await offered.inCrds(values))], likely: [], gaps: [] };

  const known = [...templated, ...(await charts.inCrds(chart, values))];
  if ('cause' in offered) return { job, known, likely: [], gaps: [offered] };
  const likely = (await offered.inCrds(values)).filter(isInSubchart);
  return { job, known, likely, gaps: moved(release, offered, likely, true) };
}

async function rendered(charts: ChartReader, job: ClusterChart): Promise<Omit<Deployed, 'job'>> {
  if (job.config.templates === 'ignore' || !mayTemplateCrds(job.chart, job.values))
    return { known: [], likely: [], gaps: [] };
  const { entries, renderFailure } = await charts.collect({ ...job, config: { ...job.config, templates: 'check' } });
  const templated = entries.filter((entry) => entry.templated).map((entry) => ({ ...entry, enabled: true }));
  const likely = templated.filter(({ lookedUp, postRendered }) => lookedUp || postRendered);
  const gaps = likely.map(({ manifest, lookedUp }): AuditGap => {
    const message = lookedUp ? 'its template looks it up in the cluster' : 'a post-renderer could not be run';
    return { cause: 'render', crd: manifest.name, message };
  });
  if (renderFailure) gaps.push({ cause: 'render', message: renderFailure.message });
  return { known: templated.filter((crd) => !likely.includes(crd)), likely, gaps };
}

async function fromSource(
  { api, charts, settings }: Observer,
  subject: Subject,
  offered: SourceChart,
): Promise<Deployed> {
  const { release } = subject;
  const gaps: AuditGap[] = [];
  const values = await readValues(api.client, release, settings).catch(
    (error: unknown) => void gaps.push(gapOf('values', error)),
  );
  const job = { ...subject, ...offered, values: values ?? {} };
  const inCrds = await offered.inCrds(job.values);
  const templated = values ? await rendered(charts, job) : { known: [], likely: [], gaps };
  const known = [...templated.known, ...inCrds.filter((crd) => values !== undefined || !isInSubchart(crd))];
  if (!hasMoved(release, offered)) return { ...templated, job, known };
  const likely = [...known, ...templated.likely];
  return { job, known: [], likely, gaps: [...moved(release, offered, likely, false), ...templated.gaps] };
}

/** Takes what it can from Helm's record, and the rest from the source. A gap alone means that neither is at hand. */
export async function readDeployed(
  observer: Observer,
  release: HelmRelease,
  target: Target,
  offered: SourceChart | AuditGap,
): Promise<Deployed | AuditGap> {
  const subject = { release, target, config: { ...readConfig(release), force: undefined } };
  const record = await readStoredRevision(target.client, release, deployedSnapshot(release));
  if (record) return fromRecord(observer.charts, subject, record, offered);
  return 'cause' in offered ? offered : fromSource(observer, subject, offered);
}
