// Compares the gate's answer with those of the commands.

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
  // The test has suspended the release while the gate was at work, so there is no request left to answer.
  if (answers.every(({ planned }) => planned.waiting === 'it is suspended')) return false;
  // Of several releases on one source, the gate passes over those whose turn it is not.
  const held = answers.filter(({ planned }) => planned.held);
  // `plan` writes nothing, so it can only say that the release depends on a migration.
  const awaitsMigration = /migrat/.test(cause) && answers.some(({ planned }) => planned.unknown?.includes(MIGRATION));
  const agrees = cause === undefined ? held.length < answers.length : held.length > 0 || awaitsMigration;
  // Under Skip the gate passes a chart that cannot be read, and `plan` fails on it.
  const hasFailed = answers.some(({ scene, planned }) => !planned.result && scene.policy !== 'Skip');
  return hasFailed || !agrees;
}

/** Whether `plan`, which reads the live `storedVersions`, finds nothing to migrate in the CRDs that `diff` refuses. */
const isTrimmed = ({ crds }, planned) =>
  crds
    .filter(({ action }) => action === 'refused')
    .every(({ name }) => planned.crds.some((crd) => crd.name === name && !/migrat|stored/.test(crd.reason)));

function diffDiffers(cause, answer) {
  if (!answer.diffed.result) return true;
  const [release] = answer.diffed.releases;
  // A checkout takes OLD's storage version to hold objects, and cannot show that another tool has migrated them.
  const assumesStored = release?.held?.includes('status.storedVersions') && release.unknown.includes(VERSIONS);
  if (cause === undefined) return Boolean(release?.held) && !(assumesStored && isTrimmed(release, answer.planned));
  if (release?.result === 'refused') return false;
  if (release?.result === 'error') return !release.notes.some((note) => cause.includes(note.slice(0, 40)));
  // Flux applies every value of a checkout, and the gate holds for none of those. `diff` must still name the field.
  const isNamed = ({ atRisk }) => atRisk.some(({ path }) => cause.includes(`${path} would be dropped`));
  if (cause.includes('set by field manager') && release?.crds.some(isNamed)) return !release.unknown.includes(OBJECTS);
  return !excusesFor(cause, answer).some((unknown) => release?.unknown.includes(unknown));
}

export const isNamedIn = (cause, { key }) => new RegExp(`^flux-crds: ${key}[: ]`).test(cause);

/** Nothing holds a release without `crds.policy`, so neither the gate nor a command may say that something does. */
function unannotatedDifferences(cause, { scene, planned, diffed }) {
  return [
    ...(cause !== undefined && isNamedIn(cause, scene) ? [{ unannotated: scene.key }] : []),
    ...(planned.held ? [{ plan: planned }] : []),
    ...(diffed?.releases?.some(({ held }) => held) ? [{ diff: diffed }] : []),
  ];
}

/**
 * Lists where `plan` and `diff` contradict the gate. `cause` is the gate's reason for a hold, and undefined for a pass.
 * `answers` has an entry for each release that shares the source, and a hold names the one that is held.
 */
export function differences(cause, answers) {
  const { annotated = [], unannotated = [] } = Object.groupBy(answers, ({ scene }) =>
    scene.policy === undefined ? 'unannotated' : 'annotated',
  );
  const ofUnannotated = unannotated.flatMap((answer) => unannotatedDifferences(cause, answer));
  if (annotated.length === 0) return cause === undefined ? ofUnannotated : [{ unannotated: 'all' }, ...ofUnannotated];

  const isMeant = ({ scene }) => (cause === undefined ? annotated.length === 1 : isNamedIn(cause, scene));
  const diffs = annotated.filter((answer) => answer.diffed && isMeant(answer));
  return [
    ...(planDiffers(cause, annotated) ? annotated.map(({ planned }) => ({ plan: planned })) : []),
    ...diffs.filter((answer) => diffDiffers(cause, answer)).map(({ diffed }) => ({ diff: diffed })),
    ...ofUnannotated,
  ];
}

const isRelease = (reference, key) => reference?.kind === 'HelmRelease' && reference.name === key;
const findingsOf = (key, audit) => audit.releases?.find(({ release }) => release === key)?.findings;

/** `status` lists CRDs and no releases, so it shows a hold only of a release that owns one. */
function statusDiffers(key, isHeld, { crds }) {
  if (!crds) return true;
  const referencesOf = ({ owner, shippedBy }) => [owner ?? [], shippedBy].flat();
  const held = crds.filter(({ state }) => state === 'held').map(referencesOf);
  // A CRD that another release ships too may be held for that one.
  if (!isHeld) return held.some((references) => references.every((reference) => isRelease(reference, key)));
  const ownsOne = crds.some(({ owner }) => isRelease(owner, key));
  return ownsOne && !held.flat().some((reference) => isRelease(reference, key));
}

/** Lists where `status` and `audit` show a release as held that the gate has passed, or the reverse. */
export function holdDifferences(key, isHeld, { status, audit }) {
  const auditDiffers = findingsOf(key, audit)?.some(({ kind }) => kind === 'held') !== isHeld;
  return [
    ...(statusDiffers(key, isHeld, status) ? [{ release: key, status }] : []),
    ...(auditDiffers ? [{ release: key, audit }] : []),
  ];
}

/** Returns the other owner that `plan` gives for a CRD, as in `HelmRelease shop/app`. */
export const ownerNamedBy = ({ reason }) => /it is managed by (.+?)(, so |$)/.exec(reason)?.[1];

const ownerIn = (status, crd) => status.crds?.find(({ name }) => name === crd)?.owner;

/** `status` does not follow a release into another cluster. */
export function mayHaveOtherOwner({ key, release }, planned, { status }) {
  const isOther = (owner) => Boolean(owner) && !isRelease(owner, key);
  const crds = release.spec.kubeConfig ? [] : (planned?.crds ?? []);
  return crds.some((crd) => ownerNamedBy(crd) || isOther(ownerIn(status, crd.name)));
}

/** Lists the CRDs of a release for which `status` or `audit` names another owner than `plan` does. */
export function ownerDifferences({ key, release }, planned, { status, audit }) {
  // `crds.force` takes a CRD over, and Helm writes a template whoever owns the CRD.
  const mayTakeOver = ({ templated }) => templated || release.metadata.annotations?.['crds.force'] !== undefined;
  return (planned.crds ?? []).flatMap((crd) => {
    const named = ownerNamedBy(crd);
    const writesAsOwner = !named && crd.action === 'upgrade' && !planned.held && !mayTakeOver(crd);
    if (!named && !writesAsOwner) return [];
    const owner = ownerIn(status, crd.name);
    const statusAgrees = named ? owner && named.includes(owner.name) : !owner || isRelease(owner, key);
    const audited = (findingsOf(key, audit) ?? [])
      .filter((finding) => finding.crd === crd.name)
      .flatMap(({ message }) => /through (.+), which manages it/.exec(message)?.[1] ?? []);
    return [
      ...(statusAgrees ? [] : [{ release: key, plan: crd, status: owner }]),
      ...audited.filter((other) => other !== named).map((other) => ({ release: key, plan: crd, audit: other })),
    ];
  });
}
