import { expect, test } from 'vitest';
import { crd } from '../../../testing/charts.ts';
import { readConfig } from '../../flux/annotations.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { repoObject } from '../../repo/objects.ts';
import { copyOfManifest, State } from '../states/state.ts';
import { CrdChecks } from './crd-checks.ts';
import { crdsDeletedByHelm } from './deleted-crds.ts';

const COPY = copyOfManifest(repoObject(crd('Widget', 'shop.example.com'), 'crd.yaml', []));
const templated = (annotations = {}) => ({ ...COPY, templated: true, manifest: { ...COPY.manifest, annotations } });
const KEPT = templated({ 'helm.sh/resource-policy': 'keep' });
const POLICY = { 'crds.policy': 'CreateReplace' };

function side(objects, annotations = {}, spec = {}) {
  const release = parseHelmRelease({ metadata: { name: 'app', namespace: 'shop', annotations }, spec });
  const identity = { name: 'app', version: '1.0.0' };
  return { release, config: readConfig(release), identity, origin: Buffer.alloc(0), objects };
}

function deletionsOf(change) {
  const later = new State().addCrds(change.after?.objects ?? []);
  const findings = crdsDeletedByHelm('HelmRelease shop/app', change, later, new CrdChecks(later));
  return { deleted: findings.flatMap(({ deleted = [] }) => deleted), notes: findings.flatMap(({ notes }) => notes) };
}

test.for([
  ['is still rendered', templated(), side([templated()]), 'shipped'],
  ['is no longer rendered', templated(), side([]), 'deleted'],
  ['moves to crds/', templated(), side([COPY]), 'deleted'],
  ['had keep', KEPT, side([]), 'left behind'],
  ['is protected by the policy of NEW', templated(), side([], POLICY), 'left behind'],
  ['is excluded from that policy', templated(), side([], { ...POLICY, 'crds.exclude': 'widgets.*' }), 'deleted'],
  ['was a hook', templated({ 'helm.sh/hook': 'pre-install' }), side([]), 'left behind'],
  ['leaves crds/', COPY, side([]), 'left behind'],
  ['gets keep only with a new release name', templated(), side([KEPT], POLICY, { releaseName: 'b' }), 'deleted'],
  ['had keep before a new release name', KEPT, side([KEPT], {}, { releaseName: 'b' }), 'shipped'],
  ['belongs to a pruned release', templated(), undefined, 'deleted'],
])('a CRD that %s', ([, copy, after, fate]) => {
  const prunedWith = after ? undefined : repoObject({ kind: 'HelmRelease' }, 'app.yaml', []);
  const { deleted, notes } = deletionsOf({ before: side([copy]), after, prunedWith });
  const isLeftBehind = notes.some((note) => note.endsWith('stays in the cluster'));
  expect([deleted.length > 0, isLeftBehind]).toEqual([fate === 'deleted', fate === 'left behind']);
});

test('a chart that cannot be rendered shows no deletion', () => {
  const after = { ...side([]), renderFailure: { message: 'no', lasting: true } };
  expect(deletionsOf({ before: side([templated()]), after })).toEqual({ deleted: [], notes: [] });
});
