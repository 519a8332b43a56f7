import { afterAll, afterEach, beforeAll } from 'vitest';
import { chart, NOTE, text, yaml } from './charts.ts';
import { expectAgreement, sharedKube, tearDown } from './fixture.ts';
import { pathOf } from './kube.ts';
import { createWorld } from './world.ts';

export const PLAIN = { size: text };
export const COLOURED = { size: text, colour: text };
export const KEPT = { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } };

export const patchOfCrds = (operations) => ({
  postRenderers: [
    { kustomize: { patches: [{ target: { kind: 'CustomResourceDefinition' }, patch: yaml(operations) }] } },
  ],
});

/**
 * One world with Flux for all the tests of a file, which may then run side by side. The function that it returns gives
 * a test a release and a kind of its own, with an object of that kind that is named `painted`.
 */
export function shareWorld(options = {}) {
  let world;
  let count = 0;
  let publishing = Promise.resolve();
  beforeAll(async () => void (world = await createWorld(sharedKube(), { flux: true, ...options })));
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    const releases = await world.kube.list(world.releasePath(''));
    const unready = releases.flatMap(({ metadata, status }) =>
      (status.conditions ?? [])
        .filter(({ type, status: value }) => type === 'Ready' && value !== 'True')
        .map(({ message }) => `${metadata.name}: ${message}`),
    );
    console.error(unready.join('\n'), world.sidecar.output.stdout.slice(-8000), world.flux.logs());
  });
  afterAll(async () => {
    await tearDown(world);
    expectAgreement(world);
  });

  return (suffix = '') => {
    const name = `app${++count}${suffix}`;
    const kind = `Widget${count}`;
    const painted = world.resource(kind, 'painted');
    const crd = (fields, more?) => world.crd(kind, fields, more);
    const app = {
      world,
      name,
      kind,
      crd,
      chart: (number, contents) => chart(name, number, contents),
      inCrds: (number, fields, ...templates) => chart(name, number, { crds: [crd(fields)], templates }),
      templated: (number, fields, more = KEPT) => chart(name, number, { templates: [crd(fields, more)] }),
      /** A ConfigMap whose name no other release has. */
      note: (metadata?) => ({ ...NOTE, metadata: { name, ...metadata } }),

      /** Releases the chart under its own name. The repository has one index, so charts are published in turn. */
      async release(next, options?) {
        await (publishing = publishing.then(() => world.publish(next)));
        return world.release(next.name, next, options);
      },
      async deploy(next, options?) {
        await app.release(next, options);
        await world.ready(next.name, next.version);
      },
      edit: (patch) => world.kube.patch(world.releasePath(name), patch),
      paint: () => world.store(kind, 'painted', { colour: 'red' }),
      editPainted: (patch) => world.kube.patch(pathOf(painted), patch),

      /** The spec of `painted` after a write, which erases what the schema only hides. */
      specAfterWrite: async () => (await app.editPainted({ metadata: { labels: { at: `${Date.now()}` } } })).spec,
      events: (reason?) => world.events(name, reason),

      /** Waits until the release has this many warnings that still apply. */
      warnings: (expected) =>
        world.untilRelease(`${expected} standing warnings on ${name}`, async () => {
          const { annotations } = (await world.getRelease(name)).metadata;
          return (JSON.parse(annotations['flux-crds/state'] ?? '{}').said ?? []).length === expected;
        }),
    };
    return app;
  };
}
