import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { NO_REAL_CHARTS, writeFolder } from './charts.ts';
import { ROOT, run, scratch } from './process.ts';
import { isExpectedSkip, NO_REAL_FLUX, NO_SOURCES } from './skips.ts';

test.for([
  [NO_REAL_CHARTS, {}, true],
  [NO_REAL_CHARTS, { CHARTS_DIR: '/mistyped' }, false],
  [NO_SOURCES, { FLUX_SOURCES_DIR: '/sources' }, false],
  [`${NO_REAL_FLUX}, and the stand-in cannot do this`, {}, true],
  [NO_REAL_FLUX, { FLUX_BIN_DIR: '/flux' }, false],
  ['it is slow', {}, false],
])('a skip because "%s" with %j is expected: %s', ([reason, env, expected]) => {
  expect(isExpectedSkip(reason, env)).toBe(expected);
});

test.for([
  [`test('a', ({ skip }) => skip(${JSON.stringify(NO_SOURCES)}));`, 0, /Skipped, because FLUX_SOURCES_DIR.*\n.* > a/],
  ["test.skip('a', () => {});", 1, /UNEXPECTEDLY, because no reason is given:\n.* > a/],
])('under CI, a run with %s exits %i', async ([source, code, listing]) => {
  const config = {
    globals: true,
    reporters: [join(ROOT, 'testing/skip-reporter.ts')],
    projects: [{ test: { globals: true, tags: [{ name: 'full' }], tagsFilter: ['!full'] } }],
  };
  const folder = writeFolder(scratch(), {
    'vitest.config.mjs': `export default ${JSON.stringify({ test: config })};`,
    'a.test.js': `${source}\ntest('b', () => {});\ntest('c', { tags: ['full'] }, () => {});`,
  });
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const env = { CI: 'true', FLUX_SOURCES_DIR: '' };
  const result = await run(join(ROOT, 'node_modules/.bin/vitest'), ['run'], { cwd: folder, env });
  expect(result).toMatchObject({ code, stdout: expect.stringMatching(listing) });
  expect(result.stdout).toContain('Not selected: 1,');
});
