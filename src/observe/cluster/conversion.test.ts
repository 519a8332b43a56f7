import { expect, onTestFinished, test } from 'vitest';
import { crd } from '../../../testing/charts.ts';
import { serve } from '../../../testing/servers.ts';
import { connectRemote } from '../../flux/remote-kubeconfig.ts';
import { KubeClient } from '../../kube/client.ts';
import { kubeconfigText } from '../../../testing/cluster.ts';
import { tryConversion } from './conversion.ts';

const webhook = { clientConfig: { service: { namespace: 'shop', name: 'convert' } } };
const { spec } = crd('Widget', 'example.com', {}, { conversion: { strategy: 'Webhook', webhook } });

/** Tests the conversion against a server that answers with one status for the Service, and another for the objects. */
async function tryWith(serviceStatus, listStatus) {
  const server = await serve((request, response) => {
    const status = request.url.includes('/services/') ? serviceStatus : listStatus;
    const body = status === 200 ? { metadata: {} } : { kind: 'Status', message: `the cause of ${status}` };
    response.writeHead(status, { 'Content-Type': 'application/json' }).end(JSON.stringify(body));
  });
  onTestFinished(server.stop);
  const connection = connectRemote(Buffer.from(kubeconfigText(server.url, undefined, {})), 'kubeconfig', true);
  return tryConversion(new KubeClient(connection), spec, 'v1', []);
}

test.for([
  [200, 200, undefined],
  [403, 200, undefined],
  [404, 200, 'does not exist'],
  [500, 200, 'could not be looked up: the cause of 500'],
  [200, 500, 'does not convert the stored objects'],
])('with %i for the Service and %i for the objects, the fault is: %s', async ([service, list, fault]) => {
  const { failure } = await tryWith(service, list);
  expect(failure?.split('shop/convert ')[1]).toBe(fault);
});

test.for([
  [503, 200],
  [200, 503],
])('%i for the Service and %i for the objects is not blamed on the webhook', ([service, list]) =>
  expect(tryWith(service, list)).rejects.toThrow('the cause of 503'),
);
