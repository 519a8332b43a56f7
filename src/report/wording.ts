import type { Intent } from '../plan/intent.ts';
import type { PlannedChange, PlannedCrd } from '../plan/plan.ts';
import type { Loss, Refusal } from '../plan/verdict.ts';

// The phrases that events and `flux-crds plan` share.

export const IN_GIT = 'in Git (kustomize-controller undoes kubectl annotate)';
export const MIGRATION_DOC = 'docs/migrating-versions.md';

export const MOST_NAMES = 50;
export const MOST_CRDS = 12;

export const chartOf = ({ chart }: Intent): string => `chart ${chart.name} ${chart.version}`;

export function listOf(items: readonly string[], most: number, separator = ', '): string {
  return (
    items.slice(0, most).join(separator) + (items.length > most ? `${separator}and ${items.length - most} more` : '')
  );
}

/** The fields, versions and defaults that the cluster lacks. The shallowest first, since people know those. */
export function lackingOf({ changes }: PlannedCrd): string[] {
  return changes
    .filter(({ kind }) => kind === 'added' || kind === 'default')
    .sort((a, b) => a.depth - b.depth)
    .map(({ kind, path, depth }) =>
      kind === 'default' ? `the default of ${path}` : depth > 0 ? path : `version ${path}`,
    );
}

/** The grant that a denial by RBAC calls for. */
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

function holders({ count, objects }: Loss): string {
  return `${count} ${count === 1 ? 'object holds' : 'objects hold'} data there (${objects.join(', ')}${count > objects.length ? ', ...' : ''})`;
}

export function describeRefusal(refusal: Refusal): string {
  switch (refusal.kind) {
    case 'loss':
      return `${refusal.loss.path} ${{ removed: 'would be dropped', retyped: 'changes type', disallowed: 'would no longer allow a value' }[refusal.loss.cause]} and ${holders(refusal.loss)}`;
    case 'stored-version':
      return `version ${refusal.version} is removed while it is in status.storedVersions`;
    case 'none-served':
      return 'no version would be served while objects exist';
    case 'conversion':
    case 'unchecked':
      return refusal.message;
    case 'rejected':
      return `the API server rejects it: ${refusal.message.slice(0, 600)}`;
  }
}

function describeLoss(loss: Loss): string {
  const excuse = {
    status: 'it is under status',
    default: 'that is its old default',
    'own-objects': 'they belong to this release',
    forced: 'crds.force allows it',
  };
  return `${loss.path} ${{ removed: 'is dropped', retyped: 'changes type', disallowed: 'no longer allows a value' }[loss.cause]}; ${holders(loss)}, but ${excuse[loss.exemption ?? 'forced']}`;
}

function describeChange(change: PlannedChange): string | undefined {
  const { path } = change;
  switch (change.kind) {
    case 'removed':
      return change.depth > 0
        ? `${path} is removed`
        : `version ${path} is removed (if an apply of an object now fails, see ${MIGRATION_DOC})`;
    case 'unserved':
      return `version ${path} is no longer served`;
    case 'pruned':
      return `unknown fields are now pruned at ${path}`;
    case 'retyped':
      return `${path} changes type from ${change.detail ?? ''}`;
    case 'not-nullable':
      return `${path} can no longer be null`;
    case 'tightened':
      return `${path} has tighter validation (${change.detail ?? ''})`;
    case 'required':
      return `${path} is now required`;
    case 'default':
    case 'default-removed':
      return `${path} has a changed default`;
    case 'added':
    case 'declared':
    case 'relaxed':
      return undefined;
  }
}

/** What is worth a look in an upgrade, the gravest first: in the write that is planned, or once it is narrowed. */
export function risksOf(crd: PlannedCrd, when: 'now' | 'in the end'): string[] {
  const { verdict, pending } = crd;
  const losses =
    'losses' in verdict && (when !== 'now' || !pending)
      ? verdict.losses.filter((loss) => !crd.kept.some((kept) => 'loss' in kept && kept.loss === loss))
      : [];
  const grave = ({ kind }: PlannedChange): number =>
    Number(kind === 'removed' || kind === 'unserved' || kind === 'retyped' || kind === 'pruned');
  const changes = (when === 'now' ? crd.changesNow : crd.changes)
    .filter((change) => !losses.some(({ path }) => path === change.path))
    .toSorted((a, b) => grave(b) - grave(a) || a.depth - b.depth);
  return [...losses.map(describeLoss), ...changes.flatMap((change) => describeChange(change) ?? [])];
}

export function describeSkip({ verdict, owner }: PlannedCrd, policy: string): string {
  if (verdict.action !== 'skip') return '';
  return {
    policy: `the policy is ${policy}`,
    owner: `it is managed by ${owner.kind === 'other' ? owner.description : 'another owner'}`,
    older: "the chart's copy is older than the live one, which is kept",
    helm: 'it is templated, and Helm has it',
    'post-renderer': 'a post-renderer that may patch it could not be run, so it is left to Helm',
    checked: 'it is templated, so Helm applies it',
    lookup: 'its template looks it up, so it is left to Helm',
    bundle: 'its caBundle is a placeholder, so it is left to Helm',
    terminating: 'it is being deleted',
    stuck: 'it is being deleted, and its objects do not go',
    contested: 'something else keeps changing it',
  }[verdict.why];
}
