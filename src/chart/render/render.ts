import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { digestOf, escapeForYaml, sha256, type JsonObject } from '../../json.ts';
import { CRD_KIND, type ShippedObject } from '../collect.ts';
import { runConfined, TemplateError } from './process.ts';
import { mayWriteCrds } from './hooks.ts';
import type { Chart } from '../load.ts';
import { lookupFinder } from './lookups.ts';
import type { Manifest, ManifestReader } from '../manifests.ts';
import { bearsOnCrds, chartsOf, templateOf } from './rendered.ts';
import { stageChart, type ChartToStage } from './stage.ts';
import { parseYamlMap, splitDocuments, type YamlDocument } from '../yaml.ts';

export interface Capabilities {
  /** If this is absent, Helm uses its own default. */
  readonly kubeVersion?: string;
  readonly apiVersions: readonly string[];
}

export interface RenderInput extends ChartToStage {
  readonly releaseName: string;
  readonly namespace: string;
  readonly values: JsonObject;
  /** If this is set, a failure includes Helm's own message, which can quote values. */
  readonly hasNoSecretValues?: boolean;
  readonly isUpgrade: boolean;
  /** If these are absent, Helm uses its built-in ones. */
  readonly capabilities?: Capabilities;
}

export interface Programs {
  readonly helmBinary: string;
  readonly kustomizeBinary?: string;
}

export interface RenderedChart {
  readonly crds: ShippedObject[];
  /** The rendered documents that bear on CRDs, which include all that may be custom resources. */
  readonly documents: readonly YamlDocument[];
  /** One of the chart's hooks may apply CRDs. */
  readonly hookMayWriteCrds: boolean;
}

/** Runs a program in an empty folder, and returns what to keep of its output. */
type RunProgram = (home: string) => Promise<Buffer>;

const CONCURRENCY = 2;
/** zlib hands each chunk from its thread to ours, and megabytes in its default chunks would mostly be spent on that. */
const CHUNK_BYTES = 512 * 1024;
const SEPARATOR = Buffer.from('---\n');

function helmArguments(chart: string, { releaseName, namespace, isUpgrade, capabilities }: RenderInput): string[] {
  return [
    'template',
    `--namespace=${namespace}`,
    '--values=-',
    // A values schema can refer to URLs, which Helm would fetch.
    '--skip-schema-validation',
    ...(isUpgrade ? ['--is-upgrade'] : []),
    ...(capabilities?.kubeVersion ? [`--kube-version=${capabilities.kubeVersion}`] : []),
    ...(capabilities?.apiVersions.map((api) => `--api-versions=${api}`) ?? []),
    '--',
    releaseName,
    chart,
  ];
}

/** Aliases are included, because a subchart that has an alias renders with that as its name. */
const chartNamesOf = (root: Chart): string[] =>
  [...chartsOf(root)].flatMap(({ metadata: { name, dependencies = [] } }) => [
    name,
    ...dependencies.flatMap(({ alias }) => alias || []),
  ]);

