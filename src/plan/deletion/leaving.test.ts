import { expect, test } from 'vitest';
import { parseExclusion } from '../../chart/exclusion.ts';
import { leavingResultOf } from './leaving.ts';
import { protectionOf } from './uninstall.ts';

const policyIs = (value) => ({ annotations: { 'helm.sh/resource-policy': value } });

test.for([
  ['no policy', {}, undefined],
  ['Skip', { policy: 'Skip' }, undefined],
  ['Create', { policy: 'Create' }, 'sidecar'],
  ['CreateReplace', { policy: 'CreateReplace' }, 'sidecar'],
  ['a policy and an exclusion', { policy: 'CreateReplace', exclude: 'widgets.*' }, undefined],
  ['a policy and the labels of another release', { policy: 'Create', isOwned: false }, undefined],
  ['keep on the live CRD', { live: policyIs('keep') }, 'keep'],
  ['Keep in capitals, which an upgrade does not know', { live: policyIs('Keep') }, undefined],
  ["keep only in Helm's manifest", { inManifest: policyIs('keep') }, undefined],
  ["an uninstall, and keep in Helm's manifest", { inManifest: policyIs('Keep'), byUninstall: true }, 'keep'],
  [
    'an uninstall, and keep only on the live CRD',
    { live: policyIs('keep'), policy: 'Create', byUninstall: true },
    undefined,
  ],
])('the protection of a CRD that leaves, with %s', ([, given, expected]) => {
  const { policy, exclude = '', live = {}, inManifest, byUninstall = false, isOwned = true } = given;
  const config = isOwned ? { policy, exclusion: parseExclusion(exclude) } : undefined;
  const removal = { action: byUninstall ? 'uninstall' : 'upgrade', live, config };
  expect(protectionOf({ name: 'widgets.example.com', ...inManifest }, removal)).toBe(expected);
});

test.for([
  ['stays', undefined, 'unchanged'],
  ['is deleted without objects', { count: 0, objects: [] }, 'changes'],
  ['is deleted with an object', { count: 1, objects: ['shop/first'] }, 'refused'],
  ['is deleted, and cannot be listed', { failure: 'forbidden' }, 'refused'],
])('the result for a CRD that %s', ([, objects, expected]) => {
  expect(leavingResultOf({ objects })).toBe(expected);
});
