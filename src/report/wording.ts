// The phrases that events and the CLI share.
import type { ChangeKind } from '../crd/diff.ts';
import { baseVersion } from '../flux/annotations.ts';
import type { CountedObjects, Validity } from '../plan/facts.ts';
import type { Intent } from '../plan/intent.ts';
import type { PlannedChange, PlannedCrd } from '../plan/plan.ts';
import { lossesAmong, type Loss, type Refusal } from '../plan/verdict.ts';

/** Remedies tell the user to set annotations in Git, because kustomize-controller undoes `kubectl annotate`. */
export const IN_GIT = 'in Git';

export const MOST_NAMES = 50;
export const MOST_CRDS = 12;

/** The annotation that accepts a loss for this chart version. */
export const forceFor = ({ chart }: Intent): string => `crds.force: "${baseVersion(chart.version)}"`;

export const chartOf = ({ chart }: Intent): string => `chart ${chart.name} ${chart.version}`;

/** Joins the first `most` items, and counts the rest. */
export function listOf(items: readonly string[], most: number, separator = ', '): string {
  return (
    items.slice(0, most).join(separator) + (items.length > most ? `${separator}and ${items.length - most} more` : '')
  );
}

/** Joins the sentences on the first `most` CRDs, and counts the other CRDs. */
export function sentencesOn(sentences: readonly string[], most: number, total = sentences.length): string {
  const shown = sentences.slice(0, most);
  return [...shown, ...(total > shown.length ? [`And ${counted(total - shown.length, 'more CRD')}`] : [])].join('. ');
}

export function namesOf(crds: readonly { readonly name: string }[], most: number): string {
  const names = crds.map(({ name }) => name);
  return listOf(names, most);
}

/**
 * The fields, versions and defaults that the live CRD lacks. Top-level fields come first, because people know them
 * best.
 */
export function lackingOf({ changes }: Pick<PlannedCrd, 'changes'>): string[] {
  return changes
    .filter(({ kind }) => kind === 'added' || kind === 'default')
    .sort((a, b) => a.depth - b.depth)
    .map(({ kind, path, depth }) =>
      kind === 'default' ? `the default of ${path}` : depth > 0 ? path : `version ${path}`,
    );
}

/** Turns an RBAC denial on CRDs into a message that names the permissions to grant. Other errors give undefined. */
export function missingGrant(denial: string): { reads: boolean; message: string } | undefined {
  const [, user, verb = ''] = /User "([^"]+)" cannot (\w+) resource "customresourcedefinitions"/.exec(denial) ?? [];
  if (!user) return undefined;
  const reads = verb === 'get' || verb === 'list';
  const verbs = reads ? 'get, list and watch' : 'create, update and patch';
  return {
    reads,
    message: `${user} may not ${verb} CRDs. Grant it ${verbs} on customresourcedefinitions.apiextensions.k8s.io in a ClusterRole.`,
  };
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

const examples = ({ count, objects }: CountedObjects): string =>
  `(${objects.join(', ')}${count > objects.length ? ', ...' : ''})`;
export const describeObjects = (found: CountedObjects): string =>
  `${counted(found.count, 'object')} ${examples(found)}`;

function describeObjectsWithData(loss: Loss): string {
  const writers = loss.writers.length > 0 && !loss.exemption ? `, set by ${loss.writers.join(' and ')}` : '';
  return `${loss.count} ${loss.count === 1 ? 'object holds' : 'objects hold'} data there ${examples(loss)}${writers}`;
}

function describeUsers(kind: string, names: readonly string[], unnamed = 0): string {
  const named = names.length > 0 ? [`${kind} ${listOf(names, 3)}`] : [];
  return [...named, ...(unnamed > 0 ? [`${counted(unnamed, kind)} that this release may not read`] : [])].join(' and ');
}

const REFUSED_LOSS = {
  removed: 'would be dropped',
  retyped: 'changes type',
  disallowed: 'would no longer allow a value',
};
const APPLIED_LOSS = { removed: 'is dropped', retyped: 'changes type', disallowed: 'no longer allows a value' };

export function describeRefusal(refusal: Refusal): string {
  switch (refusal.kind) {
    case 'loss':
      return `${refusal.loss.path} ${REFUSED_LOSS[refusal.loss.cause]} and ${describeObjectsWithData(refusal.loss)}`;
    case 'stored-version':
      return `version ${refusal.version} is removed while it is in status.storedVersions`;
    case 'field-owners':
      return `version ${refusal.version} is named in the managedFields of ${describeObjects(refusal)}, and without it every server-side apply of them would fail`;
    case 'version-in-use':
      return `version ${refusal.version} is still used by the objects of ${describeUsers('HelmRelease', refusal.releases, refusal.unnamed)}, which Helm could not upgrade without it`;
    case 'version-in-git':
      return `version ${refusal.version} is still used by the objects of ${describeUsers('Kustomization', refusal.kustomizations, refusal.unnamed)}`;
    case 'no-route':
      return `objects stored as ${refusal.version} must be converted to ${refusal.to} before Helm runs, by a webhook that only this upgrade brings`;
    case 'unwritten':
      return `${describeObjects(refusal)} cannot be written, because ${refusal.cause}`;
    case 'lossy-webhook':
      return `${refusal.path} would be dropped or changed by the conversion webhook in ${describeObjects(refusal)}`;
    case 'none-served':
      return 'no version would be served while objects exist';
    case 'conversion':
    case 'unchecked':
      return refusal.message;
    case 'rejected':
      return `the API server rejects it: ${refusal.message.slice(0, 600)}`;
  }
}

