import { expect, test } from 'vitest';
import { missingApisIn } from './missing-apis.ts';

const HEAD = 'Helm upgrade failed for release shop/app with chart app@2.0.0: ';
const unmapped = (kind, apiVersion = 'example.com/v1') =>
  `resource mapping not found for name: "a" namespace: "" from "": no matches for kind "${kind}" in version "${apiVersion}"\nensure CRDs are installed first`;
const untyped = (faults) =>
  `server-side apply failed for object shop/a example.com/v1, Kind=Widget: failed to create typed patch object (shop/a; example.com/v1, Kind=Widget): ${faults}`;
const undeclared = (field) => `${field}: field not declared in schema`;
const INVALID = 'server-side apply failed for object shop/b /v1, Kind=Service: Service "b" is invalid';

test.for([
  [unmapped('Widget'), ['Widget']],
  [`[${unmapped('Widget')}, ${unmapped('Gadget')}]`, ['Widget', 'Gadget']],
  [unmapped('PodSecurityPolicy', 'policy/v1beta1'), []],
  [untyped(undeclared('.spec.colour')), ['Widget.spec.colour']],
  [
    untyped(`errors:\n  ${undeclared('.spec.a')}\n  ${undeclared('.spec.b[0].c')}`),
    ['Widget.spec.a', 'Widget.spec.b[].c'],
  ],
  [untyped(undeclared('.spec.ports[name="a]b",port=80].host')), ['Widget.spec.ports[].host']],
  [`${untyped(undeclared('.spec.a'))} && ${untyped(undeclared('.spec.b'))}`, ['Widget.spec.a', 'Widget.spec.b']],
  [`${untyped(undeclared('.spec.a'))}\n${untyped(undeclared('.spec.b'))}`, ['Widget.spec.a', 'Widget.spec.b']],
  [untyped(`errors:\n  ${undeclared('.spec.a')}\n  .spec.size: expected numeric (int or float), got string`), []],
  [`${untyped(undeclared('.spec.a'))} && ${INVALID}`, []],
  [`${INVALID}\n${untyped(undeclared('.spec.a'))}`, []],
  ['context deadline exceeded', []],
])('%s', ([error, missing]) => {
  expect(missingApisIn(HEAD + error).map(({ kind, field }) => kind + field)).toEqual(missing);
});
