import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { freePort } from './ports.ts';
import { listen } from './process.ts';

/** A conversion or admission webhook with the API server's own certificate. It listens once `start` is called. */
export async function webhook(world, answer) {
  const key = readFileSync(join(dirname(world.kube.kubeconfig), 'apiserver.key'));
  const server = createServer({ key, cert: world.kube.ca }, async (req, res) => {
    // The API server drops a request whose client has gone.
    const { apiVersion, kind, request } = await json(req).catch(() => ({}));
    if (!request) return;
    const response = { uid: request.uid, ...(await answer(request)) };
    res.writeHead(200, { 'Content-Type': 'application/json' }).end(JSON.stringify({ apiVersion, kind, response }));
  });
  const port = await freePort();
  return world.own({
    clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle: world.kube.ca.toString('base64') },
    start: () => listen(server, '127.0.0.1', port),
    stop: () => void server.close().closeAllConnections(),
  });
}

/** `convert(spec, version, name)` gives the spec in that version. If it throws, the whole request fails. */
export async function conversionWebhook(world, convert) {
  const hook = await webhook(world, ({ objects, desiredAPIVersion: apiVersion }) => {
    const converted = objects.map(async (object) => ({
      ...object,
      apiVersion,
      spec: await convert(object.spec, apiVersion.split('/')[1], object.metadata?.name),
    }));
    return Promise.all(converted).then(
      (convertedObjects) => ({ result: { status: 'Success' }, convertedObjects }),
      ({ message }) => ({ result: { status: 'Failure', message } }),
    );
  });
  const settings = { conversionReviewVersions: ['v1'], clientConfig: hook.clientConfig };
  return { ...hook, conversion: { strategy: 'Webhook', webhook: settings } };
}

/** Has `admits(request)` decide on each update of the world's Widgets, or on each of another operation. */
export async function admissionWebhook(world, admits, operation = 'UPDATE') {
  let asked = false;
  const hook = await webhook(world, async (request) => {
    asked = true;
    return { allowed: request.dryRun || (await admits(request)), status: { message: 'the secret value is wrong' } };
  });
  await hook.start();
  const rules = [{ apiGroups: [world.group], apiVersions: ['*'], operations: [operation], resources: ['widgets'] }];
  const settings = { rules, clientConfig: hook.clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] };
  await world.kube.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: world.namespace },
    webhooks: [{ name: 'guard.example.com', timeoutSeconds: 30, ...settings }],
  });
  return { wasAsked: () => asked };
}
