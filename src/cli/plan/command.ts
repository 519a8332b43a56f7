// `flux-crds plan` prints what would happen to a cluster's CRDs. chart.ts plans a chart that is given by itself,
// release.ts plans a HelmRelease, and plain-crds.ts plans files and folders of CRDs.
import { InputError } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect } from '../../kube/connection.ts';
import { Observer } from '../../observe/cluster/observer.ts';
import { withoutCredentials } from '../../urls.ts';
import { managerSettings, settingsFromFlags } from '../cluster-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { print } from '../terminal.ts';
import { planChart } from './chart.ts';
import type { PlanFlags } from './context.ts';
import { isManifestPath } from './crd-files.ts';
import { planPlainCrds } from './plain-crds.ts';
import { planRelease } from './release.ts';
import { planText } from './view.ts';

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
  const settings = subject === 'release' ? await managerSettings(api, flags) : settingsFromFlags(flags);
  const observer = new Observer(api, settings, Artifacts.fromOutside(connection, flags.sourceAddr), flags);
  const context = { api, flags, settings, observer, namespace: flags.namespace || connection.namespace };
  const output = await { chart: planChart, release: planRelease, 'plain-crds': planPlainCrds }[subject](context, paths);
  const isProposal = paths.length > 0 || (flags.values ?? flags.set ?? flags.chartVersion) !== undefined;
  const textOptions = { isProposal, isTerminal: process.stdout.isTTY };
  print(flags.output === 'json' ? JSON.stringify(output, null, 2).split('\n') : planText(output, textOptions));
  process.exitCode = EXIT[output.result];
}
