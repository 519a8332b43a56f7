import { expect, test } from 'vitest';
import { dropsRequests, hasDeployed, fluxOverwritesCrds, unhandledRequests, uninstallsOnFailure } from './release.ts';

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

const SKIP = { crds: 'Skip' };
const REPLACE = { crds: 'CreateReplace' };

test.for([
  [{}, undefined, undefined, true],
  [{}, 'by-default', undefined, false],
  [{}, 'always', undefined, false],
  [{ install: { serverSideApply: false } }, undefined, undefined, false],
  [{ install: { serverSideApply: true } }, 'by-default', undefined, true],
  [{ install: { serverSideApply: true } }, 'always', undefined, false],
  [{ install: SKIP }, undefined, undefined, true],
  [{ install: SKIP, upgrade: SKIP }, undefined, undefined, false],
  [{ install: REPLACE, upgrade: SKIP }, 'always', undefined, true],
  [{ install: REPLACE, upgrade: SKIP }, undefined, 'server-side', false],
  [{}, undefined, 'client-side', false],
  [{}, 'by-default', 'server-side', true],
  [{}, 'always', 'server-side', false],
  [{ upgrade: { serverSideApply: 'enabled' } }, 'by-default', 'client-side', true],
  [{ upgrade: { serverSideApply: 'disabled' } }, undefined, 'server-side', false],
  [{ upgrade: REPLACE }, 'always', 'client-side', true],
])(
  'with %j, client-side apply %s and after %s, Flux overwrites CRDs: %s',
  ([spec, clientSideApply, previous, does]) => {
    expect(fluxOverwritesCrds({ spec }, { clientSideApply }, previous)).toBe(does);
  },
);

test('from v1.6.5 on, only CreateReplace overwrites CRDs', () => {
  const overwrites = (upgrade) => fluxOverwritesCrds({ spec: { upgrade } }, { createKeepsCrds: true }, 'server-side');
  expect([undefined, { crds: 'Create' }, REPLACE].map(overwrites)).toEqual([false, false, true]);
});

test.for([
  [{}, {}, [], false],
  [{ requestedAt: 'a', forceAt: 'a', resetAt: 'a' }, {}, ['forceAt', 'resetAt'], false],
  [{ requestedAt: 'b', forceAt: 'a', resetAt: 'b' }, { lastHandledReconcileAt: 'b' }, ['resetAt'], true],
  [{ requestedAt: 'a', forceAt: 'a' }, { lastHandledReconcileAt: 'a', lastHandledForceAt: 'a' }, [], false],
  [{ requestedAt: 'a', resetAt: 'a' }, { lastHandledResetAt: 'a' }, [], false],
])('of %j with the status %j, %j are open', ([given, status, open, dropped]) => {
  const full = (key) => `reconcile.fluxcd.io/${key}`;
  const annotations = Object.fromEntries(Object.entries(given).map(([key, at]) => [full(key), at]));
  const release = { metadata: { annotations }, status };
  expect([unhandledRequests(release), dropsRequests(release)]).toEqual([open.map(full), dropped]);
});

const RETRIES = { remediation: { retries: 1 } };

test.for([
  ['install', {}, false, false],
  ['install', RETRIES, false, true],
  ['install', { remediation: { retries: -1 } }, false, true],
  ['install', { remediation: { remediateLastFailure: true } }, false, true],
  ['install', { remediation: { retries: 1, remediateLastFailure: false } }, false, true],
  ['install', { ...RETRIES, strategy: { name: 'RetryOnFailure' } }, false, false],
  ['install', RETRIES, true, false],
  ['install', { ...RETRIES, strategy: { name: 'RemediateOnFailure' } }, true, true],
  ['upgrade', RETRIES, false, false],
  ['upgrade', { remediation: { strategy: 'uninstall' } }, false, false],
  ['upgrade', { remediation: { strategy: 'uninstall', retries: 1 } }, false, true],
])('a failed %s with %j, and retries by default %s, uninstalls: %s', ([action, settings, retriesByDefault, expected]) =>
  expect(uninstallsOnFailure({ spec: { [action]: settings } }, action, { retriesByDefault })).toBe(expected),
);
