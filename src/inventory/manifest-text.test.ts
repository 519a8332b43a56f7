import { expect, test } from 'vitest';
import { hasLeftVersion } from './manifest-text.ts';

const manifest = (apiVersion, kind = 'Widget') => `apiVersion: ${apiVersion}\nkind: ${kind}\n`;
const OLD = manifest('example.com/v1beta1');
const NEW = manifest('example.com/v1');

test.for([
  ['only the new version', [NEW], true],
  ['only the old version', [OLD], false],
  ['both', [NEW, OLD], false],
  ['both, with CRLF and quotes', [`${NEW}---\r\nkind: "Widget"\r\napiVersion: 'example.com/v1beta1'\r\n`], false],
  ['the old version as JSON', [NEW, '{"apiVersion":"example.com/v1beta1","kind":"Widget"}'], false],
  ['the old version for another kind', [`${NEW}---\n${manifest('example.com/v1beta1', 'WidgetSet')}`], true],
  ['the old version of another group', [NEW, manifest('shop.example.com/v1beta1')], true],
  ['a version that starts like the old one', [manifest('example.com/v1beta10')], true],
  ['no object of the kind', [manifest('v1', 'ConfigMap')], false],
])('whether a repo with %s has left v1beta1', async ([, texts, expected]) => {
  expect(await hasLeftVersion(texts, { group: 'example.com', names: { kind: 'Widget' } }, 'v1beta1')).toBe(expected);
});
