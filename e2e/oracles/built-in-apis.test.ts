// @module-tag full
import { expect, test } from 'vitest';
import { builtInApis } from '../../src/chart/render/built-in-apis.ts';
import { setUp } from '../../testing/fixture.ts';

test('the built-in kinds are those that the API server serves', async () => {
  const { kube } = await setUp({ sidecar: false });
  const { gitVersion } = await kube.get('/version');
  const groups = (await kube.get('/apis')).groups.filter(({ name }) => /^[a-z]+$|\.k8s\.io$/.test(name));
  const apiVersions = ['v1', ...groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => groupVersion))];
  const served = [];
  for (const apiVersion of apiVersions) {
    const { resources } = await kube.get(apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`);
    served.push(...resources.filter(({ name }) => !name.includes('/')).map(({ kind }) => `${apiVersion}/${kind}`));
  }
  const known = builtInApis(gitVersion).map(({ apiVersion, kind }) => `${apiVersion}/${kind}`);
  expect(known.sort()).toEqual(served.sort());
});
