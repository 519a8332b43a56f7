import { defineConfig } from 'vitest/config';

const UNIT = ['{src,testing}/**/*.test.ts'];
/** The unit tests that take minutes: Helm as an oracle, and charts at the limits. */
const LONG_UNIT = ['src/chart/**/{helm-parity,limits}.test.ts'];

/** The scenarios in which `make test-full` puts each of the gate's answers to the commands too. */
const TAPPED = ['e2e/{sidecar,demo}/*.test.ts'];

/** What each `--mode` selects. A run with no mode has every test once, and taps none. */
const MODES = {
  everyday: { unit: { include: UNIT, exclude: LONG_UNIT }, e2e: { tagsFilter: ['!full'] }, maxWorkers: 5 },
  // The fault sieve and the limits run many processes each.
  full: { unit: { include: LONG_UNIT }, e2e: { tagsFilter: ['full'], exclude: TAPPED }, maxWorkers: 3 },
  agreement: { unit: { include: [] }, e2e: { include: TAPPED, env: { E2E_AGREEMENT: 'true' } }, maxWorkers: 3 },
};
const EVERYTHING = { unit: { include: UNIT }, e2e: {}, maxWorkers: 3 };

const common = {
  // Tests wait for states, so the timeouts only bound a failure.
  testTimeout: 180_000,
  hookTimeout: 120_000,
  // No test mocks a module, so a worker may go on to the next file without starting Node again.
  isolate: false,
  tags: [{ name: 'full', description: 'Run by `make test-full`, and not by `make test`.' }],
};

export default defineConfig(({ mode }) => {
  const { unit, e2e, maxWorkers } = MODES[mode] ?? EVERYTHING;
  return {
    test: {
      // Much of an e2e test is waiting, so more workers than cores pay off.
      maxWorkers,
      reporters: ['default', './testing/skip-reporter.ts'],
      projects: [
        { test: { ...common, ...unit, name: 'unit' } },
        {
          test: {
            ...common,
            name: 'e2e',
            include: ['e2e/**/*.test.ts'],
            ...e2e,
            globalSetup: 'testing/global-setup.ts',
            setupFiles: 'testing/file-setup.ts',
          },
        },
      ],
    },
  };
});
