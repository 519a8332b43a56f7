// Follows each remedy that a warning offers, with the words of the message itself. The remedies for a migration are
// tried with the migrations.
// @module-tag full
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { describe, test } from 'vitest';
import { chart, fieldsOf, text, version, writeFolder, yaml } from '../../testing/charts.ts';
import { must, ROOT, until } from '../../testing/process.ts';
import { COLOURED, KEPT, patchOfCrds, PLAIN, shareWorld } from '../../testing/shared-world.ts';
import { crdRule, rule } from '../../testing/world.ts';

// With the guard an uninstall loses nothing, so the gate has fewer holds and warnings to test.
const newApp = shareWorld({ guard: false });
const FOR_HELM = rule('', ['*'], ['*']);

async function painted(app, first, options?) {
  await app.deploy(first, options);
  await app.paint();
}

async function existing(app, fields = COLOURED) {
  await app.world.kube.apply(app.crd(fields));
  await app.paint();
}

/** Builds the HelmRelease with a component of this repository, as a user's kustomization would. */
async function addComponent({ world, name, edit }, component) {
  const { apiVersion, kind, metadata, spec } = await world.getRelease(name);
  const annotations = { 'crds.policy': metadata.annotations['crds.policy'] };
  const folder = writeFolder(join(world.folder, `${name}-kustomization`), {
    'release.yaml': yaml({ apiVersion, kind, metadata: { name, annotations }, spec }),
    'kustomization.yaml': yaml({ resources: ['release.yaml'], components: [component] }),
  });
  cpSync(join(ROOT, component), join(folder, component), { recursive: true });
  await edit({ spec: load(await must('kustomize', ['build', folder])).spec });
}

async function uninstall({ world, name }) {
  await world.kube.delete(world.releasePath(name));
  await until('the uninstall', async () => !(await world.getRelease(name)));
}

const annotate = (app, [, key, value]) => app.world.annotate(app.name, { [key]: value });
const verbsIn = (words) => words.split(/, | and /);
const asTenant = ({ name }) => ({ serviceAccountName: name });

/** Keeps its CRD if the value `keep` is set. */
const withKeepValue = (app) =>
  app.chart('1.0.0', {
    templates: [
      `{{ if .Values.keep }}\n${yaml(app.crd(COLOURED, KEPT))}{{ else }}\n${yaml(app.crd(COLOURED))}{{ end }}`,
    ],
  });

// `words` finds the remedy in the message. A remedy that `loses` data must say so, and every other must keep `painted`.
const force = { words: /[^.;]*\b(crds\.force): "([^"]+)"[^.;]*/, follow: annotate, loses: true };
const moveData = {
  words: /move that data elsewhere/,
  follow: (app) => app.editPainted({ spec: { colour: null, size: 'red' } }),
  spec: { size: 'red' },
};
const exclude = {
  words: /name the CRD in (crds\.exclude)[^.;]*/,
  follow: (app, [, key], message) => app.world.annotate(app.name, { [key]: /widget\d+s\.[\w.]+com/.exec(message)[0] }),
};
const otherVersion = (make) => ({
  words: /use another chart version/,
  follow: (app) => app.deploy(app[make]('3.0.0', COLOURED)),
});
const component = { words: /the component (kustomize\/[\w-]+)/, follow: (app, [, path]) => addComponent(app, path) };
const grant = {
  words: /Grant it ([a-z, ]+) on (\w+)\.([\w.]+) in a ClusterRole/,
  follow: ({ world, name, rules }, [, verbs, resource, group]) =>
    world.grant(name, [...rules, rule(group, [resource], verbsIn(verbs))]),
};
const grantList = {
  words: /Grant \S+ the verb (\w+) on (\w+)\.([\w.]+) in a ClusterRole/,
  follow: grant.follow,
};

async function tenant(app, ...rules) {
  app.rules = [FOR_HELM, ...rules];
  await app.world.grant(app.name, app.rules);
}

