import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { runConfined, type Task } from '../chart/process.ts';
import { withoutCredentials } from '../chart/pull.ts';
import { parseYamlMap, splitDocuments } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { MAX_BUILD_BYTES, MAX_READING_SECONDS } from './limits.ts';
import { mapOf, textOf } from './objects.ts';
import { withoutSchema, type Staged } from './staging.ts';

const ORIGIN = 'config.kubernetes.io/origin';
const STAGED_NAME = /[^\s'"]*?\b([fk][\da-f]{32})(?:\.yaml|\/kustomization\.yaml)?(?![\w/])/g;

/** One object of kustomize's output. */
export interface Built {
  /** Variables are substituted in this. */
  readonly text: string;
  readonly body: JsonObject;
  /** Its path in the checkout. */
  readonly file: string;
}

/** Reads an object without the annotation that we asked kustomize for. */
export function readBuilt(text: string, file: string): { body: JsonObject; origin: string } {
  const body = parseYamlMap({ file, data: Buffer.from(text), line: 0 });
  const metadata = mapOf(body.metadata);
  const { [ORIGIN]: origin, ...annotations } = mapOf(metadata.annotations);
  return { body: { ...body, metadata: { ...metadata, annotations } }, origin: textOf(origin) };
}

/** Runs kustomize, once for each distinct input. */
export class Builder {
  readonly #binary: string;
  readonly #scratch: string;
  readonly #queue = new PQueue({ concurrency: Math.min(availableParallelism(), 8) });
  readonly #results = new Map<string, Promise<Built[]>>();
  /** The checkout's path for each staged name that has been written. */
  readonly #origins = new Map<string, string>();
  readonly #deadline = Date.now() + MAX_READING_SECONDS * 1000;
  readonly #task: Task = {
    name: 'reading a checkout',
    seconds: 60,
    outputBytes: MAX_BUILD_BYTES,
    memoryBytes: 2048 * 1024 * 1024,
    refusal: (stderr) => new InputError(`kustomize build failed: ${this.#causeIn(stderr)}`),
  };

  /** `scratch` is an empty folder. */
  constructor(binary: string, scratch: string) {
    this.#binary = binary;
    this.#scratch = scratch;
  }

  checkTime(): void {
    if (Date.now() > this.#deadline) throw new InputError(`reading took longer than ${MAX_READING_SECONDS} s`);
  }

  build(staged: Staged): Promise<Built[]> {
    const result = this.#results.get(staged.name) ?? this.#queue.add(() => this.#quickly(staged));
    this.#results.set(staged.name, result);
    return result;
  }

  /** A later patch may rely on a list that only the schema merges, and then fails without it. */
  async #quickly(staged: Staged): Promise<Built[]> {
    if (staged.needsSchema) return this.#run(staged);
    return this.#run(withoutSchema(staged)).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      return this.#run(staged);
    });
  }

  async #run(staged: Staged): Promise<Built[]> {
    this.checkTime();
    this.#write(staged);
    const output = await runConfined({
      program: 'kustomize',
      binary: this.#binary,
      args: ['build', join(this.#scratch, staged.name)],
      stdin: '',
      home: this.#scratch,
      task: this.#task,
    });
    return splitDocuments(output, staged.origin)
      .filter(({ data }) => data.length > 0)
      .map(({ data }) => {
        const text = data.toString();
        const { body, origin } = readBuilt(text, staged.origin);
        const [name = ''] = origin.match(/\b[fk][\da-f]{32}/g)?.slice(-1) ?? [];
        return { text, body, file: this.#origins.get(name) ?? staged.origin };
      });
  }

  #write({ name, origin, files, bases }: Staged): void {
    if (this.#origins.has(name)) return;
    this.#origins.set(name, origin);
    mkdirSync(join(this.#scratch, name));
    for (const [file, copy] of files) {
      this.#origins.set(file.replace('.yaml', ''), copy.origin);
      writeFileSync(join(this.#scratch, name, file), copy.data);
    }
    for (const base of bases) this.#write(base);
  }

  /** The innermost cause, with the checkout's paths, and cut off where kustomize begins to quote an object or a value. */
  #causeIn(stderr: string): string {
    const [line = ''] = /(?<=^Error: ).*/m.exec(stderr) ?? [];
    const parts = line
      .slice(0, 20_000)
      .split(/(?=accumulation err=|accumulating resources from|recursed accumulation)/);
    // kustomize tries each resource as a file and then as a folder, and reports both failures.
    const cause = (parts.at(-1) ?? '').replace(/': (must build at directory|evalsymlink failure|new root).*/, '');
    const unquoted = cause.replace(/ *(\{|`|map\[|\[patch|\[?"(?![\w./-]*\b[fk][\da-f]{32})|literal source).*/, ' ...');
    return withoutCredentials(
      unquoted.slice(0, 1000).replace(STAGED_NAME, (whole, name: string) => this.#origins.get(name) ?? whole),
    );
  }
}
