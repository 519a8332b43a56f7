// What the benchmarks of `audit` and `status` share: releases that look deployed, and the timing of a command.
import { gzipSync } from 'node:zlib';
import PQueue from 'p-queue';
import { yaml } from '../testing/charts.ts';
import { CLI, run } from '../testing/process.ts';
import { median, milliseconds, ROUNDS } from './measure.ts';

/** Gives the release the status and the Secret that helm-controller and Helm would. */
export async function deploy(world, source, templated = []) {
  const { name, version, files = {} } = source;
  await world.release(name, await world.source(name, source, { kind: 'HelmChart' }), { policy: null });
  await world.succeed(name, name, version);
  const stored = (isTemplate) =>
    Object.entries(files).flatMap(([path, data]) =>
      path.startsWith('templates/') === isTemplate ? [{ name: path, data: btoa(data) }] : [],
    );
  const record = {
    chart: { files: stored(false), templates: stored(true) },
    manifest: templated.map(yaml).join('---\n'),
  };
  await world.secret(`sh.helm.release.v1.${name}.v1`, { release: gzipSync(JSON.stringify(record)).toString('base64') });
}

export const inParallel = (count, work) =>
  new PQueue({ concurrency: 8 }).addAll(Array.from({ length: count }, (_, i) => () => work(i)));

/** Makes the command print its own use of resources when it exits. */
const PRINT_USAGE =
  '--import=data:text/javascript,process.on("exit",()=>console.error(JSON.stringify(process.resourceUsage())))';

/** Returns the command's JSON, its median wall time and CPU time in milliseconds, and its highest memory in MiB. */
export async function measureCommand(command, kubeconfig) {
  const rounds = [];
  let result;
  for (let i = 0; i < ROUNDS; i++) {
    const args = [PRINT_USAGE, CLI, command, `--kubeconfig=${kubeconfig}`, '--output=json'];
    const wallMs = await milliseconds(async () => (result = await run(process.execPath, args)));
    const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(result.stderr.trim().split('\n').at(-1));
    rounds.push({ wallMs, cpuMs: (userCPUTime + systemCPUTime) / 1000, peak: Math.round(maxRSS / 1024) });
  }
  return {
    output: JSON.parse(result.stdout),
    wallMs: median(rounds.map(({ wallMs }) => wallMs)),
    cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
    peak: Math.max(...rounds.map(({ peak }) => peak)),
  };
}
