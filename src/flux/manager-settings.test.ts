import { expect, test } from 'vitest';
import { settingsFromPod } from './manager-settings.ts';

const env = [
  { name: 'RUNTIME_NAMESPACE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } },
  { name: 'SHARD', valueFrom: { fieldRef: { fieldPath: "metadata.labels['shard']" } } },
  { name: 'HIDDEN', valueFrom: { secretKeyRef: { name: 'x', key: 'y' } } },
];
const read = (...args) =>
  settingsFromPod({
    metadata: { namespace: 'flux-system', labels: { shard: 'one' } },
    spec: { containers: [{ name: 'manager', args, env }] },
  });

test.for([
  [[], { defaultServiceAccount: '', noCrossNamespaceRefs: false, watchNamespace: undefined, lease: undefined }],
  [['--default-service-account=a', '--default-service-account', 'b'], { defaultServiceAccount: 'b' }],
  [['--no-cross-namespace-refs'], { noCrossNamespaceRefs: true }],
  [['--no-cross-namespace-refs=True', '--no-cross-namespace-refs=0'], { noCrossNamespaceRefs: false }],
  [['--watch-all-namespaces=false'], { watchNamespace: 'flux-system' }],
  [['--feature-gates=A=true, ExternalArtifact=true', '--feature-gates=B=true'], { externalArtifacts: true }],
  [
    ['--events-addr=http://nc.$(RUNTIME_NAMESPACE).svc/$$(SHARD)'],
    { eventsAddr: 'http://nc.flux-system.svc/$(SHARD)' },
  ],
  [['--feature-gates=UseHelm3Defaults=true'], { clientSideApply: 'by-default' }],
  [['--enable-leader-election'], { lease: 'helm-controller-leader-election' }],
  [
    ['--enable-leader-election', '--watch-label-selector=shard=$(SHARD)'],
    { watchLabelSelector: 'shard=one', lease: expect.stringMatching(/^helm-controller-leader-election-[\da-f]{8}$/) },
  ],
])('%j', ([args, expected]) => {
  expect(read(...args)).toMatchObject(expected);
});

test.for([
  ['--default-service-account=$(HIDDEN)', /variable/],
  ['$(HIDDEN)', /may hide a flag/],
  ['exec helm-controller --default-service-account=a', /may hide a flag/],
  ['--no-cross-namespace-refs=maybe', /neither true nor false/],
  ['--watch-label-selector=a b', /label selector/],
])('%s is not guessed at', ([arg, message]) => {
  expect(() => read(arg)).toThrow(message);
});

test.for([
  ['ghcr.io/fluxcd/helm-controller:v1.0.1', 'always', true],
  ['registry.example.com:5000/helm-controller:1.4.5-r1@sha256:ab', 'always', false],
  ['ghcr.io/fluxcd/helm-controller:v1.5.0', undefined, false],
  ['ghcr.io/fluxcd/helm-controller:v1.10.0', undefined, false],
  ['ghcr.io/fluxcd/helm-controller@sha256:ab', undefined, false],
  ['helm-controller:0.0.1', undefined, false],
])('the image %s', ([image, clientSideApply, inlineValuesWin]) => {
  const pod = { metadata: {}, spec: { containers: [{ name: 'manager', image }] } };
  expect(settingsFromPod(pod)).toMatchObject({ clientSideApply, inlineValuesWin });
});

test.for([
  ['v1.4.5', '', true],
  ['v1.5.3', 'UseHelm3Defaults=true', false],
  ['v1.5.4', '', true],
  ['v1.6.2', '', false],
  ['v1.6.2', 'UseHelm3Defaults=true', true],
])('whether hooks skip the post-renderers in %s with the gates "%s"', ([tag, gates, expected]) => {
  const manager = { name: 'manager', image: `helm-controller:${tag}`, args: [`--feature-gates=${gates}`] };
  const settings = settingsFromPod({ metadata: {}, spec: { containers: [manager] } });
  expect(settings.hooksSkipPostRenderers ?? false).toBe(expected);
});

test.for([
  [':v1.6.4', false],
  [':v1.6.5', true],
  [':1.6.10-r1@sha256:ab', true],
  [':v1.7.0', true],
  [':v1.5.9', false],
  ['@sha256:ab', false],
])('whether Create keeps a CRD in helm-controller%s', ([tag, expected]) => {
  const containers = [{ name: 'manager', image: `helm-controller${tag}` }];
  expect(settingsFromPod({ metadata: {}, spec: { containers } }).createKeepsCrds).toBe(expected);
});
