import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { digestOf, escapeForYaml, sha256, type JsonObject } from '../json.ts';
import { CRD_KIND, type Shipped } from './collect.ts';
import { runHelm } from './helm-process.ts';
import type { Chart } from './load.ts';
import { lookupFinder } from './lookups.ts';
import type { ManifestReader } from './manifests.ts';
import { stage, type Staging } from './stage.ts';
import { splitDocuments } from './yaml.ts';

export interface Capabilities {
  readonly kubeVersion: string;
  readonly apiVersions: readonly string[];
}

export interface RenderInput extends Staging {
  readonly releaseName: string;
  readonly namespace: string;
  readonly values: JsonObject;
  readonly isUpgrade: boolean;
  /** Helm's built-in ones, if absent. */
  readonly capabilities?: Capabilities;
}

const CONCURRENCY = 2;
const SEPARATOR = Buffer.from('---\n');

function helmArguments(chart: string, { releaseName, namespace, isUpgrade, capabilities }: RenderInput): string[] {
  return [
    'template',
    `--namespace=${namespace}`,
    '--values=-',
    // A values schema can refer to URLs, which Helm would fetch.
    '--skip-schema-validation',
    ...(isUpgrade ? ['--is-upgrade'] : []),
    ...(capabilities ? [`--kube-version=${capabilities.kubeVersion}`] : []),
    ...(capabilities?.apiVersions.map((api) => `--api-versions=${api}`) ?? []),
    '--',
    releaseName,
    chart,
  ];
}

/** Finds the CRDs that templates/ renders, with the real Helm and once for each distinct input that succeeds. */
export class Renderer {
  readonly #binary: string;
  readonly #reader: ManifestReader;
  readonly #queue = new PQueue({ concurrency: CONCURRENCY });
  readonly #results = new LRUCache<string, Buffer, RenderInput>({
    maxSize: 8 * 1024 * 1024,
    sizeCalculation: (result) => 1024 + result.length,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context }) => this.#queue.add(() => this.#run(context)),
  });

  constructor(binary: string, reader: ManifestReader) {
    this.#binary = binary;
    this.#reader = reader;
  }

  async render(chart: Chart, input: RenderInput): Promise<Shipped[]> {
    const result = await this.#results.forceFetch(digestOf({ ...input, origin: sha256(input.origin) }), {
      context: input,
    });
    const looksUp = lookupFinder(chart);
    const shipped: Shipped[] = [];
    const read = this.#reader.forChart();
    for (const { data } of splitDocuments(await promisify(gunzip)(result), 'rendered templates')) {
      const source = /^# Source: (.+)$/m.exec(data.toString('utf8', 0, 1024))?.[1] ?? 'rendered templates';
      const file = source.replaceAll('/charts/', '/');
      for (const manifest of await read({ file, data, line: 0 })) {
        if (manifest.kind !== CRD_KIND) continue;
        shipped.push({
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
    return shipped;
  }

  /** Returns the compressed documents that may be CRDs. The rest, Secrets included, is dropped at once. */
  async #run(input: RenderInput): Promise<Buffer> {
    const home = await mkdtemp(join(tmpdir(), 'flux-crds-'));
    try {
      const output = await runHelm({
        binary: this.#binary,
        args: helmArguments(await stage(input, home), input),
        stdin: escapeForYaml(JSON.stringify(input.values)),
        home,
      });
      const documents = splitDocuments(output, 'rendered templates').filter(({ data }) => data.includes(CRD_KIND));
      return await promisify(gzip)(Buffer.concat(documents.flatMap(({ data }) => [data, SEPARATOR])));
    } finally {
      await rm(home, { recursive: true, force: true });
    }
  }
}
