import { expect, test } from 'vitest';
import { guardCoverageOf } from './guard.ts';

const OFF = { 'crds.guard': 'false' };
const FORCE = { 'crds.force': '2.0.0' };
const owner = (kind, annotations = {}, lastAttemptedRevision = '2.0.0+abc') => ({
  kind,
  object: { metadata: { annotations }, status: { lastAttemptedRevision } },
});

test.for([
  ['no owner', {}, [], 'uncovered'],
  ['a FluxInstance', {}, [owner('FluxInstance')], 'uncovered'],
  ['two owners', {}, [owner('Kustomization'), owner('HelmRelease')], 'covered Kustomization'],
  ['an owner that could not be read', {}, [{ kind: 'ResourceSet', object: undefined }], 'covered ResourceSet'],
  ['crds.guard on itself', OFF, [owner('HelmRelease')], 'uncovered'],
  ['crds.guard on its second owner', {}, [owner('Kustomization'), owner('HelmRelease', OFF)], 'uncovered'],
  ['crds.force on its second owner', {}, [owner('Kustomization'), owner('HelmRelease', FORCE)], 'forced HelmRelease'],
  ['crds.force for another version', {}, [owner('HelmRelease', FORCE, '3.0.0')], 'covered HelmRelease'],
  ['crds.force on a Kustomization', {}, [owner('Kustomization', FORCE)], 'covered Kustomization'],
])('the coverage of a CRD with %s', ([, annotations, owners, expected]) => {
  const { kind, owner } = guardCoverageOf([{ name: 'widgets.example.com', annotations }], owners);
  expect(owner ? `${kind} ${owner.kind}` : kind).toBe(expected);
});

test.for([
  ['terraforms.infra.contrib.fluxcd.io', 'uncovered'],
  ['resourcesets.fluxcd.controlplane.io', 'uncovered'],
  ['widgets.notfluxcd.io', 'covered'],
])('%s is %s', ([name, expected]) => expect(guardCoverageOf([{ name }], [owner('HelmRelease')]).kind).toBe(expected));
