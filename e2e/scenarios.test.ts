import { test } from 'vitest';
import { hasRealCharts, NO_REAL_CHARTS } from './harness/charts.ts';
import { setUp } from './harness/fixture.ts';
import { scenarios } from './scenarios.ts';

test.for(scenarios)('$title', async ({ run, real }, { skip }) => {
  skip(Boolean(real) && !hasRealCharts, NO_REAL_CHARTS);
  await run(await setUp({ flux: true }), () => {});
});
