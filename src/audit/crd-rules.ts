// The rules that look at one live CRD and its objects, whoever ships it.
import { describeClaim } from '../inventory/claims.ts';
import type { AuditedCrd } from './audited.ts';
import { notCompared, type AuditFinding } from './findings.ts';

/** `unreadReleases` are the releases whose charts could not be read. */
type CrdRule = (audited: AuditedCrd, unreadReleases: readonly string[]) => AuditFinding | undefined;

/** Returns an object that this creator would not create again. `creator` is in the words of `describeClaim`. */
export const objectNotFrom = (creator: string, { objects }: AuditedCrd): string | undefined =>
  objects.groups.find(({ creators }) => !creators.includes(creator))?.objects[0];

const unreadable: CrdRule = ({ crd: { name, webhook, servingFault, served }, unreadable: cause }) => {
  if (cause === undefined) return undefined;
  const isServed = servingFault === undefined && served.length > 0;
  return { kind: 'unreadable', crd: name, cause, webhook: isServed ? webhook : undefined };
};

const terminating: CrdRule = ({ crd, objects }) => {
  if (!crd.isStuckInDeletion) return undefined;
  const objectWithFinalizer = objects.groups.find(({ hasFinalizers }) => hasFinalizers)?.objects[0];
  return { kind: 'terminating', crd: crd.name, objectWithFinalizer };
};

/** `flux bootstrap` puts Flux's own CRDs under a Kustomization that prunes, in every cluster. */
const isFluxCrd = ({ crd }: AuditedCrd): boolean => crd.group.endsWith('.toolkit.fluxcd.io');

const prunedByApplier: CrdRule = (audited) => {
  const applier = audited.shippers.find(({ via, deletes }) => via === 'manifest' && deletes)?.deployer;
  const object =
    applier && !isFluxCrd(audited) && !audited.isGuarded ? objectNotFrom(describeClaim(applier), audited) : undefined;
  if (!applier || object === undefined) return undefined;
  return { kind: 'unprotected', crd: audited.crd.name, object, protection: { by: 'annotation', applier } };
};

const invalid: CrdRule = ({ crd, violations }) =>
  violations.length > 0 ? { kind: 'invalid', crd: crd.name, violations } : undefined;

const orphaned: CrdRule = (audited, unreadReleases) => {
  const { crd, formerOwner, objects } = audited;
  if (!formerOwner || crd.isStuckInDeletion) return undefined;
  const orphan = {
    formerOwner,
    count: objects.count,
    examples: objects.groups.flatMap((group) => group.objects),
    hasFinalizers: objects.groups.some(({ hasFinalizers }) => hasFinalizers),
    users: audited.users(),
    unreadReleases,
  };
  return { kind: 'orphaned', crd: crd.name, orphan };
};

const oldVersion: CrdRule = ({ crd: { name, stored, storage } }) => {
  const old = stored.filter((version) => version !== storage);
  return old.length > 0 ? { kind: 'old-version', crd: name, old, storage } : undefined;
};

const RULES = [unreadable, terminating, prunedByApplier, invalid, orphaned, oldVersion];

export const findingsOfCrd = (audited: AuditedCrd, unreadReleases: readonly string[]): AuditFinding[] => [
  ...RULES.flatMap((rule) => rule(audited, unreadReleases) ?? []),
  ...audited.gaps.map(notCompared),
];
