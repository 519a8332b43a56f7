// A Helm post-renderer that adds helm-controller's origin labels. Its argument is the HelmRelease's NAMESPACE,NAME.
import { text } from 'node:stream/consumers';
import { dump, loadAll } from 'js-yaml';

const [namespace, name] = process.argv[2].split(',');
for (const object of loadAll(await text(process.stdin)).filter(Boolean)) {
  object.metadata.labels = {
    ...object.metadata.labels,
    'helm.toolkit.fluxcd.io/name': name,
    'helm.toolkit.fluxcd.io/namespace': namespace,
  };
  process.stdout.write(`---\n${dump(object)}`);
}
