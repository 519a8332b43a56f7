// What the tests of remote sources share: two versions of a CRD, clusters that apply it, and `diff` between them.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { crd, text } from './charts.ts';
import { cli } from './process.ts';
import { flux, GIT_ENV, kustomization, widget, writeRepo } from './repos.ts';

export const WIDGETS = 'widgets.shop.example.com';
export const COLOURED_CRD = crd('Widget', 'shop.example.com', { size: text, colour: text });
export const PLAIN_CRD = crd('Widget', 'shop.example.com', { size: text });
export const PAINTED = widget('painted', { colour: 'red' });

/** A cluster with these objects in its own folder, beside a Widget that has a colour. */
export const clusterWith = (objects, files = {}) => ({ 'clusters/prod/all.yaml': [PAINTED, ...objects], ...files });

/** A source with this spec, and a Kustomization that applies the source's folder `crds`. */
export const fromSource = (spec, { kind = 'GitRepository', name = 'crds', ...more } = {}) => [
  flux(kind, 'theirs', spec),
  kustomization(name, 'crds', { prune: true, sourceRef: { kind, name: 'theirs' }, ...more }),
];

/** A cluster whose Kustomization `crds` builds a folder with this kustomization.yaml. */
export const withKustomizationFile = (fields, files = {}) =>
  clusterWith([kustomization('crds', 'crds', { prune: true })], { 'crds/kustomization.yaml': fields, ...files });

/** Returns a function that writes two repos below `home` and compares them. `said` has every note and problem. */
export const differIn =
  (home) =>
  async (before, after, { args = [], env = {} } = {}) => {
    const pair = [before, after].map((files) => writeRepo(mkdtempSync(join(home, 'case-')), files));
    const { code, stdout, stderr } = await cli(['diff', ...pair, '-ojson', ...args], { env: { ...GIT_ENV, ...env } });
    const { releases = [], kustomizations = [], notFollowed = [], complete } = JSON.parse(stdout || '{}');
    const notes = [...releases, ...kustomizations].flatMap((owner) => owner.notes);
    const said = [...notes, ...notFollowed.map(({ message }) => message), stderr].join('\n');
    return { code, complete, releases, kustomizations, notFollowed, said, stdout };
  };
