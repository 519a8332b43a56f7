import { rmSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { chart, writeFolder } from '../../testing/charts.ts';
import { must, scratch } from '../../testing/process.ts';
import { parseValuesFile } from './values.ts';

const read = (text) => parseValuesFile(Buffer.from(text), 'values.yaml');

async function readByHelm(text) {
  const folder = scratch();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFolder(folder, {
    ...chart('c', '1.0.0', { templates: ['json: {{ toJson .Values }}'] }).files,
    'given.yaml': text,
  });
  return JSON.parse(/^json: (.*)/m.exec(await must('helm', ['template', folder, '-f', `${folder}/given.yaml`]))[1]);
}

const scalars =
  `y Y yes No NO nO on Off OFF n true TRUE tRue ~ null Null 0 -0 +7 0755 0o17 089 0x1F -0x1f 0b101 1_000 _1 1e3 1E-2 .5 -.5 1. 1.2.3
  1:30 2001-12-14 2001-12-14T21:59:43Z = << 0x 1e 12e03 +.5e1 0_7 '"yes"' "no"`.split(/\s+/);

describe('values are read as the real helm reads them', () => {
  test.for([
    ['plain scalars', `list:\n${scalars.map((text) => `- ${text}\n`).join('')}`],
    ['keys that are not text', 'y: 1\noff: 2\n010: 3\n1.5: 4\n"no": 5\n'],
    ['duplicate keys', 'a: {x: 1}\na: {z: 2}\n'],
    ['a merge below a key', 'base: &b {p: 1, q: 1}\nm:\n  p: 2\n  <<: *b\n  q: 3\n'],
    ['a merge of a list', 'a: &a {p: 1}\nb: &b {p: 2, q: 2}\nm: {<<: [*a, *b]}\n'],
    ['two merges', 'a: &a {p: 1, r: 1}\nb: &b {p: 2}\nm:\n  <<: *a\n  <<: *b\n'],
    ['a merge above a numeric key', 'a: &a {80: x}\nm:\n  <<: *a\n  80: z\n'],
    ['a quoted <<', 'm:\n  "<<": {a: 1}\n'],
    ['tags', 'a: !!str yes\nb: !custom 1\nc: !!int "3"\nd: !!binary aGk=\ne: !thing {x: 1}\nf: !!float 2\n'],
    ['several documents', '---\na: {x: 1}\n--- # two\n---\na: {z: 2}\n---\n'],
    ['a BOM and CRLF', '\uFEFFa: off\r\nb: |\r\n  one\r\n  two\r\n---\r\nc: 1\r\n'],
    ['a BOM before a separator', '\uFEFF---\na: 1\n'],
    ['an empty file', ''],
    ['only comments', '# nothing\n'],
    ['brackets and quotes that are not indented', 'a:\n  b: [\n    1,\n  ]\n  c: "one\ntwo"\n'],
    ['keys of the prototype', '__proto__: {polluted: true}\nconstructor: 1\n'],
    ['a block at the end without a newline', 'a: |\n  text'],
  ])('%s', async ([, text]) => {
    expect(JSON.parse(JSON.stringify(read(text)))).toEqual(await readByHelm(text));
    expect({}.polluted).toBeUndefined();
  });
});

test('64-bit integers stay exact', () => {
  expect(JSON.stringify(read('a: 9223372036854775807\nb: -9007199254740993'))).toBe(
    '{"a":9223372036854775807,"b":-9007199254740993}',
  );
});

test('aliases are copies', () => {
  const { a, b } = read('a: &a {x: 1}\nb: *a');
  expect(a).toEqual(b);
  expect(a).not.toBe(b);
});

const laughs = Array.from({ length: 12 }, (_, i) => `a${i}: &a${i} [${Array(9).fill(i ? `*a${i - 1}` : 'x')}]`).join(
  '\n',
);

test.for([
  ['broken YAML', 'a: 1\n---\nb: [\nc: hunter2: 1', /^values.yaml: invalid YAML at line 4/],
  ['an unknown alias', 'password: *hunter2', /line 1: unidentified alias$/],
  ['a wrong tag', 'password: !!int hunter2', /line 1/],
  ['an alias blow-up', laughs, /too much YAML, with its aliases expanded/],
  [
    'a blow-up spread over documents',
    Array(200).fill(laughs.split('\n').slice(0, 5).join('\n')).join('\n---\n'),
    /too much YAML/,
  ],
  ['an alias of itself', 'a: &a [*a]', /nest deeper/],
  ['endless nesting', `a: ${'['.repeat(100_000)}`, /line 1: nesting/],
  ['a list at the top', '- hunter2', /expected a map/],
  ['a template', 'a: {{ .Values.hunter2 }}', /template/],
  ['text after a separator', '--- hunter2', /line 1: only a comment/],
  ['UTF-16', Buffer.from('\uFEFFa: hunter2', 'utf16le'), /not UTF-8/],
  ['infinity', 'a: .inf', /no JSON form/],
])('%s is refused by name, and its text is not quoted', ([, text, message]) => {
  expect(() => read(text)).toThrow(message);
  expect(() => read(text)).not.toThrow(/hunter2/);
});
