import { Environment, EvaluationError, type ParseResult } from '@marcbachmann/cel-js';
import type { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { LRUCache } from 'lru-cache';
import { spend, within } from '../budget.ts';
import { LISTS } from './lists.ts';
import { aliasOf, rewrite } from './rewrite.ts';
import { STRINGS } from './strings.ts';
import { TIME } from './time.ts';
import { nanosOf, OPERATORS, type Functions, type Opaque } from './values.ts';

/** Whether the expression is true. An error, such as a missing field, makes it false. Undefined if we cannot tell. */
export type Condition = (variables: Record<string, unknown>) => boolean | undefined;

export interface Library {
  readonly types?: Readonly<Record<string, new (...args: never[]) => Opaque>>;
  readonly functions: Functions;
}

const MAX_LENGTH = 20_000;
/** About what the API server allows one rule. */
const MAX_STEPS = 1_000_000;
const MAX_OVERRUNS = 3;

/** The conversions that the library lacks. */
const CONVERSIONS: Functions = {
  'int(uint): int': ({ value }: UnsignedInt) => value,
  'int(google.protobuf.Timestamp): int': (time: Date) => BigInt(Math.floor(time.getTime() / 1000)),
  'int(google.protobuf.Duration): int': nanosOf,
  'string(google.protobuf.Timestamp): string': (time: Date) => time.toISOString().replace(/\.?0*Z$/, 'Z'),
  'string(google.protobuf.Duration): string': (duration: Duration) => `${Number(nanosOf(duration)) / 1e9}s`,
};

/** CEL with the extensions that Flux and Kubernetes share. */
export class Cel {
  // Rewriting nests an expression more deeply than it was written.
  readonly #environment = new Environment({
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
    limits: { maxDepth: 1000 },
  });
  readonly #ours = new Set<string>();
  // A program takes some 200 times the room of its text.
  readonly #programs = new LRUCache<string, ParseResult>({
    maxSize: 100_000,
    sizeCalculation: (_program, expression) => expression.length + 10,
    ttl: 60_000,
    ttlAutopurge: true,
  });

  constructor(variables: readonly string[], ...libraries: Library[]) {
    const register = (signature: string, handler: Functions[string]): unknown =>
      this.#environment.registerFunction(signature, handler as () => unknown, { async: false });
    for (const name of variables) this.#environment.registerVariable(name, 'dyn');
    for (const [signature, handler] of Object.entries(CONVERSIONS)) register(signature, handler);
    for (const [name, type] of libraries.flatMap(({ types }) => Object.entries(types ?? {}))) {
      this.#environment.registerType(name, type);
      register(`string(${name}): string`, ({ identity }: Opaque) => identity);
    }
    const tables = [OPERATORS, STRINGS, LISTS, TIME, ...libraries.map(({ functions }) => functions)];
    for (const [signature, handler] of tables.flatMap((table) => Object.entries(table))) {
      const [, name = ''] = /(@[\w.]+|\w+)\(/.exec(signature) ?? [];
      this.#ours.add(name.replace('@', ''));
      register(`${signature.replace(`${name}(`, `${aliasOf(name.replace('@', ''))}(`)}: dyn`, handler);
    }
  }

  /** An expression that is invalid, unsupported, or has been too costly a few times, is not evaluated. */
  compile(expression: string, steps = MAX_STEPS): Condition {
    let [isUsable, overruns] = [true, 0];
    return (variables) => {
      const program = isUsable ? (this.#programs.get(expression) ?? this.#parse(expression)) : undefined;
      isUsable = program !== undefined;
      if (!program) return undefined;
      const budget = { left: steps };
      const verdict = within(budget, () => isTrue(program, variables, expression.length));
      if (budget.left === 0) isUsable = ++overruns < MAX_OVERRUNS;
      return verdict;
    };
  }

  #parse(expression: string): ParseResult | undefined {
    if (expression.length > MAX_LENGTH) return undefined;
    spend(200 + expression.length * 20);
    try {
      const program = this.#environment.parse(rewrite(this.#environment.parse(expression).ast, this.#ours));
      dropSource(program.ast);
      if (!program.check().valid) return undefined;
      this.#programs.set(expression, program);
      return program;
    } catch {
      return undefined;
    }
  }
}

// `||` and `exists` carry on after an error, so an expression can raise one at every step. They must be as cheap as a
// step: the library quotes the source in each, and V8 adds a stack trace.
function dropSource(node: unknown): void {
  if (Array.isArray(node)) return node.forEach(dropSource);
  if (typeof node !== 'object' || node === null || !('args' in node)) return;
  Object.defineProperty(node, 'input', { value: '' });
  dropSource(node.args);
}

function isTrue(program: ParseResult, variables: Record<string, unknown>, length: number): boolean | undefined {
  spend(length / 4);
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return program(variables) === true;
  } catch (error) {
    if (error instanceof RangeError) throw error;
    // Types are checked only as an expression runs, and Go may have an overload that we lack.
    return error instanceof EvaluationError && error.code.endsWith('_overload') ? undefined : false;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
