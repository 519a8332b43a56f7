import { expect, test } from 'vitest';
import { withoutCredentials } from './urls.ts';

test.for([
  ['https://me:p@ss@host/a', 'https://host/a'],
  ['https://token@host/a?sig=1 failed', 'https://host/a failed'],
  ['https://me:12/34@host/a', 'https://host/a'],
  ['oci://host:5000/a@sha256:ab', 'oci://host:5000/a@sha256:ab'],
])('%s is shown as %s', ([text, shown]) => {
  expect(withoutCredentials(text)).toBe(shown);
});
