import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import PQueue from 'p-queue';
import { CutShortError, runConfined, type Task } from '../../chart/render/process.ts';
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { once } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { asObject, asString, type JsonObject } from '../../json.ts';
import { withoutCredentials } from '../../urls.ts';
import { MAX_BUILD_BYTES, MAX_READING_SECONDS } from '../limits.ts';
import { canShareRun, fitsInto, withBases } from './batches.ts';
import { asYaml, stagedName } from './copies.ts';
import type { StagedFolder } from './staging.ts';

// Runs `kustomize build` on the staged copy of a folder, and traces each object and error back to the checkout's file.

const ORIGIN_ANNOTATION = 'config.kubernetes.io/origin';
/** Matches the path of a staged file or folder in kustomize's messages. `stagedName` in copies.ts makes these names. */
const STAGED_PATH = /[^\s'"]*?\b([fk][\da-f]{32})(?:\.yaml|\/kustomization\.yaml)?(?![\w/])/g;

/** One object of kustomize's output. */
export interface BuiltObject {
  /** The object's YAML, in which post-build variables have yet to be substituted. */
  readonly text: string;
  readonly body: JsonObject;
  /** The path in the checkout of the file that defines the object. */
  readonly file: string;
}

/** Parses an object, and takes off the origin annotation that kustomize was asked to add. */
export function parseBuiltObject(text: string, file: string): { body: JsonObject; origin: string } {
  const body = parseYamlMap({ file, data: Buffer.from(text), line: 0 });
  const metadata = asObject(body.metadata);
  const { [ORIGIN_ANNOTATION]: origin, ...annotations } = asObject(metadata.annotations);
  return { body: { ...body, metadata: { ...metadata, annotations } }, origin: asString(origin) };
}

/** Runs `kustomize build`, with `home` as its empty home. `describe` words a failure, given kustomize's own message. */
export function buildFolder(
  binary: string,
  args: readonly string[],
  home: string,
  describe: (stderr: string) => string,
): Promise<Buffer> {
  const task: Task = {
    name: 'building a folder',
    seconds: 60,
    outputBytes: MAX_BUILD_BYTES,
    memoryBytes: 2048 * 1024 * 1024,
    refusal: (stderr) => new InputError(describe(stderr)),
  };
  return runConfined({ program: 'kustomize', binary, args: ['build', ...args], home, task });
}

/** `folder` is the staged name of the folder that has the object's file or generator. */
type TracedObject = BuiltObject & { readonly folder: string };

/** What is written to disk of a folder. */
type FolderContent = Pick<StagedFolder, 'origin' | 'fields' | 'files' | 'bases'>;

/**
 * For one strategic-merge patch, kustomize spends nine tenths of its time on loading the schemas of built-in kinds.
 * The schemas only decide how lists merge in a Deployment and the like, which has no bearing on CRDs.
 */
const withoutSchema = ({ origin, fields, files, bases }: FolderContent): FolderContent => ({
  origin,
  fields: { ...fields, openapi: { path: 'schema.json' } },
  files: new Map(files).set('schema.json', { origin, data: Buffer.from('{"definitions":{}}') }),
  bases,
});

/** Builds staged folders, once for each distinct input. */
export class KustomizeBuilder {
  readonly #binary: string;
  readonly #scratch: string;
  readonly #queue = new PQueue({ concurrency: Math.min(availableParallelism(), 8) });
  readonly #results = new Map<string, Promise<BuiltObject[]>>();
  /** The batches that take further folders until this turn of the event loop ends, each with its future objects. */
  readonly #openBatches = new Map<StagedFolder[], Promise<TracedObject[] | undefined>>();
  /** Maps each staged name that has been written to disk to its path in the checkout. */
  readonly #origins = new Map<string, string>();
  readonly #deadline = Date.now() + MAX_READING_SECONDS * 1000;

  /** `scratch` must be an empty folder. */
  constructor(binary: string, scratch: string) {
    this.#binary = binary;
    this.#scratch = scratch;
  }

  checkDeadline(): void {
    if (Date.now() > this.#deadline) throw new CutShortError(`reading took longer than ${MAX_READING_SECONDS} s`);
  }

  build(staged: StagedFolder): Promise<BuiltObject[]> {
    return once(this.#results, staged.name, async () => {
      const objects = canShareRun(staged) ? await this.#buildInBatch(staged) : undefined;
      return objects ?? this.#queue.add(() => this.#buildAlone(staged));
    });
  }

  async #buildInBatch(staged: StagedFolder): Promise<BuiltObject[] | undefined> {
    const batch = this.#openBatches.keys().find((folders) => fitsInto(folders, staged)) ?? [];
    batch.push(staged);
    const objects = await once(this.#openBatches, batch, () => this.#runBatch(batch));
    const names = new Set(withBases(staged).map(({ name }) => name));
    return objects?.filter(({ folder }) => names.has(folder));
  }

  /** Returns undefined if the batch has only one folder, fails, or has an object of unknown origin. */
  async #runBatch(bases: StagedFolder[]): Promise<TracedObject[] | undefined> {
    await setImmediate();
    this.#openBatches.delete(bases);
    if (bases.length === 1) return undefined;
    const fields = { resources: bases.map(({ name }) => `../${name}`), buildMetadata: ['originAnnotations'] };
    const parent = withoutSchema({ origin: 'several folders', fields, files: new Map(), bases });
    const objects = await this.#queue.add(() => this.#run(parent)).catch(() => undefined);
    const names = new Set(bases.flatMap(withBases).map(({ name }) => name));
    return objects?.every(({ folder }) => names.has(folder)) ? objects : undefined;
  }

  /** Tries the faster build first. That build fails if a patch relies on a list that only the schema merges. */
  async #buildAlone(staged: StagedFolder): Promise<BuiltObject[]> {
    if (staged.needsSchema) return this.#run(staged);
    return this.#run(withoutSchema(staged)).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      return this.#run(staged);
    });
  }

  async #run(content: FolderContent): Promise<TracedObject[]> {
    this.checkDeadline();
    const describe = (stderr: string): string => `kustomize build failed: ${this.#failureMessage(stderr)}`;
    const output = await buildFolder(this.#binary, [this.#write(content)], this.#scratch, describe);
    return splitDocuments(output, content.origin)
      .filter(({ data }) => data.length > 0)
      .map(({ data }) => {
        const text = data.toString();
        const { body, origin } = parseBuiltObject(text, content.origin);
        const names = origin.match(/\b[fk][\da-f]{32}/g) ?? [];
        const file = this.#origins.get(names.at(-1) ?? '') ?? content.origin;
        return { text, body, file, folder: names.findLast((name) => name.startsWith('k')) ?? '' };
      });
  }

  /** Writes a folder and its bases, and returns the folder's path. */
  #write({ origin, fields, files, bases }: FolderContent): string {
    const kustomization = asYaml(fields);
    const name = stagedName('k', origin, kustomization);
    const path = join(this.#scratch, name);
    if (this.#origins.has(name)) return path;
    this.#origins.set(name, origin);
    mkdirSync(path);
    writeFileSync(join(path, 'kustomization.yaml'), kustomization);
    for (const [file, copy] of files) {
      this.#origins.set(file.replace('.yaml', ''), copy.origin);
      writeFileSync(join(path, file), copy.data);
    }
    for (const base of bases) this.#write(base);
    return path;
  }

  /** Finds the innermost cause in kustomize's error, and puts the checkout's paths in place of the staged ones. */
  #failureMessage(stderr: string): string {
    // kustomize prints a plugin's whole configuration in front of the cause.
    const [line = ''] = /(?<=^Error: ).*/m.exec(stderr.replace(/ with config: `\n[^]*\n`/, '')) ?? [];
    const parts = line
      .slice(0, 20_000)
      .split(/(?=accumulation err=|accumulating resources from|recursed accumulation)/);
    // kustomize tries each resource as a file and then as a folder, and reports both failures.
    const cause = (parts.at(-1) ?? '').replace(/': (must build at directory|evalsymlink failure|new root).*/, '');
    // The message is cut off where kustomize begins to quote an object or a value, which may be a Secret's.
    // The name of a patch's target and a path in an object are no values, and so lose their quotes first.
    const unquoted = cause
      .replace(/(?<=merge patch |missing path: )"([^"\s]*)"/g, '$1')
      .replace(/ *(\{|`|map\[|\[patch|\[?"(?![\w./-]*\b[fk][\da-f]{32})|literal source).*/, ' ...');
    return withoutCredentials(
      unquoted.slice(0, 1000).replace(STAGED_PATH, (whole, name: string) => this.#origins.get(name) ?? whole),
    );
  }
}
