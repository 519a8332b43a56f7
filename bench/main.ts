// `make bench`, or `make bench ONLY="upgrades fleet"`. docs/benchmark.md explains the method.
import { availableParallelism, cpus } from 'node:os';
import { hasRealCharts, NO_REAL_CHARTS } from '../testing/charts.ts';
import { audit } from './audit.ts';
import { diff, pullRequests } from './diff.ts';
import { fleet } from './fleet.ts';
import { guard } from './guard.ts';
import { largeObjects } from './large-objects.ts';
import { limits } from './limits.ts';
import { ROUNDS } from './measure.ts';
import { migrate } from './migrate.ts';
import { holds, largest, objects } from './peaks.ts';
import { status } from './status.ts';
import { upgrades } from './upgrades.ts';

const parts = {
  upgrades,
  guard,
  fleet,
  largest,
  objects,
  'large-objects': largeObjects,
  holds,
  migrate,
  status,
  audit,
  diff,
  'pull-requests': pullRequests,
  limits,
};
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
if (wanted.some((name) => !Object.hasOwn(parts, name))) {
  console.error(`The parts are ${Object.keys(parts).join(', ')}.`);
  process.exit(2);
}

process.on('SIGINT', () => process.exit(130));
console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, medians of ${ROUNDS}.`);
for (const name of wanted) {
  console.log(`\n${name}`);
  if (!hasRealCharts && ['upgrades', 'guard', 'largest'].includes(name)) console.log(`  ${NO_REAL_CHARTS}.`);
  else await parts[name]();
}
