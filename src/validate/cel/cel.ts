// Evaluates CEL expressions as Kubernetes and Flux do, on top of the cel-js package and within a budget of steps.
import { Environment, EvaluationError, type ParseResult } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { spend, withBudget } from '../budget.ts';
import { CONVERSIONS } from './conversions.ts';
import { LISTS } from './lists.ts';
import { aliasOf, rewrite } from './rewrite.ts';
import { STRINGS } from './strings.ts';
import { TIME } from './time.ts';
import { OPERATORS, type Functions, type Opaque } from './values.ts';

/**
 * Tells whether an expression is true for these variables. An error, such as a missing field, makes it false. The
 * answer is undefined if the expression cannot be evaluated here.
 */
export type Condition = (variables: Record<string, unknown>) => boolean | undefined;

/** Further types and functions that expressions may use. */
export interface Library {
  readonly types?: Readonly<Record<string, new (...args: never[]) => Opaque>>;
  readonly functions: Functions;
}

const MAX_EXPRESSION_LENGTH = 20_000;
/** The API server allows one rule about this much work. */
const MAX_STEPS = 1_000_000;
/** An expression that has run out of budget this many times is no longer evaluated. */
const MAX_OVERRUNS = 3;

/** CEL with the extensions that Flux and Kubernetes share. */
export class Cel {
  // The limit on depth is high, because `rewrite` nests an expression more deeply than it was written.
  readonly #environment = new Environment({
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
    limits: { maxDepth: 1000 },
  });
  readonly #ownFunctionNames = new Set<string>();
  // A parsed program takes about 200 times as much memory as its text.
  readonly #programs = new LRUCache<string, ParseResult>({
    maxSize: 100_000,
    sizeCalculation: (_program, expression) => expression.length + 10,
    ttl: 60_000,
    ttlAutopurge: true,
  });

  constructor(variables: readonly string[], ...libraries: Library[]) {
    const register = (signature: string, handler: Functions[string]): void => {
      const [, declaredName = ''] = /(@[\w.]+|\w+)\(/.exec(signature) ?? [];
      const name = declaredName.replace('@', '');
      this.#ownFunctionNames.add(name);
      const aliased = `${signature.replace(`${declaredName}(`, `${aliasOf(name)}(`)}: dyn`;
      this.#environment.registerFunction(aliased, handler as () => unknown, { async: false });
    };
    for (const name of variables) this.#environment.registerVariable(name, 'dyn');
    for (const [name, type] of libraries.flatMap(({ types }) => Object.entries(types ?? {}))) {
      this.#environment.registerType(name, type);
      register(`string(${name})`, ({ identity }: Opaque) => identity);
    }
    const tables = [OPERATORS, CONVERSIONS, STRINGS, LISTS, TIME, ...libraries.map(({ functions }) => functions)];
    for (const [signature, handler] of tables.flatMap((table) => Object.entries(table))) register(signature, handler);
  }

  /** The condition answers undefined if the expression is invalid or unsupported, or has often been too costly. */
  compile(expression: string, steps = MAX_STEPS): Condition {
    let isUsable = true;
    let overruns = 0;
    return (variables) => {
      const program = isUsable ? (this.#programs.get(expression) ?? this.#parse(expression)) : undefined;
      isUsable = program !== undefined;
      if (!program) return undefined;
      const budget = { left: steps };
      const verdict = withBudget(budget, () => isTrue(program, variables, expression.length));
      if (budget.left === 0) isUsable = ++overruns < MAX_OVERRUNS;
      return verdict;
    };
  }

  #parse(expression: string): ParseResult | undefined {
    if (expression.length > MAX_EXPRESSION_LENGTH) return undefined;
    spend(200 + expression.length * 20);
    try {
      const program = this.#environment.parse(rewrite(this.#environment.parse(expression).ast, this.#ownFunctionNames));
      dropSource(program.ast);
      if (!program.check().valid) return undefined;
      this.#programs.set(expression, program);
      return program;
    } catch {
      return undefined;
    }
  }
}

// `||` and `exists` carry on after an error, so an expression can raise one at every step. An error must therefore be
// as cheap as a step. `dropSource` keeps cel-js from quoting the source in it, and `isTrue` turns off V8's stack trace.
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
    // Types are checked only as an expression runs, and Go may have an overload that is missing here.
    return error instanceof EvaluationError && error.code.endsWith('_overload') ? undefined : false;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
