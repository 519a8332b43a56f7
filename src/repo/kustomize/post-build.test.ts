import { expect, test } from 'vitest';
import { core, kustomization } from '../../../testing/repos.ts';
import { ObjectIndex, repoObject } from '../objects.ts';
import { postBuildOf } from './post-build.ts';

const objectIndex = new ObjectIndex();
for (const object of [
  core('ConfigMap', 'settings', { data: { A: 'map\n' } }, 'flux-system'),
  core('Secret', 'plain', { data: { A: btoa('secret') } }, 'flux-system'),
  core('Secret', 'sops', { data: { A: 'ENC[AES256_GCM,data:aGk=]' } }, 'flux-system'),
  core('SealedSecret', 'sealed', { apiVersion: 'bitnami.com/v1alpha1' }, 'flux-system'),
])
  objectIndex.add(repoObject(object, '', []));
const settings = { kind: 'ConfigMap', name: 'settings' };
const secret = (name, optional?) => ({ kind: 'Secret', name, optional });

test.for([
  [{}, 'not substituted', 0],
  [{ substituteStrategy: 'Always' }, [null, null], 0],
  [{ substituteFrom: [settings] }, ['map', null], 0],
  [{ substituteFrom: [settings, secret('plain')] }, ['secret', null], 0],
  [{ substituteFrom: [secret('sops')], substitute: { A: 'inline' } }, ['inline', null], 1],
  [{ substituteFrom: [settings, secret('sops')] }, [undefined, null], 1],
  [{ substituteFrom: [settings, secret('absent')] }, ['map', undefined], 1],
  [{ substituteFrom: [settings, secret('absent', true)] }, ['map', undefined], 1],
  [{ substituteFrom: [secret('sealed', true)] }, [undefined, undefined], 1],
])('%j gives A and B as %j, and names %i sources', ([postBuild, values, named]) => {
  const { variables, unknownReasons } = postBuildOf(
    repoObject(kustomization('k', '.', { postBuild }), '', []),
    objectIndex,
    new Map(),
  );
  expect([variables ? ['A', 'B'].map((name) => variables(name)) : 'not substituted', unknownReasons.length]).toEqual([
    values,
    named,
  ]);
});

test.for([
  ['an optional Secret that the checkout lacks counts as empty', secret('absent', true), null],
  ['a Secret that must exist may set it', secret('absent'), undefined],
])('for a variable with a default, %s', ([, source, value]) => {
  const apps = repoObject(kustomization('k', '.', { postBuild: { substituteFrom: [settings, source] } }), '', []);
  expect(postBuildOf(apps, objectIndex, new Map()).variables('B', true)).toBe(value);
});

test('--substitute sets a variable that the checkout does not, and replaces none that it does', () => {
  const apps = repoObject(kustomization('k', '.', { postBuild: { substituteFrom: [settings] } }), '', []);
  const { variables } = postBuildOf(apps, objectIndex, new Map(Object.entries({ A: 'given', B: 'given' })));
  expect(['A', 'B', 'C'].map((name) => variables(name))).toEqual(['map', 'given', null]);
});
