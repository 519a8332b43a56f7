// Reads plain CRDs from files and folders, as the source of a Kustomization would have them.
import { existsSync, statSync } from 'node:fs';
import { mkdtempDisposable, readdir, readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import * as z from 'zod/mini';
import { CRD_KIND } from '../chart/collect.ts';
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { readSpec } from '../crd/types.ts';
import { InputError } from '../errors.ts';
import { parseObject, StringMap, withoutNulls } from '../flux/parse-object.ts';
import { asString, isObject, type Json, type JsonObject } from '../json.ts';
import { CRDS } from '../kube/objects.ts';
import type { PlainCrd } from '../observe/cluster/plain-crds.ts';
import { buildFolder } from '../repo/kustomize/build.ts';
import { KUSTOMIZATION_FILES } from '../repo/kustomize/kustomization-file.ts';
import { withoutCredentials } from '../urls.ts';
import { STDIN, readFileOrStdin } from './user-files.ts';

type CrdInFile = PlainCrd & { readonly file: string };

interface ManifestFile {
  readonly file: string;
  readonly data: Buffer;
}

const MANIFEST_FILE = /\.(ya?ml|json)$/i;
const Metadata = z.object({ metadata: z.object({ name: z.string(), labels: StringMap, annotations: StringMap }) });

const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

/** Tells plain manifests from a chart, which is an archive, an oci:// reference or a folder with a Chart.yaml. */
export function isManifestPath(path: string): boolean {
  if (isFolder(path)) return !existsSync(join(path, 'Chart.yaml'));
  return path === STDIN || (MANIFEST_FILE.test(path) && !path.includes('://'));
}

/** The folder is the user's own, so it is not staged as a checkout's is. As in Flux, it may name files outside itself. */
async function build(folder: string, binary: string): Promise<ManifestFile> {
  await using home = await mkdtempDisposable(join(tmpdir(), 'flux-crds-'));
  const args = ['--load-restrictor=LoadRestrictionsNone', resolve(folder)];
  const failure = `kustomize build ${folder} failed. Its message can quote a Secret, so run it to read that`;
  return { file: folder, data: await buildFolder(binary, args, home.path, () => failure) };
}

/** As in Flux, a folder with a kustomization is built, and any other is searched with its subfolders. */
async function* filesAt(path: string, kustomizeBinary: string): AsyncGenerator<ManifestFile> {
  if (path === STDIN) yield { file: 'standard input', data: await readFileOrStdin(path) };
  else if (!existsSync(path)) throw new InputError(`${path} does not exist`);
  else if (!isFolder(path)) yield { file: path, data: await readFile(path) };
  else if (KUSTOMIZATION_FILES.some((name) => existsSync(join(path, name)))) yield await build(path, kustomizeBinary);
  else
    for (const entry of await readdir(path, { withFileTypes: true }))
      if (!entry.name.startsWith('.') && (entry.isDirectory() || MANIFEST_FILE.test(entry.name)))
        yield* filesAt(join(path, entry.name), kustomizeBinary);
}

/**
 * YAML ends a line at a lone carriage return too. `splitDocuments` does not, and would miss all documents but the
 * first.
 */
const withLineFeeds = (data: Buffer): Buffer => Buffer.from(data.toString('latin1').replace(/\r\n?/g, '\n'), 'latin1');

/** Returns a document's object, or the items of a List or of a JSON array. */
function objectsIn(node: Json): JsonObject[] {
  if (Array.isArray(node)) return node.flatMap(objectsIn);
  if (!isObject(node)) return [];
  return Array.isArray(node.items) ? objectsIn(node.items) : [node];
}

/** An object that is nearly a CRD counts as one, so that a slip in its kind or apiVersion is an error. */
const isMeantAsCrd = ({ apiVersion, kind, spec }: JsonObject): boolean =>
  asString(apiVersion).toLowerCase().startsWith('apiextensions.k8s.io/') ||
  (asString(kind).toLowerCase() === CRD_KIND.toLowerCase() && spec !== undefined);

function parseCrd(object: JsonObject, file: string): CrdInFile {
  const { metadata } = parseObject(Metadata, withoutNulls({ metadata: object.metadata ?? null }), `${file}: a CRD`);
  const { name, ...marks } = metadata;
  const where = `${file}: CRD ${name}`;
  if (object.apiVersion !== CRDS || object.kind !== CRD_KIND)
    throw new InputError(`${where} must have apiVersion: ${CRDS} and kind: ${CRD_KIND}`);
  const spec = readSpec(object.spec, where);
  if (name !== `${spec.names.plural}.${spec.group}`)
    throw new InputError(`${where} must be named ${spec.names.plural}.${spec.group}, after its plural and its group`);
  return { name, file, marks, spec };
}

/** Returns the CRDs, sorted by name. Objects of other kinds are passed over. */
export async function readPlainCrds(paths: readonly string[], kustomizeBinary: string): Promise<PlainCrd[]> {
  const crds = new Map<string, CrdInFile>();
  let hasHelmRelease = false;
  for (const path of new Set(paths)) {
    for await (const { file, data } of filesAt(path, kustomizeBinary)) {
      const objects = splitDocuments(withLineFeeds(data), file).flatMap((document) => objectsIn(parseYaml(document)));
      hasHelmRelease ||= objects.some(({ kind }) => kind === 'HelmRelease');
      for (const crd of objects.filter(isMeantAsCrd).map((object) => parseCrd(object, file))) {
        const first = crds.get(crd.name);
        if (first)
          throw new InputError(`${file}: CRD ${crd.name} is also in ${first.file}, and kustomize takes only one`);
        crds.set(crd.name, crd);
      }
    }
  }
  if (crds.size > 0) return [...crds.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const hint = hasHelmRelease ? '; to plan a HelmRelease, pass its file with -f' : '';
  const sought = paths.some(isFolder) ? 'no Chart.yaml and no CRD' : 'no CRD';
  throw new InputError(`there is ${sought} in ${withoutCredentials(paths.join(', '))}${hint}`);
}
