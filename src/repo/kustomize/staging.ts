import { posix } from 'node:path';
import { once } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, digestOf, type Json, type JsonObject } from '../../json.ts';
import { MAX_NESTING } from '../limits.ts';
import { mentionsFluxKustomization } from '../objects.ts';
import type { Remotes } from '../remote/remotes.ts';
import { locateRemoteBase, locateRemoteResource, type Location } from '../remote/resources.ts';
import { fromFolder, fromRoot, GapError, type Gap, type Tree } from '../sources/tree.ts';
import { asYaml, FILE_OVERHEAD, FileCopies, isInline, stagedName } from './copies.ts';
import { findKustomizationFile, listIn, readKustomization, withUsualSpelling } from './kustomization-file.ts';

// Stages a folder of the checkout for kustomize. kustomize would read any path and fetch any URL that a file names, so
// it never sees the checkout itself, only copies in which every such name points to another copy. The copies are named
// by digests, so a folder that is the same in two checkouts is built once.

/** A remote base, or another resource that lies in a gap. The folder is built without it. */
export interface MissingBase {
  readonly gap: Gap;
  /** A digest of the patches and other transformations that the folders above the base apply to its objects. */
  readonly transformations: string;
  /** A component may change any object of the folders above it, so each of their files bears on it. */
  readonly isComponent: boolean;
}

/** A folder for kustomize to build. On disk, the folder lies beside its bases. */
export interface StagedFolder {
  readonly name: string;
  /** The path in the checkout of the folder's kustomization file, or of the folder if it has no such file. */
  readonly origin: string;
  /** The content of the staged kustomization.yaml. */
  readonly fields: JsonObject;
  readonly files: ReadonlyMap<string, { readonly origin: string; readonly data: Buffer }>;
  readonly bases: readonly StagedFolder[];
  /** The bases that are left out of this folder and of the folders below it. */
  readonly missingBases: readonly MissingBase[];
  /** The gaps with other files that the build needs, such as patches. A folder that has any cannot be built. */
  readonly missingFiles: readonly Gap[];
  readonly bytes: number;
  /** The kustomization has an OpenAPI schema of its own, or may copy a value from one object to another. */
  readonly needsSchema: boolean;
}

/** Lists the resources that kustomize-controller takes from a folder without a kustomization file. */
function scanResources(tree: Tree, folder: string): string[] {
  return tree.list(folder).flatMap((path) => {
    if (!tree.isFolder(path)) return /\.ya?ml$/.test(path) ? [path] : [];
    return findKustomizationFile(tree, path) ? [path] : scanResources(tree, path);
  });
}

/** Lays a Flux Kustomization over its folder's kustomization (fluxcd/pkg: kustomize/kustomize_generator.go). */
function withSpec(fields: JsonObject, spec: JsonObject, exists: (path: string) => boolean): JsonObject {
  const appended = (key: string, items: Json[]): JsonObject => ({ [key]: [...listIn(fields, key), ...items] });
  const inlinePatch = ({ patch, target }: JsonObject): Json => ({
    patch: typeof patch === 'string' ? patch : JSON.stringify(patch ?? null),
    target: target ?? null,
  });
  const components = asArray(spec.components).filter((path) => !spec.ignoreMissingComponents || exists(asString(path)));
  const merges = asArray(spec.patchesStrategicMerge).map((patch) => JSON.stringify(patch));
  const { targetNamespace: namespace, namePrefix, nameSuffix } = spec;
  return {
    ...fields,
    ...Object.fromEntries(Object.entries({ namespace, namePrefix, nameSuffix }).filter(([, value]) => value)),
    ...appended('patches', asArray(spec.patches).map(asObject).map(inlinePatch)),
    ...appended('patchesJson6902', asArray(spec.patchesJson6902).map(asObject).map(inlinePatch)),
    ...appended('patchesStrategicMerge', merges),
    ...appended('components', components),
    ...appended('images', asArray(spec.images)),
  } as JsonObject;
}

/** Tells whether a folder or one of its bases has a Flux Kustomization, or an object that may make one. */
export const mayApplyKustomizations = ({ fields, files, bases }: StagedFolder): boolean =>
  [asYaml(fields), ...files.values().map(({ data }) => data)].some(mentionsFluxKustomization) ||
  bases.some(mayApplyKustomizations);

/** The errors whose message already names a kustomization file. Only the innermost file is named. */
const errorsWithPath = new WeakSet<Error>();

const isSet = (value: unknown): boolean => value != null && !(Array.isArray(value) && value.length === 0);

/** A patch may be meant for an object of a remote base, which is left out. With a target, that patch does not fail. */
function withTargetedPatches(fields: JsonObject, copies: FileCopies): JsonObject {
  const merges = listIn(fields, 'patchesStrategicMerge').map((entry) => ({
    [isInline(asString(entry)) ? 'patch' : 'path']: entry,
  }));
  const patches = [...merges, ...listIn(fields, 'patches').map(asObject).map(withUsualSpelling)];
  return { ...fields, patches: patches.flatMap((patch) => copies.withTarget(patch)), patchesStrategicMerge: [] };
}

/** Returns the fields of a staged kustomization that can change the objects of one of its bases. */
function transformationsIn(fields: JsonObject): JsonObject {
  const generators = ['configMapGenerator', 'secretGenerator']
    .flatMap((key) => asArray(fields[key]))
    .filter((generator) => asObject(generator).behavior);
  return { ...fields, resources: null, bases: null, configMapGenerator: generators, secretGenerator: null };
}

