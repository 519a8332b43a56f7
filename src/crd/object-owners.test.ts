import { expect, test } from 'vitest';
import { otherClientsOf } from './object-owners.ts';

const entry = (manager, operation, field, subresource?) => ({
  manager,
  operation,
  subresource,
  fieldsV1: { [`f:${field}`]: {} },
});

test.for([
  ['a server-side apply', entry('argocd-controller', 'Apply', 'spec'), true],
  ['a client-side apply', entry('kubectl-client-side-apply', 'Update', 'spec'), true],
  ['a write of a kind that has no spec', entry('helm', 'Update', 'data'), true],
  ["an operator's finalizer", entry('operator', 'Update', 'metadata'), false],
  ["an operator's status", entry('operator', 'Update', 'status'), false],
  ['an apply of the status subresource', entry('operator', 'Apply', 'status', 'status'), false],
  ["kustomize-controller's apply", entry('kustomize-controller', 'Apply', 'spec'), false],
  ["helm-controller's update", entry('helm-controller', 'Update', 'spec'), false],
])('whether %s shows a client other than Flux', ([, owner, expected]) => {
  expect(otherClientsOf({ managedFields: [owner] })).toEqual(expected ? [owner] : []);
});

test("on an object of a HelmRelease, only another client's server-side apply counts", () => {
  const labels = { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': 'shop' };
  const managedFields = [
    entry('helm', 'Apply', 'spec'),
    entry('operator', 'Update', 'spec'),
    entry('scaler', 'Apply', 'spec'),
  ];
  expect(otherClientsOf({ labels, managedFields }).map(({ manager }) => manager)).toEqual(['scaler']);
});
