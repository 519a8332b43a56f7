// Compares the gate's answer with those of `plan` and `diff`.

const SERVER = 'whether the API server accepts the CRDs';
const OBJECTS = 'objects that are not in the checkout';
const LIVE_CRDS = 'whether the live CRDs are those of OLD';
const VERSIONS = 'which API versions the cluster still stores or uses';
const MIGRATION = 'whether the migration can rewrite every object';
const INSTALLED = 'whether the release is installed';
const WEBHOOK = 'whether the conversion webhook works';

/** The causes of a hold that no checkout shows, each with what `diff` must say that it does not know. */
const ONLY_IN_A_CLUSTER = [
  [
    /the API server (rejects it|does not serve)|may not \w+ CRDs|is forbidden|the kubeconfig in Secret/,
    [SERVER, LIVE_CRDS],
  ],
  [/objects cannot be listed|listing its objects failed/, [OBJECTS, VERSIONS]],
  [/status\.storedVersions|managedFields|is still used by the objects of|cannot be written/, [VERSIONS]],
  [/conversion webhook/, [WEBHOOK, VERSIONS]],
];

/** What `diff` must call unknown if it is to pass what the gate holds for this cause. Empty if it has no excuse. */
function excusesFor(cause, { before, scene }) {
  const listed = ONLY_IN_A_CLUSTER.filter(([pattern]) => pattern.test(cause)).flatMap(([, unknown]) => unknown);
  const [, crd] = /(\w+\.\w+\.example\.com)/.exec(cause) ?? [];
  const [, field] = /(\w+) (?:would|changes)[^(]*\d+ objects? holds?/.exec(cause) ?? [];
  const isNotInOld = [crd, field].some((word) => word && !before?.chartText.includes(word));
  const [, object] = /(?:data there \(|such as )(?:[\w-]+\/)?([\w-]+)/.exec(cause) ?? [];
  const isNotInCheckout = object && !scene.objects.some(({ metadata }) => metadata.name === object);
  // OLD is what the gate passed last. If Helm then failed and uninstalled it, no checkout shows that.
  const isUninstalled = before && scene.release.status?.history?.[0]?.status.startsWith('uninstall');
  if (isUninstalled && cause.includes('spec.install.remediation')) listed.push(INSTALLED);
  return [...listed, ...(isNotInOld ? [LIVE_CRDS] : []), ...(isNotInCheckout ? [OBJECTS] : [])];
}

function planDiffers(cause, answers) {
  // Of several releases on one source, the gate passes over those whose turn it is not.
  const held = answers.filter(({ planned }) => planned.held);
  // `plan` writes nothing, so it can only say that the release depends on a migration.
  const awaitsMigration = /migrat/.test(cause) && answers.some(({ planned }) => planned.unknown?.includes(MIGRATION));
  const agrees = cause === undefined ? held.length < answers.length : held.length > 0 || awaitsMigration;
  // Under Skip the gate passes a chart that cannot be read, and `plan` fails on it.
  const hasFailed = answers.some(({ scene, planned }) => !planned.result && scene.policy !== 'Skip');
  return hasFailed || !agrees;
}

function diffDiffers(cause, answer) {
  if (!answer.diffed.result) return true;
  const [release] = answer.diffed.releases;
  if (cause === undefined) return Boolean(release?.held);
  if (release?.result === 'refused') return false;
  if (release?.result === 'error') return !release.notes.some((note) => cause.includes(note.slice(0, 40)));
  return !excusesFor(cause, answer).some((unknown) => release?.unknown.includes(unknown));
}

/**
 * The commands that contradict the gate. `cause` is the gate's reason for a hold, and undefined for a pass. `answers` has
 * an entry for each release that shares the source, and a hold names the one that is held.
 */
export function differences(cause, answers) {
  const isMeant = ({ scene }) =>
    cause === undefined ? answers.length === 1 : new RegExp(`^flux-crds: ${scene.key}[: ]`).test(cause);
  const diffs = answers.filter((answer) => answer.diffed && isMeant(answer));
  return [
    ...(planDiffers(cause, answers) ? answers.map(({ planned }) => ({ plan: planned })) : []),
    ...diffs.filter((answer) => diffDiffers(cause, answer)).map(({ diffed }) => ({ diff: diffed })),
  ];
}