const WARNINGS = {
  'a bump in crds/ drops a field in use': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await painted(app, app.inCrds('1.0.0', COLOURED));
      await app.release(app.inCrds('2.0.0', PLAIN));
    },
    remedies: { moveData, force, exclude, otherVersion: otherVersion('inCrds') },
  },
  'a templated bump drops a field in use': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await painted(app, app.templated('1.0.0', COLOURED));
      await app.release(app.templated('2.0.0', PLAIN));
    },
    remedies: { moveData, force, otherVersion: otherVersion('templated') },
  },
  'a bump serves no version': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await painted(app, app.inCrds('1.0.0', COLOURED));
      const versions = [version('v1', COLOURED, { served: false })];
      await app.release(app.chart('2.0.0', { crds: [app.crd({}, { versions })] }));
    },
    remedies: { force, exclude },
  },
  'a field in use is kept wide': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await painted(app, app.inCrds('1.0.0', COLOURED));
      await app.deploy(app.inCrds('2.0.0', PLAIN), { policy: 'Skip' });
      await app.world.annotate(app.name, { 'crds.policy': 'CreateReplace' });
    },
    remedies: { moveData, force },
  },
  'narrowing cannot list the objects': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await tenant(app, crdRule('*'));
      await painted(app, app.inCrds('1.0.0', { ...COLOURED, unused: text }), asTenant(app));
      await app.deploy(app.inCrds('2.0.0', COLOURED), { ...asTenant(app), policy: 'Skip' });
      await app.world.annotate(app.name, { 'crds.policy': 'CreateReplace' });
    },
    remedies: { grantList, force },
  },
  'another release uses a version that goes': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      const serving = (number, served) => {
        const versions = [version('v1alpha1', COLOURED, { storage: false, served }), version('v1', COLOURED)];
        return app.chart(number, { crds: [app.crd({}, { versions })] });
      };
      app.user = (number, through) =>
        chart(`${app.name}-user`, number, { templates: [app.world.resource(app.kind, 'theirs', {}, through)] });
      await painted(app, serving('1.0.0', true));
      await app.deploy(app.user('1.0.0', 'v1alpha1'), { policy: null });
      await app.release(serving('2.0.0', false));
    },
    remedies: {
      upgradeUsers: {
        words: /upgrade those releases to a newer API version/,
        follow: (app) => app.deploy(app.user('2.0.0', 'v1'), { policy: null }),
      },
    },
  },
  'a bump cannot be checked': {
    reason: 'CRDNotCompared',
    async arrange(app) {
      await tenant(app, crdRule('*'));
      await painted(app, app.inCrds('1.0.0', { ...COLOURED, unused: text }), asTenant(app));
      await app.release(app.inCrds('2.0.0', COLOURED), asTenant(app));
    },
    remedies: { grantList },
  },
  'CRDs may not be read': {
    reason: 'CRDNotCompared',
    async arrange(app) {
      await Promise.all([existing(app), tenant(app, crdRule('create', 'update', 'patch'))]);
      await app.release(app.inCrds('1.0.0', COLOURED), asTenant(app));
    },
    remedies: { grant },
  },
  'CRDs may not be written': {
    reason: 'CRDApplyFailed',
    async arrange(app) {
      await Promise.all([existing(app), tenant(app, crdRule('get', 'list'))]);
      await app.release(app.inCrds('1.0.0', { ...COLOURED, shape: text }), asTenant(app));
    },
    remedies: { grant },
  },
  'the cluster is behind the chart': {
    reason: 'CRDOutdated',
    async arrange(app) {
      await existing(app);
      await app.release(app.inCrds('1.0.0', { ...COLOURED, shape: text }), { policy: 'Create' });
    },
    remedies: { policy: { words: /set the annotation (\S+): (\w+)/, follow: annotate } },
  },
  'another release owns the CRD': {
    reason: 'CRDOwnedElsewhere',
    async arrange(app) {
      app.owner = (number, fields) => chart(`${app.name}-owner`, number, { templates: [app.crd(fields, KEPT)] });
      await painted(app, app.owner('1.0.0', COLOURED));
      await app.release(app.inCrds('1.0.0', { shape: text }));
    },
    remedies: {
      force,
      upgradeOwner: {
        words: /Upgrade the owner/,
        follow: (app) => app.deploy(app.owner('2.0.0', { ...COLOURED, shape: text })),
      },
    },
  },
  "Helm replaces another's CRD by an older copy": {
    reason: 'CRDChangeRisky',
    async arrange(app) {
      const templates = [app.crd({ ...COLOURED, shape: text }, KEPT)];
      await painted(app, chart(`${app.name}-owner`, '1.0.0', { templates }), { policy: null });
      await app.deploy(app.templated('1.0.0', COLOURED));
    },
    remedies: {
      newerChart: {
        words: /Use a chart version that has those fields/,
        follow: (app) => app.deploy(app.templated('2.0.0', { ...COLOURED, shape: text })),
      },
    },
  },
  'a stricter schema makes an object invalid': {
    reason: 'CRDChangeRisky',
    async arrange(app) {
      await painted(app, app.templated('1.0.0', COLOURED));
      await app.deploy(app.templated('2.0.0', { ...PLAIN, colour: { ...text, minLength: 4 } }));
    },
    remedies: {
      correct: {
        words: /correct them where they come from/,
        follow: (app) => app.editPainted({ spec: { colour: 'crimson' } }),
        spec: { colour: 'crimson' },
      },
    },
  },
  'a post-renderer cannot be run': {
    reason: 'CRDNotCompared',
    async arrange(app) {
      await existing(app);
      const broken = patchOfCrds([{ op: 'remove', path: '/spec/none' }]);
      await app.release(app.templated('1.0.0', COLOURED), { ...broken, annotations: { 'crds.templates': 'true' } });
    },
    remedies: {
      mendPatch: {
        words: /Check the patches/,
        follow: (app) => app.edit({ spec: patchOfCrds([{ op: 'add', path: '/spec/names/shortNames', value: [] }]) }),
      },
    },
  },
  'the deletion of a CRD is stuck': {
    reason: 'CRDApplyFailed',
    async arrange(app) {
      await painted(app, app.inCrds('1.0.0', COLOURED));
      await app.editPainted({ metadata: { finalizers: ['example.com/stay'] } });
      await app.world.kube.delete(app.world.crdPath(app.kind));
    },
    remedies: {
      finalizers: {
        words: /remove a finalizer[^.]*/,
        follow: (app) => app.editPainted({ metadata: { finalizers: null } }),
        loses: true,
      },
    },
  },
  'something keeps changing the CRD': {
    reason: 'CRDApplyFailed',
    async arrange(app) {
      const { world, kind } = app;
      app.restored = () => until('the repair', async () => fieldsOf(await world.live(kind)).includes('size'));
      await painted(app, app.inCrds('1.0.0', COLOURED));
      for (let edits = 0; edits < 6; edits++) {
        await app.restored();
        await world.kube.patch(world.crdPath(kind), { spec: { versions: [version('v1', { colour: text })] } });
      }
    },
    remedies: {
      exclude: { ...exclude, loses: true },
      // The sidecar believes that the fight is over only after ten quiet minutes, so the warning stands until then.
      stop: { words: /Stop that/, follow: (app) => app.restored(), leaves: 1 },
    },
  },
  "helm-controller's own CRD handling is on": {
    reason: 'CRDConfigInvalid',
    async arrange(app) {
      await painted(app, app.inCrds('1.0.0', COLOURED));
      const annotations = { 'crds.exclude': '*' };
      await app.release(app.inCrds('2.0.0', PLAIN), { annotations, upgrade: { crds: 'CreateReplace' } });
    },
    remedies: {
      component,
      setting: {
        words: /Set spec\.(\w+)\.(\w+) to (\w+)/,
        follow: (app, [, action, field, value]) => app.edit({ spec: { [action]: { [field]: value } } }),
      },
    },
  },
  'the policy is misspelt': {
    reason: 'CRDConfigInvalid',
    async arrange(app) {
      await existing(app);
      await app.release(app.inCrds('1.0.0', COLOURED), { policy: 'Replace' });
    },
    remedies: { correct: { words: /(crds\.policy) is .* valid policies are (\w+)/, follow: annotate } },
  },
  'an uninstall would delete objects': {
    reason: 'CRDUnprotected',
    async arrange(app) {
      await painted(app, withKeepValue(app));
      await app.world.reconcile(app.name);
    },
    finish: uninstall,
    remedies: {
      component,
      value: {
        words: /set the chart's own value that keeps CRDs/,
        follow: (app) => app.edit({ spec: { values: { keep: true } } }),
      },
    },
  },
  'a rename would delete objects': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await painted(app, withKeepValue(app));
      await app.edit({ spec: { releaseName: `${app.name}-renamed` } });
    },
    remedies: {
      force,
      inOrder: {
        words:
          /Revert the change; then add the component (\S+), with crds.policy on the release, and let that deploy; then make the change again/,
        async follow(app, [, path]) {
          await app.edit({ spec: { releaseName: null } });
          await addComponent(app, path);
          await app.world.ready(app.name);
          await app.edit({ spec: { releaseName: `${app.name}-renamed` } });
        },
      },
    },
  },
  'the remediation of an install would delete objects': {
    reason: 'CRDChangeRefused',
    async arrange(app) {
      await existing(app);
      await app.release(withKeepValue(app), { install: { remediation: { retries: 1 } } });
    },
    finish: uninstall,
    // An install that succeeds loses nothing yet, and leaves the CRD unprotected.
    remedies: { component, force: { ...force, leaves: 1 } },
  },
};

describe.concurrent.for(Object.keys(WARNINGS))('%s', (title) => {
  const { reason, arrange, finish, remedies } = WARNINGS[title];

  test.for(Object.keys(remedies))('%s', async (remedy, { expect }) => {
    const { words, follow, loses = false, leaves = 0, spec = { colour: 'red' } } = remedies[remedy];
    const app = newApp();
    await arrange(app);
    const message = await app.world.event(app.name, reason, words);
    const match = words.exec(message);
    expect(message.length, message).toBeLessThan(400);
    expect(/\blose\b/.test(match[0]), match[0]).toBe(loses);

    await follow(app, match, message);
    await app.world.ready(app.name);
    await app.warnings(leaves);
    if (loses) return;
    await finish?.(app);
    expect(await app.specAfterWrite()).toEqual(spec);
  });
});
