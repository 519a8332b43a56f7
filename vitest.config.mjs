import { defineConfig } from 'vitest/config';

// Tests wait for states, so the timeouts only bound a failure.
const timeouts = { testTimeout: 180_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    // Most of an e2e test is waiting, so more workers than cores pay off.
    maxWorkers: 3,
    projects: [
      { test: { ...timeouts, name: 'unit', include: ['src/**/*.test.ts'] } },
      {
        test: {
          ...timeouts,
          name: 'e2e',
          include: ['e2e/**/*.test.ts'],
          globalSetup: 'testing/global-setup.ts',
          setupFiles: 'testing/file-setup.ts',
        },
      },
    ],
  },
});