/** Runs the program in a temporary folder, and returns its output compressed for the cache. */
async function runInTemporaryFolder(run: RunProgram): Promise<Buffer> {
  const home = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  try {
    return await promisify(gzip)(await run(home), { level: 1, chunkSize: CHUNK_BYTES });
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}

/** Renders with the real Helm and kustomize, once for each distinct input that succeeds. */
export class Renderer {
  readonly #programs: Programs;
  readonly #reader: ManifestReader;
  readonly #queue = new PQueue({ concurrency: CONCURRENCY });
  readonly #results = new LRUCache<string, Buffer, RunProgram>({
    maxSize: 8 * 1024 * 1024,
    sizeCalculation: (result) => 1024 + result.length,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context }) => this.#queue.add(() => runInTemporaryFolder(context)),
  });

  constructor(programs: Programs, reader: ManifestReader) {
    this.#programs = programs;
    this.#reader = reader;
  }

  async render(chart: Chart, input: RenderInput): Promise<RenderedChart> {
    const documents = await this.#runCached({ ...input, origin: sha256(input.origin) }, async (home) => {
      const output = await runConfined({
        program: 'helm',
        binary: this.#programs.helmBinary,
        args: helmArguments(await stageChart(input, home), input),
        stdin: escapeForYaml(JSON.stringify(input.values)),
        home,
      }).catch(async (error: unknown) => {
        if (!(error instanceof TemplateError)) throw error;
        throw error.reworded(await this.#helmVersion(home), input.hasNoSecretValues);
      });
      const kept = splitDocuments(output, 'rendered templates').filter(bearsOnCrds);
      return Buffer.concat(kept.flatMap(({ data }) => [data, SEPARATOR]));
    });
    const looksUp = lookupFinder(chart);
    const crds: ShippedObject[] = [];
    const read = this.#reader.forChart();
    for (const document of documents.filter(({ data }) => data.includes(CRD_KIND))) {
      const file = templateOf(document);
      for (const manifest of await read({ file, data: document.data, line: 0 })) {
        if (manifest.kind !== CRD_KIND) continue;
        crds.push({
          manifest,
          file,
          chart: file.replace(/\/templates\/.*/, ''),
          templated: true,
          lookedUp: looksUp(file.slice(file.indexOf('/templates/') + 1), manifest.name),
          enabled: true,
          reason: 'rendered from templates/',
        });
      }
    }
    const ownNames = [input.releaseName, input.namespace, ...chartNamesOf(chart)];
    return { crds, documents, hookMayWriteCrds: documents.some((document) => mayWriteCrds(document, ownNames)) };
  }

  /** Applies the patches of one kustomize post-renderer to CRDs, whose specs are read only if kustomize has to run. */
  async patch(manifests: readonly Manifest[], patches: readonly object[]): Promise<Manifest[]> {
    const asObject = (manifest: Manifest): JsonObject => {
      const { apiVersion, kind, name, labels, annotations } = manifest;
      return { apiVersion, kind, metadata: { name, labels, annotations }, spec: manifest.readSpec() };
    };
    const key = [manifests.map(({ name, digest }) => [name, digest]), patches];
    const documents = await this.#runCached(key, (home) => this.#kustomize(manifests.map(asObject), patches, home));
    return this.#reader.readAll(documents);
  }

  /** Applies the patches of one kustomize post-renderer to objects of any kind. */
  async patchObjects(objects: readonly JsonObject[], patches: readonly object[]): Promise<JsonObject[]> {
    const documents = await this.#runCached([objects, patches], (home) => this.#kustomize(objects, patches, home));
    return documents.filter(({ data }) => data.length > 0).map((document) => parseYamlMap(document));
  }

  /** Returns undefined if Helm does not tell its version. */
  async #helmVersion(home: string): Promise<string | undefined> {
    const call = { binary: this.#programs.helmBinary, args: ['version', '--short'], stdin: '', home };
    const output = await runConfined({ program: 'helm', ...call }).catch(() => '');
    return /^v?\d+(\.\d+)+/.exec(output.toString())?.[0];
  }

  /** The patches are inline, so kustomize reads no other file. */
  async #kustomize(objects: readonly JsonObject[], patches: readonly object[], home: string): Promise<Buffer> {
    const texts = objects.map((object) => JSON.stringify(object));
    await writeFile(join(home, 'objects.yaml'), escapeForYaml(texts.join('\n---\n')));
    await writeFile(
      join(home, 'kustomization.yaml'),
      escapeForYaml(JSON.stringify({ resources: ['objects.yaml'], patches })),
    );
    const binary = this.#programs.kustomizeBinary ?? 'kustomize';
    return runConfined({ program: 'kustomize', binary, args: ['build', home], stdin: '', home });
  }

  async #runCached(key: unknown, run: RunProgram): Promise<YamlDocument[]> {
    const packed = await this.#results.forceFetch(digestOf(key), { context: run });
    return splitDocuments(await promisify(gunzip)(packed, { chunkSize: CHUNK_BYTES }), 'rendered templates');
  }
}
