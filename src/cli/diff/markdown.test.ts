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
      const prose = comment.replace(/^```\w+\n[^`]*\n```$|`[^`\n]+`|<code>[^<>*_`@[\n]*<\/code>/gm, '');
      expect(prose).not.toMatch(/THEIRS|[`@]/);
      expect(comment.split('<details>').length).toBe(comment.split('</details>').length);
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 30) },
  );
});

test('a release with more CRDs than fit keeps its section, and counts the rest', () => {
  const comment = diffMarkdown(viewOf('a'.repeat(80), 1, 300, 30)).join('\n');
  expect(comment).toMatch(/\*\*refused\*\*[^]*And \d+ more CRDs/);
  expect(comment).not.toContain('No room');
});

test('a small report is whole, and a large one says what it leaves out', () => {
  expect(diffMarkdown(viewOf('a', 2, 2, 3)).join('\n')).not.toMatch(/more \(-o json|No room/);
  expect(diffMarkdown(viewOf('a', 1, 1, 5000)).join('\n')).toContain('and 4975 more (-o json has all)');
  expect(diffMarkdown(viewOf('a', 2000, 1, 1)).at(-1)).toMatch(/No room is left for \d+ more sections/);
});

test.for([
  ['flux-system/crds', 'Kustomization flux-system/crds', 'kustomize.toolkit.fluxcd.io/prune: disabled'],
  ['ResourceSet shop/crds', 'ResourceSet shop/crds', 'fluxcd.controlplane.io/prune: disabled'],
])('the headline names the protection against pruning by %s', ([kustomization, title, protection]) => {
  const pruning = { kustomization, compared: true, crds: [], objects: [], checked: {}, deleted: ['a'], notes: ['b'] };
  const view = diffView({
    releases: [],
    kustomizations: [pruning],
    unchanged: 0,
    notRendered: [],
    notRead: [],
    notFollowed: [],
  });
  expect(diffMarkdown(view)).toContainEqual(expect.stringMatching(`^- \`${title}\` deletes .*\`${protection}\``));
});

test('the verdict says where objects were not checked', () => {
  const notRead = ['Kustomization flux-system/apps', 'ResourceSet shop/previews'];
  const view = diffView({ releases: [], kustomizations: [], unchanged: 0, notRendered: [], notRead, notFollowed: [] });
  expect(diffMarkdown(view).filter(Boolean)).toEqual([
    expect.stringContaining('1 Kustomization not searched for objects, 1 ResourceSet not searched for objects'),
    'There may be more, which were not checked.',
    ...notRead.map((label) => `- Not read, so its objects were not checked: \`${label}\``),
  ]);
});
