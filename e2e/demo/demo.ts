import { demoDiff } from './demo-diff.ts';
import { hasRealCharts, NO_REAL_CHARTS } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { FLUX_BIN_DIR } from '../../testing/real-flux.ts';
import { createWorld } from '../../testing/world.ts';
import { scenarios } from './scenarios.ts';

const WIDTH = 112;

function wrap(text, indent) {
  const room = WIDTH - indent.length;
  const lines = text.match(new RegExp(`\\S.{0,${room - 1}}(?=\\s|$)|\\S+`, 'g'));
  return lines.map((line, i) => (i === 0 ? indent : ' '.repeat(indent.length)) + line).join('\n');
}

process.on('SIGINT', () => process.exit(130));
console.log('1. diff checks a pull request, without a cluster');
await demoDiff();

console.log("\nStarting etcd and kube-apiserver on loopback, with Flux's CRDs.");
console.log(
  FLUX_BIN_DIR
    ? "Flux's own controllers act on the releases."
    : "A stand-in plays helm-controller's part with the real helm.",
);
const cluster = await startCluster();
try {
  for (const [i, { title, run }] of scenarios.filter(({ real }) => hasRealCharts || !real).entries()) {
    console.log(`\n${i + 2}. ${title}`);
    const world = await createWorld(cluster.kube, { flux: true, name: `demo${i + 2}` });
    let shown = 0;
    const showEvents = async () => {
      const events = (await world.events()).slice(shown);
      shown += events.length;
      for (const { type, reason, message } of events)
        console.log(wrap(message, `   ${type.padEnd(8)}${reason.padEnd(18)}`));
    };
    try {
      await run(world, async (step, output = '') => {
        await showEvents();
        console.log(wrap(step, '   > '));
        if (output) console.log(output.replace(/^(?=.)/gm, '     '));
      });
      await showEvents();
    } finally {
      await world.stop();
    }
  }
  if (!hasRealCharts) console.log(`\n${NO_REAL_CHARTS}.`);
} finally {
  await cluster.stop();
}
