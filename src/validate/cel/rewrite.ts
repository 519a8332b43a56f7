// The cel-js package differs from Go's CEL: its patterns are JavaScript's, `has` takes no index, `==` wants equal
// types, and nothing bounds a loop. cel-js lets none of that be replaced, so this file rewrites the text of an
// expression to call our own functions in those places. See `OPERATORS` in values.ts for `_equal`, `_pay` and the like.
import type { ASTNode } from '@marcbachmann/cel-js';

/** Returns the name under which one of our own functions is registered, so that it cannot clash with one of cel-js. */
export const aliasOf = (name: string): string => `_${name.replace('.', '_')}`;

const bind = (name: string, value: string, body: string): string => `cel.bind(${name}, ${value}, ${body})`;
/** Wraps a value in a call that charges its size, times `weight`, to the budget. */
const paid = (value: string, weight = 1): string => `_pay(${value}, ${Math.ceil(weight)})`;
/** Writes a loop whose rounds are all charged in advance, each by the length of the loop's text. */
const loop = (range: string, macro: string, args: string[]): string =>
  `${paid(range, args.join().length / 8)}.${macro}(${args.join(', ')})`;

const LOOP_MACROS = new Set(['all', 'exists', 'exists_one', 'map', 'filter']);
/** The argument of a getter such as `getHours` is a time zone, which is costly to look up. */
const TIME_ZONE_WEIGHT = 500;

/** Rewrites a macro with two variables: the key or index, and the value. Returns undefined for any other name. */
function rewriteTwoVariableMacro(
  name: string,
  range: string,
  [key = '', value = '', ...bodies]: string[],
): string | undefined {
  const each = (macro: string, last = bodies.at(-1) ?? ''): string =>
    loop(`_entries(${range})`, macro, [
      '_entry',
      ...[...bodies.slice(0, -1), last].map((body) => bind(key, '_entry[0]', bind(value, '_entry[1]', body))),
    ]);
  if (name === 'all' || name === 'exists' || name === 'exists_one') return each(name);
  if (name === 'existsOne') return each('exists_one');
  if (name === 'transformList') return each('map');
  if (name === 'transformMap') return `_fromEntries(${each('map', `[${key}, ${bodies.at(-1) ?? ''}]`)})`;
  if (name === 'transformMapEntry')
    return `_fromEntries(${each('map', `_entries(${bodies.at(-1) ?? ''})`)}._flatten())`;
  return undefined;
}

/** Returns undefined if `name` is not a macro. */
function rewriteMacro(name: string, target: string, args: string[]): string | undefined {
  const [variable = '', body = ''] = args;
  if (name === 'optMap' || name === 'optFlatMap') {
    const mapped = bind(variable, '_given.value()', name === 'optMap' ? `optional.of(${body})` : body);
    return bind('_given', target, `_given.hasValue() ? dyn(${mapped}) : dyn(optional.none())`);
  }
  if (name === 'sortBy') return `_sortEntries(${loop(target, 'map', [variable, `[${body}, ${variable}]`])})`;
  const withTwoVariables = args.length > 2 ? rewriteTwoVariableMacro(name, target, args) : undefined;
  if (withTwoVariables) return withTwoVariables;
  return LOOP_MACROS.has(name) ? loop(target, name, args) : undefined;
}

/** Prints a parsed expression as the text that cel-js should evaluate in its place. */
export function rewrite(root: ASTNode, ownFunctionNames: ReadonlySet<string>): string {
  const operand = (node: ASTNode): string => (node.op === 'value' ? print(node) : paid(print(node)));
  const call = (name: string, args: ASTNode[]): string =>
    `${ownFunctionNames.has(name) ? aliasOf(name) : name}(${args.map(operand).join(', ')})`;

  function method(name: string, target: ASTNode, args: ASTNode[]): string {
    const qualified = target.op === 'id' ? `${target.args}.${name}` : '';
    if (ownFunctionNames.has(qualified)) return call(qualified, args);
    if (ownFunctionNames.has(name)) return `${operand(target)}.${call(name, args)}`;
    const receiver = print(target);
    const texts = args.map(print);
    if (/^(cel|optional)\./.test(qualified)) return `${qualified}(${texts.join(', ')})`;
    const weight = name.startsWith('get') ? TIME_ZONE_WEIGHT : 1;
    return (
      rewriteMacro(name, receiver, texts) ??
      `${paid(receiver)}.${name}(${texts.map((text) => paid(text, weight)).join(', ')})`
    );
  }

  function print(node: ASTNode): string {
    switch (node.op) {
      case 'value':
        return `(${node.input.slice(node.start, node.end)})`;
      case 'id':
        return node.args;
      case '.':
      case '.?':
        return `${print(node.args[0])}${node.op}${node.args[1]}`;
      case '[]':
      case '[?]':
        return `${print(node.args[0])}${node.op.slice(0, -1)}${print(node.args[1])}]`;
      case 'list':
        return `[${node.args.map(print).join(', ')}]`;
      case 'map':
        return `_fromEntries([${node.args.map((entry) => `[${entry.map(print).join(', ')}]`).join(', ')}])`;
      case 'call': {
        const [name, [first]] = node.args;
        if (name === 'has' && first?.op === '.') return `_has(${print(first.args[0])}, '${first.args[1]}')`;
        return call(...node.args);
      }
      case 'rcall':
        return method(...node.args);
      case '!_':
      case '-_':
        return `(${node.op.slice(0, 1)}${print(node.args)})`;
      case '?:':
        return `(${print(node.args[0])} ? ${print(node.args[1])} : ${print(node.args[2])})`;
      case '&&':
      case '||':
        return `(${node.args.map(print).join(` ${node.op} `)})`;
      case '==':
        return `_equal(${node.args.map(print).join(', ')})`;
      case '!=':
        return `(!_equal(${node.args.map(print).join(', ')}))`;
      case 'in':
        return `_in(${node.args.map(print).join(', ')})`;
      case '+':
        return call('plus', node.args);
      default:
        return `(${node.args.map(operand).join(` ${node.op} `)})`;
    }
  }
  return print(root);
}
