// @module-tag full
import { onTestFinished, test } from 'vitest';
import { hasRealCharts, NO_REAL_CHARTS } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { scenarios } from './scenarios.ts';

test.for(scenarios)('$title', async ({ run, real, alone }, { skip }) => {
  skip(Boolean(real) && !hasRealCharts, NO_REAL_CHARTS);
  // On kind, nothing else runs meanwhile.
  const cluster = alone && !process.env.E2E_KIND_KUBECONFIG ? await startCluster() : undefined;
  onTestFinished(() => cluster?.stop());
  await run(await setUp({ flux: true }, cluster?.kube), () => {});
});
