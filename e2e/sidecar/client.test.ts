import { expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { connect } from '../../src/kube/connection.ts';
import { setUp } from '../../testing/fixture.ts';

test('the preconditions of a deletion reach the API server, and the connection stays usable', async () => {
  const world = await setUp({ sidecar: false });
  await world.configMap('kept', {});
  const client = new KubeClient(connect({ kubeconfig: world.kubeconfig() }));
  const path = `/api/v1/namespaces/${world.namespace}/configmaps/kept`;
  const body = JSON.stringify({ preconditions: { resourceVersion: '1' } });
  await expect(client.request(path, { method: 'DELETE', body })).rejects.toMatchObject({ status: 409 });
  expect(await client.find(path)).toMatchObject({ metadata: { name: 'kept' } });
});
