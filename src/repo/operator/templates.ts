// Has Helm evaluate the templates of a ResourceSet, in a chart that is made for the purpose.
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { runConfined, type Task } from '../../chart/render/process.ts';
import { parseYamlMap } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import { asArray, asString, digestOf, type JsonObject } from '../../json.ts';
import { MAX_MANIFEST_BYTES } from '../limits.ts';
import { UnknowableError } from '../unknown.ts';
import { goLiteral, missingInputIn, SLUGIFY, toHelmTemplate } from './go-template.ts';
import { once } from '../../concurrency.ts';

const EXPANDING: Task = {
  name: 'expanding a ResourceSet',
  seconds: 30,
  outputBytes: MAX_MANIFEST_BYTES,
  memoryBytes: 256 * 1024 * 1024,
  // Helm's message is not repeated, because it can quote an input. The operator may well accept what Helm refuses.
  refusal: (stderr) => {
    const key = missingInputIn(stderr);
    return key
      ? new InputError(`its template uses the input ${key}, which a set of its inputs lacks`)
      : new UnknowableError('helm cannot evaluate its template');
  },
};

/** Helm would parse and sort the manifests that a chart prints, so the chart prints one, with each result in base64. */
function chartTemplate(templates: readonly string[], inputs: readonly JsonObject[]): string {
  const definitions = templates.map((template, i) => `{{ define "t${i}" }}${toHelmTemplate(template)}{{ end }}`);
  const results = templates.map((_, i) => `- [{{ range $all }}{{ include "t${i}" . | b64enc | quote }}, {{ end }}]`);
  return [SLUGIFY, ...definitions, `{{ $all := ${goLiteral([...inputs])} }}`, 'results:', ...results].join('\n');
}

/** Runs Helm, once for each distinct input. */
export class TemplateEvaluator {
  readonly #helmBinary: string;
  readonly #scratch: string;
  readonly #queue = new PQueue({ concurrency: Math.min(availableParallelism(), 8) });
  readonly #results = new Map<string, Promise<string[][]>>();

  constructor(helmBinary: string, scratch: string) {
    this.#helmBinary = helmBinary;
    this.#scratch = scratch;
  }

  /** Returns, for each template, its text for each set of inputs. */
  evaluate(templates: readonly string[], inputs: readonly JsonObject[]): Promise<string[][]> {
    return once(this.#results, digestOf([templates, inputs]), () =>
      this.#queue.add(() => this.#run(templates, inputs)),
    );
  }

  async #run(templates: readonly string[], inputs: readonly JsonObject[]): Promise<string[][]> {
    const chart = await mkdtemp(join(this.#scratch, 'resource-set-'));
    await mkdir(join(chart, 'templates'));
    await writeFile(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: resource-set\nversion: 1.0.0\n');
    await writeFile(join(chart, 'templates', 'all.yaml'), chartTemplate(templates, inputs));
    const args = ['template', chart];
    const data = await runConfined({
      program: 'helm',
      binary: this.#helmBinary,
      args,
      home: this.#scratch,
      task: EXPANDING,
    });
    const { results } = parseYamlMap({ file: "Helm's output", data, line: 0 });
    return asArray(results).map((texts) =>
      asArray(texts).map((text) => Buffer.from(asString(text), 'base64').toString()),
    );
  }
}
