// Checkouts for tests of `diff`. A checkout is a list of parts, each of which is some files. Every checkout has the
// Kustomization `apps`, which prunes.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { chart, crd, NOTE } from './charts.ts';
import { cli, scratch } from './process.ts';
import { chartAt, CHECKOUT, helmRelease, kustomization, widget, writeRepo } from './repos.ts';
import { COLOURED } from './shared-world.ts';

export const NAME = 'widgets.shop.example.com';
export const widgets = (fields = COLOURED, more?) => crd('Widget', 'shop.example.com', fields, more);
export const painted = widget('painted', { colour: 'red' });

export const release = (name, contents, spec = {}, namespace = 'shop') => {
  const object = helmRelease(name, `charts/${name}`, undefined, spec, {
    sourceRef: { ...CHECKOUT, namespace: 'flux-system' },
  });
  return {
    ...chartAt(`charts/${name}`, chart(name, '1.0.0', contents)),
    [`apps/${name}.yaml`]: { ...object, metadata: { name, namespace } },
  };
};
export const inCrds = (fields?, more?) => release('operator', { crds: [widgets(fields, more)] });
export const templated = (fields?, more?) => release('operator', { templates: [widgets(fields, more)] });
export const inFile = (fields?, more?) => ({ 'apps/crd.yaml': widgets(fields, more) });
export const PAINTED = { 'apps/painted.yaml': painted };

/** Returns `run`, which gives the command's output, and `diff`, which gives its JSON. `home` ends with the test file. */
export function diffsInScratch() {
  const home = scratch();
  afterAll(() => rmSync(home, { recursive: true }));

  async function run(before, after, ...args) {
    const folder = mkdtempSync(join(home, 'case-'));
    const base = { 'clusters/prod/apps.yaml': kustomization('apps', 'apps', { prune: true }), 'apps/note.yaml': NOTE };
    const pair = Object.entries({ old: before, new: after }).map(([name, parts]) =>
      writeRepo(join(folder, name), Object.assign({}, base, ...parts)),
    );
    return cli(['diff', ...pair, ...args], { env: { XDG_CACHE_HOME: folder } });
  }

  async function diff(before, after, ...args) {
    const { code, stdout, stderr } = await run(before, after, '-ojson', ...args);
    const view = JSON.parse(stdout || '{}');
    const shippers = [...(view.releases ?? []), ...(view.kustomizations ?? [])];
    const all = (field) => shippers.flatMap((shipper) => shipper[field]);
    return { code, stderr, ...view, objects: all('objects'), notes: all('notes'), crds: all('crds') };
  }
  return { home, run, diff };
}
