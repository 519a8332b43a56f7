// A sidecar that stayed up without one of its ports would leave helm-controller waiting at a gate that never answers.
import { expect, onTestFinished, test } from 'vitest';
import { sharedKube } from '../../testing/fixture.ts';
import { startCli, until } from '../../testing/process.ts';
import { serve } from '../../testing/servers.ts';

test.for([
  ['--gate-addr', '--http-addr'],
  ['--http-addr', '--gate-addr'],
])('the sidecar exits with 2 if the port of %s is taken', async ([takenFlag, freeFlag]) => {
  const other = await serve(() => {});
  const taken = new URL(other.url).host;
  const kubeconfig = `--kubeconfig=${sharedKube().kubeconfig}`;
  const sidecar = startCli(['run', kubeconfig, `${takenFlag}=${taken}`, `${freeFlag}=127.0.0.1:0`]);
  onTestFinished(() => Promise.all([other.stop(), sidecar.stop()]));

  await until('the sidecar to exit', () => !sidecar.isRunning());
  expect(await sidecar.exited).toEqual({
    code: 2,
    stdout: '',
    stderr: `flux-crds: listen EADDRINUSE: address already in use ${taken}\n`,
  });
});
