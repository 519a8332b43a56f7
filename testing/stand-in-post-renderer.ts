// A Helm post-renderer that does what helm-controller's do: spec.postRenderers in order, and then the origin labels.
// Its argument is a file with the HelmRelease as JSON, in a folder that it may write to.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { dump, loadAll } from 'js-yaml';

const folder = dirname(process.argv[2]);
const { metadata, spec } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
let manifest = await text(process.stdin);
for (const { kustomize } of spec.postRenderers ?? []) {
  if (!kustomize) continue;
  writeFileSync(join(folder, 'rendered.yaml'), manifest);
  writeFileSync(join(folder, 'kustomization.yaml'), JSON.stringify({ resources: ['rendered.yaml'], ...kustomize }));
  manifest = execFileSync('kustomize', ['build', folder], { encoding: 'utf8', maxBuffer: Infinity });
}
for (const object of loadAll(manifest).filter(Boolean)) {
  object.metadata.labels = {
    ...object.metadata.labels,
    'helm.toolkit.fluxcd.io/name': metadata.name,
    'helm.toolkit.fluxcd.io/namespace': metadata.namespace,
  };
  process.stdout.write(`---\n${dump(object)}`);
}
