import { CRD_KIND } from '../chart/collect.ts';
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { asObject, sha256, sortedJson, unicodeEscape } from '../json.ts';
import type { ManagerSettings } from './manager-settings.ts';
import type { HelmRelease, KustomizePatch } from './types.ts';

// Tells whether a HelmRelease's post-renderers may change a CRD, and whether they have changed since Helm last ran.

/** A target's field is a regular expression. If it is more than a list of names, we assume that it may match. */
function mayMatch(pattern: string | undefined, value: string): boolean {
  const names = pattern?.replace(/^\((.*)\)$/, '$1').replaceAll('\\.', '.');
  return !names || /[^\w.|-]/.test(names) || names.split('|').includes(value);
}

export function mayPatch({ target, patch = '' }: KustomizePatch, name: string): boolean {
  if (target)
    return (
      mayMatch(target.group, 'apiextensions.k8s.io') && mayMatch(target.kind, CRD_KIND) && mayMatch(target.name, name)
    );
  return splitDocuments(Buffer.from(patch), 'spec.postRenderers')
    .map((document) => asObject(parseYaml(document)))
    .some(({ kind, metadata }) => kind === CRD_KIND && asObject(metadata).name === name);
}

/** Returns the patches of each kustomize post-renderer, in order. */
export const postRenderersOf = ({ spec }: HelmRelease): (readonly KustomizePatch[])[] =>
  (spec.postRenderers ?? []).map(({ kustomize }) => kustomize?.patches ?? []);

/** Tells whether hooks go through the post-renderers (helm-controller: internal/action/post_render.go). */
export const postRendersHooks = (
  { spec: { postRenderStrategy } }: HelmRelease,
  { hooksSkipPostRenderers }: Pick<ManagerSettings, 'hooksSkipPostRenderers'>,
): boolean => (postRenderStrategy ? postRenderStrategy !== 'nohooks' : !hooksSkipPostRenderers);

/** The order of the fields in helm-controller's Go types. The keys of a map are sorted. */
const GO_ORDER =
  'kustomize patches images patch target group version kind namespace name annotationSelector labelSelector newName newTag digest'.split(
    ' ',
  );

/** Mirrors Digest in helm-controller: internal/postrender/build.go. */
function goDigest(value: object | undefined, order: readonly string[]): string | undefined {
  if (!value || (Array.isArray(value) && value.length === 0)) return undefined;
  const text = sortedJson(value, order).replace(/[<>&\u2028\u2029]/g, unicodeEscape);
  return `sha256:${sha256(`${text}\n`)}`;
}

/** Tells whether Helm last ran with the post-renderers and the common metadata that the release has now. */
export const hasSamePostRenderers = ({ spec, status }: HelmRelease): boolean =>
  goDigest(spec.postRenderers, GO_ORDER) === status?.observedPostRenderersDigest &&
  goDigest(spec.commonMetadata, []) === status?.observedCommonMetadataDigest;
