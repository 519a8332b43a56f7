import { expect, test } from 'vitest';
import { missingApisIn, missingApisOf } from './missing-apis.ts';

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
  [`server-side apply failed for object shop/a example.com/v1, Kind=Widget: ${undeclared('.spec.a')}`, []],
])('a release waits for nothing else after %s', ([error, missing]) => {
  const conditions = [{ type: 'Released', reason: 'UpgradeFailed', message: HEAD + error }];
  expect(missingApisOf({ metadata: {}, status: { conditions } }).map(({ kind, field }) => kind + field)).toEqual(
    missing,
  );
});

const NOT_FOUND = 'the server could not find the requested resource';
test.for([
  [`Widget/shop/a dry-run failed: ${undeclared('.spec.a')}\n`, [' Widget.spec.a']],
  [
    `Widget/a dry-run failed (InternalError): errors:\n  ${undeclared('.a')}\n  ${undeclared('.b')}`,
    [' Widget.a', ' Widget.b'],
  ],
  [`Widget/shop/a not found: ${NOT_FOUND}`, [' Widget']],
  [`Widget/a namespace not specified: ${NOT_FOUND} (patch widgets.example.com a)`, [' Widget']],
  ['Widget/shop/a not found: namespaces "shop" not found', []],
  ['Widget/shop/a dry-run failed: .spec.size: expected numeric (int or float), got string', []],
  [`${HEAD}server-side apply failed for object shop/a example.com/v1, Kind=Widget: ${undeclared('.a')}`, [' Widget.a']],
  [`${HEAD}${untyped(undeclared('.spec.a'))} && ${INVALID}`, ['example.com/v1 Widget.spec.a']],
  [HEAD + untyped(`errors:\n  .size: expected string\n  ${undeclared('.a')}`), ['example.com/v1 Widget.a']],
])('what is missing in %s', ([message, missing]) => {
  expect(missingApisIn(message).map(({ apiVersion, kind, field }) => `${apiVersion} ${kind}${field}`)).toEqual(missing);
});
