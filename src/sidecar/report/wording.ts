import { pathOf, type Change } from '../../crd/diff.ts';
import type { Loss } from '../../crd/losses.ts';
import type { Refusal } from '../../crd/verdict.ts';
import type { Assessed } from '../plan/assess.ts';

// The phrases that events and `flux-crds plan` share.

export const IN_GIT = 'in Git (kustomize-controller undoes kubectl annotate)';
export const MIGRATION_DOC = 'docs/migrating-versions.md';

export function listOf(items: readonly string[], most: number, separator = ', '): string {
  return (
    items.slice(0, most).join(separator) + (items.length > most ? `${separator}and ${items.length - most} more` : '')
  );
}

/** The shallowest first, since those are the fields that people know. */
export function pathsOf(changes: readonly Change[]): string[] {
  return changes
    .toSorted((a, b) => a.path.length - b.path.length)
    .map((change) =>
      change.kind === 'default'
        ? `the default of ${pathOf(change)}`
        : change.path.length > 0
          ? pathOf(change)
          : `version ${change.version}`,
    );
}

function holders({ count, objects }: Loss): string {
  return `${count} ${count === 1 ? 'object holds' : 'objects hold'} data there (${objects.join(', ')}${count > objects.length ? ', ...' : ''})`;
}

export function describeRefusal(refusal: Refusal): string {
  switch (refusal.kind) {
    case 'loss':
      return `${refusal.loss.path} ${refusal.loss.cause === 'removed' ? 'would be dropped' : 'changes type'} and ${holders(refusal.loss)}`;
    case 'stored-version':
      return `version ${refusal.version} is removed while it is in status.storedVersions`;
    case 'none-served':
      return 'no version would be served while objects exist';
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
  return `${loss.path} ${loss.cause === 'removed' ? 'is dropped' : 'changes type'}; ${holders(loss)}, but ${excuse[loss.exemption ?? 'forced']}`;
}

function describeChange(change: Change): string | undefined {
  const path = pathOf(change);
  switch (change.kind) {
    case 'removed':
      return change.path.length > 0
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

/** What is worth a look in an upgrade, the gravest first. */
export function risksOf({ verdict, subject }: Assessed): string[] {
  if (verdict.action !== 'upgrade') return [];
  const grave = ({ kind }: Change): number =>
    Number(kind === 'removed' || kind === 'unserved' || kind === 'retyped' || kind === 'pruned');
  const changes = (subject.live?.next.changes ?? [])
    .filter((change) => !verdict.losses.some(({ path }) => path === pathOf(change)))
    .toSorted((a, b) => grave(b) - grave(a) || a.path.length - b.path.length);
  return [...verdict.losses.map(describeLoss), ...changes.flatMap((change) => describeChange(change) ?? [])];
}

export function describeSkip({ verdict, subject }: Assessed, policy: string): string {
  if (verdict.action !== 'skip') return '';
  const owner = subject.live?.owner;
  return {
    policy: `the policy is ${policy}`,
    owner: `it is managed by ${owner?.kind === 'other' ? owner.description : 'another owner'}`,
    older: "the chart's copy is older than the live one, which is kept",
    helm: 'it is templated, and Helm has it',
    'post-renderer': 'a post-renderer may patch it, so it is left to Helm',
    contested: 'something else keeps changing it',
  }[verdict.why];
}
