import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import PQueue from 'p-queue';
import { CutShortError, runConfined, type Task } from '../../chart/render/process.ts';
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import { asObject, asString, type JsonObject } from '../../json.ts';
import { withoutCredentials } from '../../urls.ts';
import { MAX_BUILD_BYTES, MAX_READING_SECONDS } from '../limits.ts';
import { withoutSchema, type StagedFolder } from './staging.ts';
import { once } from '../../concurrency.ts';
import { withBases, batchesOf, parentOf } from './batches.ts';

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
type TracedObject = BuiltObject & { readonly folder?: string };

/** Builds staged folders, once for each distinct input. */
export class KustomizeBuilder {
  readonly #binary: string;
  readonly #scratch: string;
  readonly #queue = new PQueue({ concurrency: Math.min(availableParallelism(), 8) });
  readonly #results = new Map<string, Promise<BuiltObject[]>>();
  /** The folders that have been asked for in this turn of the event loop, and the objects of those that share a run. */
  #turn?: { folders: StagedFolder[]; runs: Promise<Map<StagedFolder, Promise<TracedObject[] | undefined>>> };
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
      this.#turn ??= { folders: [], runs: setImmediate().then(() => this.#startBatches()) };
      this.#turn.folders.push(staged);
      const ofBatch = await (await this.#turn.runs).get(staged);
      if (!ofBatch) return this.#queue.add(() => this.#runWithFallback(staged));
      const names = new Set(withBases(staged).map(({ name }) => name));
      return ofBatch.filter(({ folder = '' }) => names.has(folder));
    });
  }

  /** A batch that fails, or has an object of unknown origin, yields nothing, and its folders are then built one by one. */
  #startBatches(): Map<StagedFolder, Promise<TracedObject[] | undefined>> {
    const batches = batchesOf(this.#turn?.folders ?? []).filter((batch) => batch.length > 1);
    this.#turn = undefined;
    return new Map(
      batches.flatMap((batch) => {
        const names = new Set(batch.flatMap(withBases).map(({ name }) => name));
        const run = this.#queue
          .add(() => this.#run(withoutSchema(parentOf(batch))))
          .then(
            (objects) => (objects.every(({ folder = '' }) => names.has(folder)) ? objects : undefined),
            () => undefined,
          );
        return batch.map((staged) => [staged, run] as const);
      }),
    );
  }

  /** Tries the faster build first. That build fails if a patch relies on a list that only the schema merges. */
  async #runWithFallback(staged: StagedFolder): Promise<BuiltObject[]> {
    if (staged.needsSchema) return this.#run(staged);
    return this.#run(withoutSchema(staged)).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      return this.#run(staged);
    });
  }

  async #run(staged: StagedFolder): Promise<TracedObject[]> {
    this.checkDeadline();
    this.#write(staged);
    const describe = (stderr: string): string => `kustomize build failed: ${this.#failureMessage(stderr)}`;
    const output = await buildFolder(this.#binary, [join(this.#scratch, staged.name)], this.#scratch, describe);
    return splitDocuments(output, staged.origin)
      .filter(({ data }) => data.length > 0)
      .map(({ data }) => {
        const text = data.toString();
        const { body, origin } = parseBuiltObject(text, staged.origin);
        const [name = ''] = origin.match(/\b[fk][\da-f]{32}/g)?.slice(-1) ?? [];
        const folder = origin.match(/\bk[\da-f]{32}/g)?.at(-1);
        return { text, body, file: this.#origins.get(name) ?? staged.origin, folder };
      });
  }

  #write({ name, origin, files, bases }: StagedFolder): void {
    if (this.#origins.has(name)) return;
    this.#origins.set(name, origin);
    mkdirSync(join(this.#scratch, name));
    for (const [file, copy] of files) {
      this.#origins.set(file.replace('.yaml', ''), copy.origin);
      writeFileSync(join(this.#scratch, name, file), copy.data);
    }
    for (const base of bases) this.#write(base);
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
