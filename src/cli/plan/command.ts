// `flux-crds plan` prints what the sidecar would do to a chart's CRDs. chart.ts plans a chart that is given by itself,
// and release.ts plans the HelmRelease that --release names.
import { InputError } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect } from '../../kube/connection.ts';
import { Observer } from '../../observe/cluster/observer.ts';
import { managerSettings, settingsFromFlags } from '../cluster-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { print } from '../terminal.ts';
import { planChart } from './chart.ts';
import type { PlanFlags } from './context.ts';
import { planRelease } from './release.ts';
import { planText } from './view.ts';

export async function plan(path: string | undefined, flags: PlanFlags): Promise<void> {
  if (path === undefined && flags.release === undefined)
    throw new InputError('name a chart, or a HelmRelease with --release');
  const connection = connect(flags);
  const api = new FluxApi(new KubeClient(connection));
  const settings = flags.release === undefined ? settingsFromFlags(flags) : await managerSettings(api, flags);
  const observer = new Observer(api, settings, Artifacts.fromOutside(connection, flags.sourceAddr), flags);
  const context = { api, flags, settings, observer, namespace: flags.namespace || connection.namespace };
  const view =
    flags.release === undefined
      ? await planChart(context, path ?? '')
      : await planRelease(context, flags.release, path);
  print(flags.output === 'json' ? JSON.stringify(view, null, 2).split('\n') : planText(view));
  process.exitCode = EXIT[view.result];
}
