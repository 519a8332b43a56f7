// Reads a FluxInstance's `spec.sync`, from which the Flux Operator makes the cluster's root source and Kustomization.
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import type { ObjectReference } from '../../flux/references.ts';
import { asArray, asObject, asString, type Json, type JsonObject } from '../../json.ts';
import { asYaml } from '../kustomize/copies.ts';
import { isFluxKind, repoObject, type RepoObject } from '../objects.ts';
import { fromRoot, Tree, type TreeFile } from '../sources/tree.ts';

export interface Sync {
  /** The folder of the source that the root Kustomization applies. */
  readonly path: string;
  /** The root Kustomization has the source's namespace and name. */
  readonly source: ObjectReference;
  /** The FluxInstance's spec. */
  readonly spec: JsonObject;
  readonly file: string;
}

/** The chart flux-instance takes the FluxInstance's spec as its value `instance`, from a HelmRelease or a values file. */
function instanceSpecIn(object: RepoObject): JsonObject {
  if (isFluxKind(object, 'FluxInstance')) return object.spec;
  if (isFluxKind(object, 'HelmRelease')) return asObject(asObject(object.spec.values).instance);
  return object.kind === '' ? asObject(object.body.instance) : {};
}

export function syncsIn(objects: readonly RepoObject[]): Sync[] {
  return objects.flatMap((object) => {
    const spec = instanceSpecIn(object);
    const { path, kind, name } = asObject(spec.sync);
    const namespace = asString(object.spec.targetNamespace) || object.namespace || 'flux-system';
    const source = { kind: asString(kind) || 'GitRepository', namespace, name: asString(name) || namespace };
    return typeof path === 'string' ? [{ path: fromRoot(path), source, spec, file: object.file }] : [];
  });
}

function objectsThatMaySync({ file, read }: TreeFile): RepoObject[] {
  try {
    const documents = splitDocuments(read(), file).filter(
      ({ data }) => data.includes('sync') && /instance/i.test(data.toString()),
    );
    return documents.map((document) => repoObject(parseYamlMap(document), file, []));
  } catch (error) {
    // A repo may have YAML files that are templates. A broken file that Flux applies is reported when it is built.
    if (error instanceof InputError) return [];
    throw error;
  }
}

/** Searches all YAML files, because the FluxInstance may lie deep in what it syncs, or be applied by other means. */
export const syncsInFiles = (checkout: Tree): Sync[] =>
  syncsIn([...checkout.files].flatMap(([path, file]) => (/\.ya?ml$/.test(path) ? objectsThatMaySync(file) : [])));

/** Most patches of a FluxInstance are for Flux's Deployments. kustomize fails on one that has no target and matches nothing. */
function mayBeForSync(entry: Json): boolean {
  const { target, patch } = asObject(entry);
  if (!target) return /^kind: *(Kustomization|GitRepository|OCIRepository|Bucket)\b/m.test(asString(patch));
  return !['Deployment', 'CustomResourceDefinition'].includes(asString(asObject(target).kind));
}

/** Returns a folder with the source and the Kustomization, and the settings with which the operator builds it. */
export function syncManifests({ spec, source: { kind, namespace, name }, path, file }: Sync): {
  tree: Tree;
  settings: JsonObject;
} {
  const metadata = { name, namespace };
  const { url = '', ref = '' } = asObject(spec.sync);
  const source = {
    apiVersion: 'source.toolkit.fluxcd.io/v1',
    kind,
    metadata,
    spec: { url, ref: { [kind === 'GitRepository' ? 'name' : 'tag']: ref } },
  };
  const kustomization = {
    apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
    kind: 'Kustomization',
    metadata,
    spec: { interval: '10m0s', path: `./${path}`, prune: true, sourceRef: { kind, name } },
  };
  const files = Object.entries({ source, kustomization }).map(
    ([key, body]) => [`sync-${key}.yaml`, { file, read: () => asYaml(body) }] as const,
  );
  const patches = asArray(asObject(spec.kustomize).patches).filter(mayBeForSync);
  return { tree: new Tree(new Map(files)), settings: { patches } };
}