/** Prepares the folders of a checkout's sources for kustomize. */
export class Stager {
  readonly #remotes: Remotes;
  /** What has been staged of each source. Many folders share a base, and every walk asks for the same folders again. */
  readonly #staged = new Map<string, StagedFolder>();

  constructor(remotes: Remotes) {
    this.#remotes = remotes;
  }

  /** Stages what kustomize-controller would build for a Kustomization with this `spec`. */
  stage(tree: Tree, spec: JsonObject): StagedFolder {
    return once(this.#staged, JSON.stringify([tree, spec]), () => this.#top(tree, spec));
  }

  #top(tree: Tree, spec: JsonObject): StagedFolder {
    const folder = fromRoot(asString(spec.path));
    const gaps = tree.gapsAt(folder);
    if (gaps.length > 0) throw new GapError(gaps);
    const gapFolders = new Set(tree.gapsBelow(folder).map((gap) => gap.folder));
    if (!tree.isFolder(folder) && gapFolders.size === 0)
      throw tree.files.has(folder) ? new InputError(`${folder} is not a folder`) : tree.missing(folder);
    const file = findKustomizationFile(tree, folder);
    const fromHere = (path: string): string => `./${posix.relative(`/${folder}`, `/${path}`)}`;
    const fields = file
      ? readKustomization(tree, file)
      : { resources: [...scanResources(tree, folder), ...gapFolders].map(fromHere) };
    const mayExist = (entry: string): boolean => {
      const path = fromFolder(folder, entry);
      return tree.isFolder(path) || tree.gapsAt(path).length > 0;
    };
    return this.#stage({ tree, path: folder }, file, withSpec(fields, spec, mayExist), []);
  }

  #base(folder: Location, ancestors: readonly Location[]): StagedFolder {
    const { tree, path } = folder;
    if (ancestors.some((other) => other.tree === tree && other.path === path))
      throw new InputError(`${path || '.'} includes itself`);
    if (ancestors.length > MAX_NESTING) throw new InputError(`its bases nest deeper than ${MAX_NESTING} levels`);
    const file = findKustomizationFile(tree, path);
    if (!file) throw tree.missing(posix.join(path, 'kustomization.yaml'));
    const stage = (): StagedFolder => this.#stage(folder, file, readKustomization(tree, file), ancestors);
    return once(this.#staged, JSON.stringify(folder), stage);
  }

  #stage(folder: Location, file: string | undefined, fields: JsonObject, ancestors: readonly Location[]): StagedFolder {
    const origin = file ? folder.tree.get(file).file : folder.path || '.';
    try {
      return this.#rewrite(folder, origin, fields, [...ancestors, folder]);
    } catch (error) {
      if (error instanceof InputError && !errorsWithPath.has(error)) {
        errorsWithPath.add(error);
        error.message = `${origin}: ${error.message}`;
      }
      throw error;
    }
  }

  /** Writes a new kustomization from the known fields of the `given` one, with staged names in place of its paths. */
  #rewrite(folder: Location, origin: string, given: JsonObject, ancestors: readonly Location[]): StagedFolder {
    if (listIn(given, 'helmCharts').length > 0)
      throw new InputError('helmCharts would run a program, which Flux does not allow');
    const copies = new FileCopies(folder, this.#remotes);
    const bases: StagedFolder[] = [];
    const missingBases: MissingBase[] = [];
    const withOrigin = (gap: Gap): Gap => ({ ...gap, reason: `${origin}: ${gap.reason}` });
    const stageResource = (entry: Json, key: string): string[] => {
      const isComponent = key === 'components';
      const location = copies.locate(entry, isComponent ? locateRemoteBase : locateRemoteResource);
      const gaps = location.tree.gapsAt(location.path);
      missingBases.push(...gaps.map((gap) => ({ gap: withOrigin(gap), transformations: '', isComponent })));
      if (gaps.length > 0) return [];
      if (!location.tree.isFolder(location.path)) return [copies.copy(entry, location)];
      const base = this.#base(location, ancestors);
      copies.countBytes(base.bytes);
      bases.push(base);
      missingBases.push(...base.missingBases);
      return [`../${base.name}`];
    };
    const resources = ['resources', 'bases', 'components'].map(
      (key) => [key, listIn(given, key).flatMap((entry) => stageResource(entry, key))] as const,
    );
    const others = copies.copyFields(missingBases.length > 0 ? withTargetedPatches(given, copies) : given);
    const entries = [...resources, ...others, ['buildMetadata', ['originAnnotations']] as const];
    const fields = Object.fromEntries(entries.filter(([, value]) => isSet(value))) as JsonObject;
    const data = asYaml(fields);
    copies.countBytes(data.length + missingBases.length * FILE_OVERHEAD);
    const name = stagedName('k', origin, data);
    const needsSchema =
      ['openapi', 'replacements', 'vars', 'transformers'].some((key) => key in fields) ||
      bases.some((base) => base.needsSchema);
    const transformations = missingBases.length > 0 ? digestOf(transformationsIn(fields)) : '';
    const transformed = (base: MissingBase): MissingBase => ({
      ...base,
      // A replacement may copy a value from any other object into the base.
      transformations: digestOf([base.transformations, base.isComponent || needsSchema ? name : transformations]),
    });
    return {
      name,
      origin,
      fields,
      files: copies.files,
      bases,
      missingBases: missingBases.map(transformed),
      missingFiles: [...copies.gaps.map(withOrigin), ...bases.flatMap((base) => base.missingFiles)],
      bytes: copies.bytes,
      needsSchema,
    };
  }
}
