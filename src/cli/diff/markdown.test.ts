import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffMarkdown } from './markdown.ts';
import { diffView } from '../../diff/result.ts';

function viewOf(text, releases, crds, lines) {
  const many = (count, make) => Array.from({ length: count }, (_, i) => make(`${text}${i}`));
  const list = many(lines, (line) => line);
  const crd = (name) => ({
    name,
    action: 'refused',
    reason: text,
    added: list,
    removed: list,
    retired: [],
    stricter: list,
    atRisk: [],
    defaults: list.map((path) => ({ path, from: text, to: [text] })),
  });
  const chart = { name: text, version: text };
  const objects = many(lines, (object) => ({ object, kind: text, file: text, release: text, message: text }));
  const common = {
    from: chart,
    result: 'refused',
    compared: false,
    crds: many(crds, crd),
    objects,
    checked: {},
    deleted: list,
    notes: list,
  };
  return diffView({
    releases: many(releases, (release) => ({ release, ...common, to: { name: text, version: release } })),
    kustomizations: [],
    unchanged: 0,
    notChecked: [],
    notRendered: many(lines, (message) => ({ release: text, message })),
    notRead: many(lines, () => text),
    notFollowed: many(lines, (message) => ({ subject: text, message, error: true })),
  });
}

const PIECES = [
  '```',
  '`',
  '\n',
  '\r',
  '~~~',
  '</details>',
  '</code>',
  '<!--',
  '<img src=x>',
  '@team',
  '[a](b)',
  '\\',
  '\u202e',
  '😀'.repeat(150),
];
const hostile = fc
  .array(fc.constantFrom(...PIECES), { maxLength: 8 })
  .map((pieces) => `THEIRS${pieces.join('THEIRS')}`);
const count = (...choices) => fc.constantFrom(...choices);

test('a comment is within the limit, closes what it opens, and has their text only in code', () => {
  fc.assert(
    fc.property(hostile, count(1, 3, 120), count(0, 1, 12), count(0, 1, 30), (...shape) => {
      const comment = diffMarkdown(viewOf(...shape)).join('\n');
      expect(Buffer.byteLength(comment)).toBeLessThan(65_000);
      expect(comment).toMatch(/^### Refused: /);
      const prose = comment.replace(/^```\w+\n[^`]*\n```$/gm, '');
      expect(prose).not.toMatch(/THEIRS|[`@]/);
      expect(comment.split('<details>').length).toBe(comment.split('</details>').length);
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 30) },
  );
});

test('a small report is whole, and a large one keeps each section and says what it leaves out', () => {
  expect(diffMarkdown(viewOf('a', 1, 2, 2)).join('\n')).not.toContain('more (-o json');
  const large = diffMarkdown(viewOf('a'.repeat(80), 30, 30, 30)).join('\n');
  expect(large).toMatch(/Not compared[^]*<summary>CRD changes[^]*and \d+ more \(-o json has all\)\n```\n\n<\/details>/);
});
