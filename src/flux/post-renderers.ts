// Tells whether a HelmRelease's post-renderers may change an object, and whether they have changed since Helm last ran.
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { asObject, sha256, sortedJson, unicodeEscape } from '../json.ts';
import type { ManagerSettings } from './manager-settings.ts';
import type { HelmRelease, KustomizePatch } from './types.ts';

const PATCH_FILE = 'spec.postRenderers';

/** A target's field is a regular expression. If it is more than a list of names, we assume that it may match. */
function mayMatch(pattern: string | undefined, value: string): boolean {
  const names = pattern?.replace(/^\((.*)\)$/, '$1').replaceAll('\\.', '.');
  return !names || /[^\w.|-]/.test(names) || names.split('|').includes(value);
}

/** A patch without a target names its object, and kustomize fails if that object is not among those that it is given. */
export function mayPatch(
  { target, patch = '' }: KustomizePatch,
  { group, kind, name }: Record<'group' | 'kind' | 'name', string>,
): boolean {
  if (target) return mayMatch(target.group, group) && mayMatch(target.kind, kind) && mayMatch(target.name, name);
  const named = asObject(parseYaml({ file: PATCH_FILE, data: Buffer.from(patch), line: 0 }));
  return named.kind === kind && asObject(named.metadata).name === name;
}

/** A patch without a target may have several documents, and each becomes a patch of its own. */
const splitPatch = (given: KustomizePatch): KustomizePatch[] =>
  given.target
    ? [given]
    : splitDocuments(Buffer.from(given.patch ?? ''), PATCH_FILE).map(({ data }) => ({ patch: data.toString() }));

/** Returns the patches of each kustomize post-renderer, in order. */
export const postRenderersOf = ({ spec }: HelmRelease): KustomizePatch[][] =>
  (spec.postRenderers ?? []).map(({ kustomize }) => kustomize?.patches?.flatMap(splitPatch) ?? []);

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
