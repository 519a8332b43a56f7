import { CRD_KIND } from '../chart/collect.ts';
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { isObject } from '../json.ts';
import type { HelmRelease, KustomizePatch } from './types.ts';

/** Kustomize takes a target's fields as regular expressions. One that is more than a list of names may match anything. */
function mayMatch(pattern: string | undefined, value: string): boolean {
  const names = pattern?.replace(/^\((.*)\)$/, '$1').replaceAll('\\.', '.');
  return !names || /[^\w.|-]/.test(names) || names.split('|').includes(value);
}

function mayPatch({ target, patch = '' }: KustomizePatch, name: string): boolean {
  if (target)
    return (
      mayMatch(target.group, 'apiextensions.k8s.io') && mayMatch(target.kind, CRD_KIND) && mayMatch(target.name, name)
    );
  return splitDocuments(Buffer.from(patch), 'spec.postRenderers')
    .map((document) => parseYaml(document))
    .some(
      (object) =>
        isObject(object) && object.kind === CRD_KIND && isObject(object.metadata) && object.metadata.name === name,
    );
}

/** Whether a kustomize post-renderer of the release may change this templated CRD. */
export function isPostRendered({ spec }: HelmRelease, name: string): boolean {
  return (spec.postRenderers ?? []).some(({ kustomize }) => kustomize?.patches?.some((patch) => mayPatch(patch, name)));
}
