// Literals for the tables that test decisions without a cluster. A case shows only what differs from these.
import { judge } from '../src/plan/judge.ts';
import { plan } from '../src/plan/plan.ts';
import { crd } from './charts.ts';

export const NAME = 'widgets.example.com';
export const RELEASE = { namespace: 'shop', name: 'app', helmName: 'app', helmNamespace: 'shop' };
export const KEPT = { 'helm.sh/resource-policy': 'keep' };
export const origin = (name = 'app') => ({
  'helm.toolkit.fluxcd.io/name': name,
  'helm.toolkit.fluxcd.io/namespace': 'shop',
});

/** The metadata of a CRD that we wrote from crds/. */
export const stamped = (digest = 'old', chart = 'app@1.0.0') => ({
  labels: origin(),
  annotations: { ...KEPT, 'flux-crds/chart': chart, 'flux-crds/digest': digest },
});

/** The metadata of a CRD that Helm wrote from templates/. */
export const helms = (name = 'app', annotations = {}) => ({
  labels: { ...origin(name), 'app.kubernetes.io/managed-by': 'Helm' },
  annotations: { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': 'shop', ...annotations },
});

export const intent = (more = {}) => ({
  kind: 'upgrade',
  newVersion: true,
  policy: 'CreateReplace',
  release: RELEASE,
  chart: { name: 'app', version: '2.0.0' },
  lossAccepted: false,
  migrates: false,
  templatesLeftToHelm: false,
  servesTemplates: true,
  fluxAppliesCrds: false,
  asOwner: false,
  ...more,
});
export const REPAIR = { kind: 'repair', newVersion: false };
export const BACK = { kind: 'going-back', newVersion: false };

const GROWS = {
  same: false,
  needed: true,
  older: false,
  mayLoseData: false,
  leavesNoneServed: false,
  changes: [],
  storedVersionsRemoved: [],
};

/** A CRD of ours to which the chart adds a field, with the dry run passed. `metadata: null` means that it is missing. */
export function crdFacts({ metadata = stamped(), differs = {}, live = {}, ...more } = {}) {
  const difference = { ...GROWS, ...differs };
  const name = more.name ?? NAME;
  return {
    name,
    templated: false,
    copy: { digest: 'new' },
    dryRun: { changesSpec: !difference.same },
    live: metadata
      ? {
          metadata: { name, uid: 'u', resourceVersion: '7', ...metadata },
          diffToChart: difference,
          ...live,
        }
      : undefined,
    ...more,
  };
}

/** Adds the content and the objects that the rules ask for, in the form that they ask. `wide` overrides the content's fields. */
export function answered({ wide = {}, stored, ...given }, why) {
  const facts = crdFacts(given);
  for (;;) {
    const { need, shape, own } = judge(intent(why), facts);
    if (need === 'objects' && stored) facts.objects = { ...stored, own };
    else if (need !== 'content' || wide === null) return facts;
    else
      facts.content = { shape, same: facts.live?.diffToChart.same, retiring: [], spec: '{}', expectation: {}, ...wide };
  }
}

export const inUse = (exemption?, more = {}) => ({
  differs: { mayLoseData: true },
  stored: {
    exist: false,
    losses: [{ path: 'v1.spec.color', cause: 'removed', exemption, count: 1, objects: ['a'], writers: [], ...more }],
  },
});

export const planFor = (crds, why = {}, more = {}) =>
  plan(intent(why), {
    crds: crds.map((given) => answered(given, why)),
    leftOut: [],
    owned: [],
    rendered: false,
    renderFailures: [],
    ...more,
  });

export const specOf = (fields?, more?) => crd('Widget', 'example.com', fields, more).spec;
export const liveOf = (
  spec,
  metadata = {},
  storedVersions = spec.versions.filter((v) => v.storage).map((v) => v.name),
) => ({
  metadata: { name: NAME, ...metadata },
  spec,
  status: { storedVersions },
});

export const RETYPED = {
  differs: { mayLoseData: true, retypes: true },
  stored: { losses: [{ path: 'v1.spec.size', cause: 'retyped' }] },
};
