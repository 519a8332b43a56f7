import { rmSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { scratch } from '../../../testing/process.ts';
import { core, flux } from '../../../testing/repos.ts';
import { ObjectIndex, repoObject } from '../objects.ts';
import { placeholderFor, UnknowableError } from '../unknown.ts';
import { expandResourceSet } from './resource-set.ts';
import { TemplateEvaluator } from './templates.ts';

const folder = scratch();
afterAll(() => rmSync(folder, { recursive: true }));
const evaluator = new TemplateEvaluator('helm', folder);

async function expand(spec, others = []) {
  const index = new ObjectIndex();
  for (const other of others) index.add(repoObject(other, 'other.yaml', []));
  const objects = await expandResourceSet(
    repoObject(flux('ResourceSet', 'my-apps', spec), 'a.yaml', []),
    index,
    evaluator,
  );
  return Object.fromEntries(objects.map(({ name, body }) => [name, body.data]));
}
const note = (name, data = {}) => core('ConfigMap', name, { data });
const annotated = (object, key, value) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { [`fluxcd.controlplane.io/${key}`]: value } },
});
const provider = (name, spec, labels = {}) => {
  const object = flux('ResourceSetInputProvider', name, { type: 'Static', ...spec });
  return { ...object, metadata: { ...object.metadata, labels } };
};

test('templates are evaluated as Go evaluates them', async () => {
  const inputs = [{ app: { name: 'Shop & Co' }, n: 2_000_000, on: false, list: ['a', 'b'], none: null, text: '"}}\n' }];
  const data = {
    number: '<< inputs.n >>',
    quoted: '<< inputs.n | quote >>',
    compared: '<< eq inputs.n 2000000 >>',
    branch: '<< if inputs.on >>on-branch<< else >>off-branch<< end >>',
    slug: '<< inputs.app.name | slugify >>',
    optional: '<< get inputs "absent" | default "fallback" >>',
    nested: '<< inputs.list | toYaml | nindent 4 >>',
    braces: 'x{{ $labels.pod }}{<< inputs.n >>}',
    strings: 'x<< print "inputs >> y" >><</* inputs.absent >> */>>',
    trimmed: 'a <<- "b" ->> c',
    text: '<< inputs.text | toJson >>',
    provider: '<< inputs.provider.name >>',
  };
  expect((await expand({ inputs, resources: [note('a', data)] })).a).toEqual({
    number: 2_000_000,
    quoted: '2000000',
    compared: true,
    branch: 'off-branch',
    slug: 'shop-and-co',
    optional: 'fallback',
    nested: ['a', 'b'],
    braces: 'x{{ $labels.pod }}{2000000}',
    strings: 'xinputs >> y',
    trimmed: 'abc',
    text: '"}}\n',
    provider: 'my-apps',
  });
});

const BY_NAME = [note('<< inputs.name >>')];
const TWO = [{ name: 'a' }, { name: 'b' }];

test.for([
  ['no inputs', { resources: [note('a')] }, [], ['a']],
  ['each input', { inputs: TWO, resources: BY_NAME }, [], ['a', 'b']],
  ['steps', { inputs: TWO, steps: [{ resources: BY_NAME }, { resources: [note('c')] }] }, [], ['a', 'b', 'c']],
  [
    'resourcesTemplate, with CRLF and empty documents',
    {
      inputs: [{ names: ['a', 'b'] }],
      resourcesTemplate:
        '<<- range inputs.names >>\r\n---\r\n---\r\nkind: ConfigMap\r\nmetadata:\r\n  name: << . >>\r\n<<- end >>',
    },
    [],
    ['a', 'b'],
  ],
  [
    'an object that is switched off',
    { inputs: TWO, resources: [annotated(BY_NAME[0], 'reconcile', '<< if eq inputs.name "a" >>disabled<< end >>')] },
    [],
    ['b'],
  ],
  [
    'providers by name and by label',
    { inputsFrom: [{ name: 'p' }, { selector: { matchLabels: { team: 'x' } } }], resources: BY_NAME },
    [
      provider('p', { defaultValues: { name: 'a' } }),
      provider('q', { defaultValues: { name: 'b' } }, { team: 'x' }),
      provider('r', { defaultValues: { name: 'c' } }),
    ],
    ['a', 'b'],
  ],
  [
    'permutations',
    {
      inputStrategy: { name: 'Permute' },
      inputs: TWO,
      inputsFrom: [{ name: 'the-zone' }],
      resources: [note('<< inputs.my_apps.name >>-<< inputs.the_zone.name >>')],
    },
    [provider('the-zone', { defaultValues: { name: 'eu' } })],
    ['a-eu', 'b-eu'],
  ],
])('%s', async ([, spec, others, names]) => {
  expect(Object.keys(await expand(spec, others))).toEqual(names);
});

test('of two objects with one name the first is kept', async () => {
  expect(await expand({ inputs: TWO, resources: [note('x', { from: '<< inputs.name >>' })] })).toEqual({
    x: { from: 'a' },
  });
});

test('a copy has the data of its original, and is missing where that is', async () => {
  const resources = [
    annotated(note('a'), 'copyFrom', 'shop/original'),
    annotated(note('b'), 'copyFrom', 'shop/absent'),
  ];
  expect(await expand({ resources }, [note('original', { key: 'value' })])).toEqual({ a: { key: 'value' } });
});

test.for([
  [{ inputs: TWO, resources: [note('<< inputs.nmae >>')] }, 'uses the input nmae', false],
  [{ inputs: TWO, resources: [note('<< inputs.name')] }, 'no >> closes', false],
  [{ inputs: TWO, resources: [note('<< inputs.name | noSuchFunction >>')] }, 'cannot evaluate', true],
  [{ inputs: [{ name: 'é' }], resources: [note('<< slugify inputs.name >>')] }, 'cannot evaluate', true],
  [{ inputsFrom: [{ name: 'absent' }], resources: BY_NAME }, 'flux-system/absent is not in the checkout', true],
  [{ inputsFrom: [{ name: 'prs' }], resources: BY_NAME }, 'has the type GitHubPullRequest', true],
  [
    { inputs: [{ env: placeholderFor('ENV') }], resourcesTemplate: '<< if eq inputs.env "a" >><< end >>' },
    '${ENV}',
    true,
  ],
])('%j is not expanded', async ([spec, message, isUnknowable]) => {
  const error = await expand(spec, [provider('prs', { type: 'GitHubPullRequest' })]).catch((caught) => caught);
  expect(error.message).toContain(message);
  expect(error instanceof UnknowableError).toBe(isUnknowable);
});
