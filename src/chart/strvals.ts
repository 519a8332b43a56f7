import { InputError } from '../errors.ts';
import { integer, isObject, own, setOwn, type Json, type JsonObject } from '../json.ts';

// Parses the syntax of `helm --set` (helm: pkg/strvals/parser.go). No message quotes the text, which may come from a
// Secret.

const MAX_INDEX = 65536;
const MAX_KEY_DEPTH = 30;
const MAX_STEPS = 200;

/** A key of a map, or an index into a list. */
type PathStep = string | number;

class Scanner {
  readonly #text: string;
  #position = 0;

  constructor(text: string) {
    this.#text = text;
  }

  get done(): boolean {
    return this.#position >= this.#text.length;
  }

  /** Consumes `char` if it comes next. */
  take(char: string): boolean {
    const found = this.#text[this.#position] === char;
    if (found) this.#position++;
    return found;
  }

  /** Consumes text up to and including the first unescaped character of `stops`. At the end, `stop` is undefined. */
  until(stops: string): [text: string, stop: string | undefined] {
    let text = '';
    while (!this.done) {
      const char = this.#text.charAt(this.#position++);
      if (stops.includes(char)) return [text, char];
      text += char === '\\' ? this.#text.charAt(this.#position++) : char;
    }
    return [text, undefined];
  }
}

function readPath(scanner: Scanner): PathStep[] {
  const path: PathStep[] = [];
  for (let depth = 0; depth <= MAX_KEY_DEPTH; depth++) {
    const [key, afterKey] = scanner.until('=[,.');
    path.push(key);
    let stop = afterKey;
    while (stop === '[') {
      const [index, closed] = scanner.until(']');
      const [extra, next] = scanner.until('[.=');
      const isIndex = closed !== undefined && extra === '' && /^\+?\d+$/.test(index);
      if (!isIndex || Number(index) > MAX_INDEX || path.length > MAX_STEPS) {
        throw new InputError(`a list index must be a number from 0 to ${MAX_INDEX} in brackets`);
      }
      path.push(Number(index));
      stop = next;
    }
    if (stop === '=') return path;
    if (stop !== '.') throw new InputError('a key has no value; a comma in a value must be written \\,');
  }
  throw new InputError(`a key nests deeper than ${MAX_KEY_DEPTH} levels`);
}

function typedValue(text: string): Json {
  const word = text.toLowerCase();
  if (word === 'true' || word === 'false') return word === 'true';
  if (word === 'null') return null;
  if (/^(0|[1-9]\d{0,18}|[-+]\d{1,19})$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text))
    return integer(BigInt(text));
  return text;
}

function readValue(scanner: Scanner, convert: (text: string) => Json): Json {
  if (!scanner.take('{')) return convert(scanner.until(',')[0]);
  const items: Json[] = [];
  for (;;) {
    const [item, stop] = scanner.until(',}');
    if (stop === undefined) throw new InputError('a list that starts with { must end with }');
    items.push(convert(item));
    if (stop === '}') break;
  }
  scanner.take(',');
  return items;
}

/** Writes in place as Go does: a list that grows is a new list, and any other write shows through shared references. */
function write(node: Json | undefined, [step, ...rest]: readonly PathStep[], value: Json): Json {
  if (step === undefined) return value;
  if (typeof step === 'string') {
    if (node !== undefined && !isObject(node)) throw new InputError('the path leads through a value that is not a map');
    const map = node ?? {};
    if (step !== '') setOwn(map, step, write(own(map, step), rest, value));
    return map;
  }
  if (node !== undefined && !Array.isArray(node))
    throw new InputError('the path leads through a value that is not a list');
  const items = node ?? [];
  const list = step < items.length ? items : [...items, ...Array<Json>(step + 1 - items.length).fill(null)];
  const item = list[step] ?? undefined;
  list[step] = write(typeof rest[0] === 'string' && !isObject(item) ? undefined : item, rest, value);
  return list;
}

/** Applies `a.b=1,c[0]=x` to `values` in place. With `strings`, `true` and `1` stay text, as under `--set-string`. */
export function setValues(values: JsonObject, expression: string, as: 'typed' | 'strings'): void {
  const scanner = new Scanner(expression);
  let slots = 0;
  while (!scanner.done) {
    const path = readPath(scanner);
    for (const step of path) slots += typeof step === 'number' ? step : 0;
    if (slots > 16 * MAX_INDEX) throw new InputError('the list indexes are too large in sum');
    write(values, path, readValue(scanner, as === 'typed' ? typedValue : String));
  }
}
