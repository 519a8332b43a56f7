import { expect, test } from 'vitest';
import { afterMigration } from './migration-progress.ts';

test.for([
  ['old-versions-gone', false, { migrates: true }, 'last-pass'],
  ['old-versions-gone', true, { migrates: true }, 'report'],
  ['old-versions-gone', false, { migrates: false }, 'report'],
  ['deleted', false, { migrates: true }, 'forget'],
  ['has-old-versions', false, { kind: 'narrowing' }, 'forget'],
  ['has-old-versions', false, { kind: 'upgrade' }, 'wait'],
])('after a migration, with %s, the last pass done: %s, and %o', ([crd, isLastPassDone, intent, expected]) => {
  expect(afterMigration(crd, isLastPassDone, intent)).toBe(expected);
});