export function describeLoss(loss: Loss): string {
  const excuse = {
    status: 'it is under status',
    default: 'that is its old default',
    'own-objects': 'they belong to this release',
    accepted: 'crds.force allows it',
  };
  return `${loss.path} ${APPLIED_LOSS[loss.cause]}; ${describeObjectsWithData(loss)}, but ${excuse[loss.exemption ?? 'accepted']}`;
}

/** Returns undefined for a change that cannot affect an existing object. */
function describeChange({ kind, path, depth, detail = '' }: PlannedChange): string | undefined {
  const phrases: Partial<Record<ChangeKind, string>> = {
    removed: `${depth > 0 ? '' : 'version '}${path} is removed`,
    unserved: `version ${path} is no longer served`,
    pruned: `unknown fields are now pruned at ${path}`,
    retyped: `${path} changes type from ${detail}`,
    'not-nullable': `${path} can no longer be null`,
    tightened: `${path} has tighter validation (${detail})`,
    required: `${path} is now required`,
    default: `${path} has a changed default`,
    'default-removed': `${path} has a changed default`,
  };
  return phrases[kind];
}

export function describeValidity(validity: Validity | undefined): string[] {
  if (!validity) return [];
  if ('failure' in validity) return [`its schema gets stricter, and ${validity.failure}`];
  return validity.findings.map((finding) => {
    const { path, rule, kind } = finding;
    return {
      invalid: `${path} (${rule}) makes ${describeObjects(finding)} invalid`,
      unappliable: `${path} (${rule}) makes server-side apply fail for ${describeObjects(finding)}`,
      unchecked: `${path} (${rule}) is unchecked for ${describeObjects(finding)}`,
    }[kind];
  });
}

/** The sentence that ends a warning on these CRDs, if it has named objects that their owners must correct. */
export function remedyForInvalid(crds: readonly PlannedCrd[]): string {
  const namesObjects = crds.some(({ validity }) => validity && 'findings' in validity && validity.findings.length > 0);
  return namesObjects ? ' Check those objects, and correct them where they come from.' : '';
}

/** The values that the CRD's write lets go, whether or not the loss is excused. */
export function lossesOf({ verdict, kept, keptForGit }: PlannedCrd): Loss[] {
  const keptLosses = [...keptForGit, ...lossesAmong(kept)];
  return 'losses' in verdict ? verdict.losses.filter((loss) => !keptLosses.includes(loss)) : [];
}

/** Everything that an upgrade removes or tightens in the end, whether or not an object is affected, the worst first. */
export function risksOf(crd: PlannedCrd): string[] {
  const losses = lossesOf(crd);
  const others = crd.changes.filter((change) => !losses.some(({ path }) => path === change.path));
  return [...losses.map(describeLoss), ...describeChanges(others)];
}

/** Describes the changes that are worth a look, with those that take something away first. */
export function describeChanges(changes: readonly PlannedChange[]): string[] {
  const severity = ({ kind }: PlannedChange): number =>
    Number(kind === 'removed' || kind === 'unserved' || kind === 'retyped' || kind === 'pruned');
  const sorted = changes.toSorted((a, b) => severity(b) - severity(a) || a.depth - b.depth);
  return sorted.flatMap((change) => describeChange(change) ?? []);
}

export const describeOwner = ({ owner }: PlannedCrd): string =>
  `it is managed by ${owner.kind === 'other' ? owner.description : 'another owner'}`;

export function describeSkip(crd: PlannedCrd, policy: string): string {
  const { verdict, templated } = crd;
  const why = verdict.action === 'skip' ? verdict.why : 'owner';
  return {
    policy: `the policy is ${policy}`,
    owner: describeOwner(crd),
    older: "the chart's copy is older than the live one, which is kept",
    helm: 'it is templated, and Helm has it',
    'post-renderer': 'a post-renderer that may patch it could not be run, so it is left to Helm',
    checked: templated ? 'it is templated, so Helm applies it' : 'helm-controller applies crds/ itself',
    lookup: 'its template looks it up, so it is left to Helm',
    bundle: 'its caBundle is a placeholder, so it is left to Helm',
    terminating: 'it is being deleted',
    stuck: 'it is being deleted, and its objects do not go',
    contested: 'something else keeps changing it',
  }[why];
}
