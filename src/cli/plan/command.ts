// `flux-crds plan` has src/preview plan a chart, a HelmRelease or files of CRDs, and prints the plan.
import { InputError } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect } from '../../kube/connection.ts';
import { Observer } from '../../observe/cluster/observer.ts';
import { planChart } from '../../preview/chart.ts';
import type { PreviewFlags } from '../../preview/context.ts';
import { isManifestPath } from '../../preview/crd-files.ts';
import { planPlainCrds } from '../../preview/plain-crds.ts';
import { planRelease } from '../../preview/release.ts';
import { readUserFiles } from '../../preview/user-files.ts';
import { withoutCredentials } from '../../urls.ts';
import { type ChartFlags, exclusionFromFlags, chartFromArgument } from '../chart-flags.ts';
import { managerSettings, userSettings, type ClusterFlags } from '../cluster-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { print, printJson, warn } from '../terminal.ts';
import { planText } from './view.ts';

export interface PlanFlags extends PreviewFlags, ChartFlags, ClusterFlags {
  readonly fluxNamespace: string;
  readonly sourceAddr?: string;
  readonly output: 'table' | 'json';
}

const FLAGS_FOR_CHARTS = {
  release: '--release',
  releaseName: '--release-name',
  values: '--values',
  set: '--set',
  templates: '--templates',
  chartVersion: '--chart-version',
} as const;

/** Tells what is to be planned, and refuses arguments and flags that do not go together. */
function subjectOf(paths: readonly string[], flags: PlanFlags): 'chart' | 'release' | 'plain-crds' {
  const [path] = paths;
  if (path === undefined) {
    if (flags.release !== undefined || flags.values !== undefined) return 'release';
    throw new InputError('name a chart, files of CRDs, or a HelmRelease with --release or -f');
  }
  const chart = paths.find((candidate) => !isManifestPath(candidate));
  if (chart === undefined) {
    const [, flag] = Object.entries(FLAGS_FOR_CHARTS).find(([key]) => key in flags) ?? [];
    if (flag)
      throw new InputError(`${flag} is for a chart, and ${path} is none; the file of a HelmRelease goes after -f`);
    return 'plain-crds';
  }
  if (paths.length > 1)
    throw new InputError(
      `${withoutCredentials(chart)} is not a file or folder of CRDs, and a chart must be given alone`,
    );
  if (flags.chartVersion !== undefined) throw new InputError('give either a chart or --chart-version');
  return flags.release === undefined ? 'chart' : 'release';
}

export async function plan(paths: readonly string[], flags: PlanFlags): Promise<void> {
  const subject = subjectOf(paths, flags);
  const connection = connect(flags);
  const api = new FluxApi(new KubeClient(connection));
  // Only the plan of a HelmRelease acts with an identity that helm-controller's settings decide, so it may not guess them.
  const settings = subject === 'release' ? await managerSettings(api, flags, false) : await userSettings(api, flags);
  const context = {
    ...flags,
    observer: new Observer(api, settings, Artifacts.fromOutside(connection, flags.sourceAddr), flags),
    files: await readUserFiles(flags),
    exclusion: flags.exclude && exclusionFromFlags(flags),
    defaultNamespace: flags.namespace || connection.namespace,
    warn,
  };
  const [path = ''] = paths;
  const output = await {
    chart: async () => planChart(context, await chartFromArgument(path, flags)),
    release: async () => planRelease(context, paths.length > 0 ? await chartFromArgument(path, flags) : undefined),
    'plain-crds': () => planPlainCrds(context, paths),
  }[subject]();
  const isProposal = paths.length > 0 || (flags.values ?? flags.set ?? flags.chartVersion) !== undefined;
  if (flags.output === 'json') printJson(output);
  else print(planText(output, { isProposal, isTerminal: process.stdout.isTTY }));
  process.exitCode = EXIT[output.result];
}
