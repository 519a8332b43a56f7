import { expect, test } from 'vitest';
import { likelyRelease, ownersOf } from './likely-release.ts';
import { bareRelease } from './release-file.ts';

const flux = (name) => ({ 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': 'ns' });
const helm = (name) => ({ 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': 'ns' });
const stamp = (chart) => ({ 'flux-crds/chart': `${chart}@1.0.0`, 'flux-crds/digest': 'd' });
const crd = (labels, annotations = {}, templated = false) => ({ marks: { labels, annotations }, templated });
const listed = (namespace, name, chart, spec = {}) => ({
  release: bareRelease(namespace, name, { chart: { spec: { chart } }, ...spec }),
  crds: [],
});
const [MINE, THEIRS] = [crd(flux('mine'), stamp('app')), crd(flux('theirs'), stamp('base'))];

test.for([
  ['runs the chart, though another owns more', [THEIRS, THEIRS, MINE], [], {}, 'ns/mine'],
  ['owns most, of two that run it', [crd(flux('second'), stamp('app')), MINE, MINE], [], {}, 'ns/mine'],
  ['runs it and owns nothing', [THEIRS], [listed('a', 'mine', './charts/app')], {}, 'a/mine'],
  ['is none, if all run other charts', [THEIRS], [listed('a', 'b', 'base')], {}, undefined],
  ['may run it, for all that is known', [THEIRS, crd(flux('mine'))], [], {}, 'ns/mine'],
  ['owns a CRD, unlike a namesake of the chart', [crd(flux('mine'))], [listed('a', 'b', 'app')], {}, 'ns/mine'],
  ['is known to run it', [crd(flux('unknown')), crd(flux('unknown')), MINE], [], {}, 'ns/mine'],
  ['is plain Helm, for a templated CRD', [crd({}, helm('mine'), true)], [], {}, 'ns/mine'],
  ['is not Helm, for one of crds/', [crd({}, helm('theirs'))], [], {}, undefined],
  ["has the chart's label", [crd({ 'helm.sh/chart': 'app-v1.0.0' }, helm('mine'))], [], {}, 'ns/mine'],
  ['is in the namespace', [MINE], [listed('a', 'b', 'app')], { namespace: 'a' }, 'a/b'],
  ['deploys to it', [MINE], [listed('a', 'b', 'app', { targetNamespace: 't' })], { namespace: 't' }, 'a/b'],
  ["has Helm's name", [MINE], [listed('a', 'b', 'app', { releaseName: 'c' })], { name: 'c' }, 'a/b'],
  ['has the name at home', [MINE], [listed('home', 'mine', 'renamed')], { name: 'mine' }, 'home/mine'],
  ['is no namesake with another chart', [], [listed('a', 'mine', 'base')], { name: 'mine' }, undefined],
])('the release %s', ([, crds, others, wanted, expected]) => {
  const found = likelyRelease([...ownersOf(crds), ...others], { chart: 'app', ...wanted }, 'home');
  expect(found && `${found.metadata.namespace}/${found.metadata.name}`).toBe(expected);
});
