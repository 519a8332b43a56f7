// What does Flux delete? This file finds the CRDs that Helm or a Kustomization deletes with all their objects. A deletion
// counts even if something creates the CRD again, since the objects do not come back with it.
import type { ChartObject } from '../../chart/collect.ts';
import type { Manifest } from '../../chart/manifests.ts';
import { pruneProtectionOf } from '../../flux/apply-settings.ts';
import { uninstallsOnFailure } from '../../flux/release.ts';
import { crdsForHelmManifest } from '../../observe/uninstall.ts';
import { deletedByUninstall, protectionOf } from '../../plan/deletion/uninstall.ts';
import type { ChangedCrd, ChangedKustomization } from '../../repo/changes/kustomization-changes.ts';
import { HELM_PROTECTION, nameInMessage, settingThatFreezes } from '../../repo/changes/pruning.ts';
import { applierKindOf, isCrd } from '../../repo/objects.ts';
import { listOf } from '../../report/wording.ts';
import { TWO_CHARTS, type Finding } from '../findings.ts';
import { comparesTemplates, isOldUninstalled, type ReleaseChange } from '../states/release-change.ts';
import { crdsOf, type Side } from '../states/sides.ts';
import { copyOfManifest, type State } from '../states/state.ts';
import type { CrdChecks } from './crd-checks.ts';
import { causeOf } from './deleted-objects.ts';

/** The CRDs that go for one cause. */
interface CrdDeletion {
  readonly crds: readonly Manifest[];
  /** Ends in the subject of "deletes it". */
  readonly cause: string;
  readonly protection: string;
  /** Continues the sentence on the protection. */
  readonly hint?: string;
  readonly furtherNotes?: readonly string[];
}

function findingOf(subject: string, deletion: CrdDeletion, checks: CrdChecks): Finding[] {
  const { crds, cause, protection, hint = '', furtherNotes = [] } = deletion;
  if (crds.length === 0) return [];
  const deleted = crds.map(({ name }) => name);
  const [it, its] = crds.length > 1 ? ['them', 'their'] : ['it', 'its'];
  const remedy = `To keep ${it}, deploy ${protection} on ${it} first${hint}`;
  const notes = [`${listOf(deleted, 3)}: ${cause} deletes ${it} with all ${its} objects. ${remedy}`, ...furtherNotes];
  return [{ subject, deleted, notes, checks: crds.map((crd) => checks.ofDeletion(crd.name, crd.readSpec())) }];
}

/** Explains the pruning of a CRD, where its removal from its Kustomization does not. */
function causeNotes({ before, deletion }: ChangedCrd): string[] {
  if (!before || !deletion) return [];
  const frozenBy = settingThatFreezes(before);
  const isPlainRemoval = isCrd(deletion.pruned) && deletion.when === 'new';
  return [
    ...(isPlainRemoval ? [] : [`The cause is that ${causeOf(deletion, before)}`]),
    ...(frozenBy ? [`Under ${frozenBy}, no annotation in Git reaches the live CRD, so take that setting off too`] : []),
  ];
}

export function crdsDeletedByFlux({ label, crds: changed }: ChangedKustomization, checks: CrdChecks): Finding[] {
  const crds = changed.flatMap(({ before, deletion }) => (before && deletion ? copyOfManifest(before).manifest : []));
  const protection = pruneProtectionOf(applierKindOf(label));
  const furtherNotes = [...new Set(changed.flatMap(causeNotes))];
  return findingOf(label, { crds, cause: 'pruning', protection, furtherNotes }, checks);
}

const MIXED_PAIR = 'not rendered if the new chart and the new values arrive one after the other, so Helm';
const AS_COMPONENT = ', as kustomize/keep-crds does for a release with crds.policy';
const AS_SIDECAR = `${AS_COMPONENT}. The sidecar does so too under Create or CreateReplace, unless crds.exclude names the CRD`;

const templatedOf = (side: Side | undefined): Manifest[] => crdsForHelmManifest(side?.objects ?? []);

function droppedByUpgrade(deployed: readonly Manifest[], side: Side | undefined): Manifest[] {
  if (!side || side.renderFailure) return [];
  const rendered = new Set(templatedOf(side).map(({ name }) => name));
  const isProtected = (crd: Manifest): unknown =>
    protectionOf(crd, { action: 'upgrade', live: crd, config: side.config });
  return deployed.filter((crd) => !rendered.has(crd.name) && !isProtected(crd));
}

/** `deployed` are the CRDs in the manifest that Helm has stored for OLD. */
function helmDeletionsOf(deployed: readonly Manifest[], change: ReleaseChange): CrdDeletion[] {
  const { after, middleStates = [], prunedWith } = change;
  const protection = HELM_PROTECTION;
  if (isOldUninstalled(change)) {
    const isIndirect = prunedWith !== undefined && prunedWith.kind !== 'HelmRelease';
    const furtherNotes = isIndirect ? [`The cause is that Flux prunes ${nameInMessage(prunedWith)}`] : [];
    const cause = 'the release is uninstalled, so Helm';
    return [{ crds: deletedByUninstall(deployed), cause, protection, hint: AS_COMPONENT, furtherNotes }];
  }
  if (!comparesTemplates(change)) return [];
  const dropped = droppedByUpgrade(deployed, after);
  const droppedMeanwhile = new Set(middleStates.flatMap((side) => droppedByUpgrade(deployed, side)));
  return [
    { crds: dropped, cause: 'no longer rendered, so Helm', protection, hint: AS_SIDECAR },
    { crds: [...droppedMeanwhile.difference(new Set(dropped))], cause: MIXED_PAIR, protection, hint: AS_SIDECAR },
  ];
}

/** Also notes the CRDs of the release that nothing ships any more. */
export function crdsDeletedByHelm(subject: string, change: ReleaseChange, later: State, checks: CrdChecks): Finding[] {
  const { before, after } = change;
  const isExcluded = (name: string): boolean => after?.config.exclusion.match(name) !== undefined;
  // For two charts, `--exclude` leaves a CRD out of the comparison altogether.
  const deployed = templatedOf(before).filter(({ name }) => subject !== TWO_CHARTS || !isExcluded(name));
  const findings = helmDeletionsOf(deployed, change).flatMap((deletion) => findingOf(subject, deletion, checks));

  const deleted = findings.flatMap((finding) => finding.deleted ?? []);
  const isLeftBehind = ({ manifest: { name }, templated }: ChartObject): boolean =>
    !later.copyOf(name) && !deleted.includes(name) && !isExcluded(name) && (comparesTemplates(change) || !templated);
  const leftBehind = [...crdsOf(before).values()].filter(isLeftBehind);
  const notes = leftBehind.map(({ manifest: { name } }) => `${name} is no longer installed, and stays in the cluster`);
  // If OLD's install has failed, NEW is an install too, which the sidecar holds if its remediation would delete objects.
  const mayBeRemediated = before && after && uninstallsOnFailure(after.release, 'install', {});
  const restsOnInstall = mayBeRemediated && deletedByUninstall(templatedOf(after)).length > 0;
  return [...findings, { subject, notes, unknown: restsOnInstall ? ['whether the release is installed'] : [] }];
}
