import { expect, test } from 'vitest';
import { installedFluxOf } from './installed-flux.ts';
import { ObjectIndex, repoObject } from './objects.ts';

const gate = (value) => `--feature-gates=OOMWatch=true,StrictPostBuildSubstitutions=${value}`;
const deployment = (name, tag, ...args) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name },
  spec: { template: { spec: { containers: [{ name: 'manager', image: `ghcr.io/fluxcd/${name}:${tag}`, args }] } } },
});
const instance = (version, patch = '') => ({
  apiVersion: 'fluxcd.controlplane.io/v1',
  kind: 'FluxInstance',
  metadata: { name: 'flux' },
  spec: { distribution: { version }, kustomize: { patches: [{ patch }] } },
});

test.for([
  ['nothing', {}, true, false],
  ['kustomize-controller v1.8', deployment('kustomize-controller', 'v1.8.5'), false, false],
  ['v1.8 with the gate on', deployment('kustomize-controller', 'v1.8.5', gate(true)), true, false],
  ['v1.9', deployment('kustomize-controller', 'v1.9.0@sha256:0a'), true, false],
  [
    'v1.9 with the gate off at last',
    deployment('kustomize-controller', 'v1.9.1', gate(1), gate('False')),
    false,
    false,
  ],
  ['helm-controller v1.6.4', deployment('helm-controller', 'v1.6.4'), true, false],
  ['helm-controller v1.6.5', deployment('helm-controller', 'v1.6.5'), true, true],
  ['Flux 2.8.x', instance('2.8.x'), false, false],
  ['Flux 2.x', instance('2.x'), true, false],
  ['Flux 2.x with the gate off', instance('2.x', `- op: add\n  value: ${gate(false)}\n`), false, false],
  ['Flux 2.10', instance('v2.10.1'), true, true],
  ['a version that is a variable', instance('${FLUX}'), true, false],
])('a checkout that shows %s', ([, body, hasStrictSubstitution, createKeepsCrds]) => {
  const objects = new ObjectIndex();
  objects.add(repoObject(body, '', []));
  expect(installedFluxOf(objects, undefined)).toEqual({ hasStrictSubstitution, createKeepsCrds });
});
