import { expect, test } from 'vitest';
import { hasDeployed } from './release.ts';

const CHART = { name: 'app', version: '2.0.0', trackedVersion: '2.0.0' };

test.for([
  ['the values that were attempted', {}, 'attempted', 'True', true],
  ['others, after a rollback', {}, 'earlier', 'False', false],
  ['those and the preserved ones', { upgrade: { preserveValues: true } }, 'merged', 'True', true],
  ['preserved ones, after a rollback', { upgrade: { preserveValues: true } }, 'earlier', 'False', false],
])('a snapshot with %s', ([, spec, configDigest, ready, expected]) => {
  const status = {
    observedGeneration: 2,
    lastAttemptedGeneration: 2,
    lastAttemptedRevision: '2.0.0',
    lastAttemptedConfigDigest: 'attempted',
    conditions: [{ type: 'Ready', status: ready }],
    history: [{ status: 'deployed', chartVersion: '2.0.0', configDigest }],
  };
  expect(hasDeployed({ metadata: { generation: 2 }, spec, status }, CHART)).toBe(expected);
});
