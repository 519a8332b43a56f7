import { expect, test } from 'vitest';
import { deployedKindsOf } from './deployed-objects.ts';

const WIDGET = { apiVersion: 'example.com/v1', kind: 'Widget' };

test.for([
  ['plain YAML', 'apiVersion: example.com/v1\nkind: Widget\n', [WIDGET]],
  ['quotes and CRLF', 'apiVersion: "example.com/v1"\r\nkind: Widget # a comment\r\n', [WIDGET]],
  ['JSON', JSON.stringify(WIDGET), [WIDGET]],
  ['a list', `apiVersion: v1\nkind: List\nitems:\n- ${JSON.stringify(WIDGET)}\n`, [WIDGET]],
  [
    'a manifest inside a value',
    'data:\n  a: |\n    apiVersion: example.com/v1\n    kind: Widget\napiVersion: v1\nkind: Secret\n',
    [{ apiVersion: 'v1', kind: 'Secret' }],
  ],
  ['empty documents', '---\n# Source: a.yaml\n---\n', []],
])("the kinds in Helm's manifest with %s", ([, manifest, kinds]) => {
  expect(deployedKindsOf({ metadata: {} }, manifest)).toEqual(kinds);
});
