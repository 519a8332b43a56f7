import { expect, test } from 'vitest';
import { core, kustomization } from '../../testing/repos.ts';
import { ObjectIndex, repoObject } from './objects.ts';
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
  [{ substituteStrategy: 'Always' }, ['', ''], 0],
  [{ substituteFrom: [settings] }, ['map', ''], 0],
  [{ substituteFrom: [settings, secret('plain')] }, ['secret', ''], 0],
  [{ substituteFrom: [secret('sops')], substitute: { A: 'inline' } }, ['inline', ''], 1],
  [{ substituteFrom: [settings, secret('sops')] }, [undefined, ''], 1],
  [{ substituteFrom: [settings, secret('absent')] }, ['map', undefined], 1],
  [{ substituteFrom: [settings, secret('absent', true)] }, ['map', ''], 1],
  [{ substituteFrom: [secret('sealed', true)] }, [undefined, undefined], 1],
])('%j gives A and B as %j, and names %i sources', ([postBuild, values, named]) => {
  const { variables, unknownReasons } = postBuildOf(
    repoObject(kustomization('k', '.', { postBuild }), '', []),
    objectIndex,
    new Map(),
  );
  expect([variables ? ['A', 'B'].map(variables) : 'not substituted', unknownReasons.length]).toEqual([values, named]);
});
