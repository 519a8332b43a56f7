// The words for the findings of `audit` and `status`, each with its remedy. e2e/cli/audit-remedies.test.ts follows them.
import type { AuditedRelease, UnservedKind } from '../audit/audited.ts';
import type { AuditFinding, CatchUp, FindingKind, Orphan, Protection } from '../audit/findings.ts';
import type { FiledFinding } from '../audit/rules.ts';
import { readConfig } from '../flux/annotations.ts';
import type { FailedApply } from '../inventory/failed-applies.ts';
import {
  dropWebhookCommands,
  inContext,
  migrateCommands,
  saveAndDeleteCommands,
  saveCommands,
  serveAgainCommand,
  type Commands,
} from './audit-commands.ts';
import { describeGap } from './audit-gaps.ts';
import { counted, describeValidity, IN_GIT, lackingOf, listOf, MOST_CRDS, MOST_NAMES } from './wording.ts';

/** The kinds of finding, the worst first. */
export const FINDING_KINDS: Readonly<Record<FindingKind, string>> = {
  held: 'the sidecar holds the release',
  unreadable: 'the objects cannot be listed, which can block namespace deletion',
  locked: 'Helm cannot upgrade a release whose API versions are not served',
  terminating: 'the CRD is being deleted, and takes no new objects',
  failing: 'Flux cannot apply objects, for lack of their kind, version or field',
  unprotected: 'an uninstall or a prune would delete the CRD with its objects',
  outdated: 'the CRD lacks fields or versions that the deployed chart has',
  missing: 'the chart has the CRD, and the cluster does not',
  invalid: 'stored objects break the schema of their CRD',
  'not-rendered': 'the chart left objects out, because their CRD came later',
  shared: 'several releases ship the CRD',
  orphaned: 'nothing ships the CRD any more',
  'old-version': 'objects may still be stored in an old version',
  'unused-force': 'crds.force would accept a loss of data that nobody has seen',
  'not-compared': 'a check could not run',
};

interface Remedy {
  readonly remedy: string;
  readonly commands?: Commands;
}

interface Description extends Remedy {
  readonly problem: string;
  /** A short form of `problem`, for a line that already shows the kind, the releases and the CRD. */
  readonly brief: string;
}

export interface DescribedFinding extends Description {
  readonly kind: FindingKind;
  readonly crd: string | null;
  /** The HelmRelease that the finding is filed under, as `namespace/name`. */
  readonly release?: string;
  /** A note is shown like a finding, and leaves the exit code alone. */
  readonly isNote: boolean;
}

/** `flux reconcile` refuses a suspended release. */
function forceUpgrade(remedy: string, release: AuditedRelease | undefined): Remedy {
  const { metadata, spec } = release?.helmRelease ?? {};
  const target = `helmrelease ${metadata?.name ?? ''} -n ${metadata?.namespace ?? ''}`;
  const reconcile = `flux reconcile ${target} --force`;
  return { remedy, commands: () => (spec?.suspend ? [`flux resume ${target}`, reconcile] : [reconcile]) };
}

const showPlan = (remedy: string, release: AuditedRelease | undefined): Remedy => ({
  remedy,
  commands: () => [`flux-crds plan --release ${release?.release ?? ''}`],
});

function describeCatchUp(catchUp: CatchUp, release: AuditedRelease | undefined): Remedy {
  switch (catchUp.by) {
    case 'install':
      return { remedy: 'The release is not installed. See why with', commands: () => ['flux get helmreleases -A'] };
    case 'other-owner':
      return { remedy: `Upgrade it through ${catchUp.owner}, which manages it` };
    case 'helm':
      return forceUpgrade('Have Helm apply it', release);
    case 'flux':
      return forceUpgrade(
        "Flux overwrites this release's CRDs on each upgrade, and objects lose any field that the chart lacks. Have it do so now",
        release,
      );
    case 'sidecar':
      return showPlan('See what the sidecar would do, and why', release);
    case 'nobody':
      return { remedy: `With the sidecar installed, set the annotation crds.policy: CreateReplace ${IN_GIT}` };
  }
}

function describeUnprotected(object: string, protection: Protection): Description {
  const loss = `with all its objects, such as ${object}`;
  const brief = `such as ${object}`;
  if (protection.by === 'annotation') {
    const { kind, namespace, name } = protection.applier;
    const applier = `${kind} ${namespace}/${name}`;
    const remedy =
      kind === 'Kustomization'
        ? `Annotate the CRD with kustomize.toolkit.fluxcd.io/prune: disabled, through the Kustomization's spec.patches. If its source is a repository of yours, the component kustomize/keep-crds does that too`
        : `Annotate the CRD in its ${kind} with fluxcd.controlplane.io/prune: disabled`;
    return { problem: `${applier} would prune this CRD ${loss}`, brief: `pruned by ${applier}, ${brief}`, remedy };
  }
  const problem = `An uninstall would delete this templated CRD ${loss}`;
  if (protection.by === 'value') return { problem, brief, remedy: `Set the chart's value ${protection.value}` };
  const start = protection.needsPolicy ? `Set the annotation crds.policy: CreateReplace ${IN_GIT}, and add` : 'Add';
  return { problem, brief, remedy: `${start} the component kustomize/keep-crds` };
}

export function describeFailure({ deployer, apiVersion, kind, field, crd }: FailedApply): string {
  const lack = field === '' ? `does not serve ${apiVersion}` : `has no ${field.slice(1)} in ${apiVersion}`;
  const cause = crd === null ? `the cluster has no CRD for ${kind} in ${apiVersion}` : `the CRD of ${kind} ${lack}`;
  return `${deployer.kind} ${deployer.namespace}/${deployer.name} fails, because ${cause}`;
}

function describeFailing(failure: FailedApply): Description {
  const problem = describeFailure(failure);
  if (failure.crd === null) return { problem, brief: problem, remedy: 'Deploy the CRD first, or correct the kind' };
  const remedy = failure.field
    ? 'Deploy a CRD that has the field, or take the field out of the manifests or values'
    : 'Deploy a CRD that serves the version, or move the objects to a version that is served';
  return { problem, brief: problem, remedy };
}

/** Values can switch off a template and not a file in crds/, and `crds.exclude` does the reverse. */
function remedyForShared({ templatedBy, hasCopyInCrds }: AuditFinding & { kind: 'shared' }): string {
  const [onlyTemplater = 'one release'] = templatedBy.length === 1 ? templatedBy : [];
  const forTemplates =
    "First deploy each release that templates it with crds.policy: CreateReplace and kustomize/keep-crds, or Helm deletes the CRD. Then switch it off in the others' values";
  const forCrds =
    'Give the others that have it in crds/ the annotation crds.policy: CreateReplace and the component kustomize/releases, and name the CRD in their crds.exclude';
  const hasTemplateToDrop = templatedBy.length > 1 || !hasCopyInCrds;
  const steps = [...(hasTemplateToDrop ? [forTemplates] : []), ...(hasCopyInCrds ? [forCrds] : [])];
  return [`Leave it to ${onlyTemplater}`, ...steps].join('. ');
}

function describeHeld({ hold }: AuditFinding & { kind: 'held' }, release: AuditedRelease | undefined): Description {
  const cause = hold.message?.replace(/(?<!\.)\.$/, '') ?? 'its cause is in an event that cannot be read';
  return {
    problem: `The sidecar holds this release: ${cause}`,
    brief: cause,
    ...showPlan('See the whole plan', release),
  };
}

function describeUnreadable({ cause, webhook }: AuditFinding & { kind: 'unreadable' }): Description {
  const words = { problem: `The objects cannot be listed: ${cause}`, brief: cause };
  if (!webhook || !cause.includes('conversion webhook'))
    return { ...words, remedy: 'Correct the CRD where it comes from, so that it serves its stored objects' };
  const operator = webhook.service ? `the operator behind Service ${webhook.service}` : 'its operator';
  return {
    ...words,
    remedy: `Bring back ${operator}. If that is gone for good, switch conversion off, after which a write of an object loses the fields that its new version lacks`,
    commands: dropWebhookCommands,
  };
}

function describeLocked({ apiVersion, kind, crd }: UnservedKind): Description {
  const problem = `Helm's record of the release has a ${kind} in ${apiVersion}, which is no longer served, so every upgrade fails`;
  const brief = `has a ${kind} in ${apiVersion}`;
  if (!crd)
    return {
      problem,
      brief,
      remedy: `If ${kind} came from a CRD, install that again. Otherwise rewrite Helm's record with the plugin helm-mapkubeapis`,
    };
  const version = apiVersion.replace(/^.*\//, '');
  return {
    problem,
    brief,
    remedy: `Serve ${version} again, until the release is upgraded to a chart that uses ${crd.served.join(' or ')}`,
    commands: () => [serveAgainCommand(crd, version)],
  };
}

function describeTerminating(objectWithFinalizer: string | undefined): Description {
  const problem = 'The CRD is being deleted, which cannot be called off';
  if (objectWithFinalizer === undefined)
    return {
      problem,
      brief: '',
      remedy: 'If it does not go, look at its finalizers and conditions',
      commands: (crds) => [`kubectl describe crd ${crds.join(' ')}`],
    };
  const brief = `waits for finalizers, as on ${objectWithFinalizer}`;
  return {
    problem: `${problem}, and ${brief}`,
    brief,
    remedy:
      'Let its operator finish. If that is gone, save the objects and remove the finalizers. You then lose the objects, and what they manage is left behind',
    commands: saveCommands(true),
  };
}

function describeOrphanObjects({ count, examples }: Orphan): string {
  if (count === undefined) return 'objects that could not be counted';
  return count === 0 ? 'no objects' : `${counted(count, 'object')}, such as ${examples.slice(0, 3).join(', ')}`;
}

function describeOrphan(orphan: Orphan): Description {
  const { formerOwner, count, hasFinalizers, users, unreadReleases } = orphan;
  const installer = `${formerOwner.kind} ${formerOwner.namespace}/${formerOwner.name}`;
  const doubt =
    unreadReleases.length > 0 ? `, unless HelmRelease ${listOf(unreadReleases, 3)} does, which was not read` : '';
  const objects = describeOrphanObjects(orphan);
  const problem = `${installer} installed this CRD${formerOwner.exists ? '' : ' and is gone'}, and nothing ships it any more${doubt}. It has ${objects}`;
  const brief = `from ${installer}; ${objects}${doubt && '; some charts were not read'}`;
  const userNames = [...new Set(users.map(({ kind, namespace, name }) => `${kind} ${namespace}/${name}`))];
  // No deletion is offered while anything may need the CRD. A release whose objects have lost theirs cannot be upgraded.
  if (userNames.length > 0)
    return { problem, brief, remedy: `Ship the CRD again, or take its objects out of ${listOf(userNames, 3)}` };
  if (formerOwner.exists) {
    const remedy = `${installer} still exists, and its operator may need the CRD. Ship the CRD again, from there or from a Kustomization. Delete it only if the operator has dropped that kind`;
    return { problem, brief, remedy };
  }
  const finalizers = hasFinalizers ? ', remove the finalizers that no operator will,' : ',';
  const steps = count === 0 ? 'delete it' : `save its objects${finalizers} and delete it along with them`;
  const remedy = `If no operator needs the CRD, ${steps}`;
  return { problem, brief, remedy, commands: saveAndDeleteCommands(hasFinalizers) };
}

function describeOldVersion(
  { old, storage }: AuditFinding & { kind: 'old-version' },
  release: AuditedRelease | undefined,
  isWholeCluster: boolean,
): Description {
  const names = old.join(', ');
  const isGuarded = release !== undefined && readConfig(release.helmRelease).policy === 'CreateReplace';
  return {
    problem: `status.storedVersions lists ${names} beside the storage version ${storage}, so no chart can drop ${names}`,
    brief: `${names} beside ${storage}`,
    remedy: isGuarded ? `Set crds.migrate: "true" ${IN_GIT}, or migrate now` : 'Migrate the objects',
    commands: migrateCommands(isWholeCluster),
  };
}

function describeUnusedForce({ version, isDeployed }: AuditFinding & { kind: 'unused-force' }): Description {
  const brief = `crds.force names ${version}, which ${isDeployed ? 'is deployed' : "is not the release's chart version"}`;
  return {
    problem: `${brief}. Whenever the release comes to that version, a loss of data is accepted unseen`,
    brief,
    remedy: `Remove the annotation crds.force ${IN_GIT}`,
  };
}

function describe({ finding, release }: FiledFinding, isWholeCluster: boolean): Description {
  const chartName = `${release?.chart?.name ?? ''} ${release?.chart?.version ?? ''}`;
  switch (finding.kind) {
    case 'held':
      return describeHeld(finding, release);
    case 'unreadable':
      return describeUnreadable(finding);
    case 'locked':
      return describeLocked(finding.unserved);
    case 'terminating':
      return describeTerminating(finding.objectWithFinalizer);
    case 'failing':
      return describeFailing(finding.failure);
    case 'unprotected':
      return describeUnprotected(finding.object, finding.protection);
    case 'outdated': {
      const lacking = lackingOf({ changes: finding.lacks });
      return {
        problem: `The CRD is behind chart ${chartName}, and lacks ${listOf(lacking, MOST_NAMES)}`,
        brief: `lacks ${listOf(lacking, 1, ' ')}`,
        ...describeCatchUp(finding.catchUp, release),
      };
    }
    case 'missing':
      return {
        problem: `Chart ${chartName} has this CRD, and the cluster does not`,
        brief: '',
        ...describeCatchUp(finding.catchUp, release),
      };
    case 'invalid': {
      const violations = describeValidity({ findings: finding.violations });
      return {
        problem: `Stored objects break the live schema: ${listOf(violations, MOST_NAMES, '; ')}`,
        brief: listOf(violations, 1, '; '),
        remedy: 'Correct those objects where they come from. As they are, they could not be created again',
      };
    }
    case 'not-rendered': {
      const { kind, count } = finding.objects;
      return {
        problem: `Chart ${chartName} would now render ${counted(count, `${kind} object`)} that it left out, because this CRD came after Helm last ran`,
        brief: counted(count, `${kind} object`),
        ...forceUpgrade('Have Helm render the chart again', release),
      };
    }
    case 'shared':
      return {
        problem: `The CRD is also shipped by HelmRelease ${listOf(finding.others, MOST_CRDS)}`,
        brief: `shipped by ${listOf([release?.release ?? '', ...finding.others].sort(), 4)}`,
        remedy: remedyForShared(finding),
      };
    case 'orphaned':
      return describeOrphan(finding.orphan);
    case 'old-version':
      return describeOldVersion(finding, release, isWholeCluster);
    case 'unused-force':
      return describeUnusedForce(finding);
    case 'not-compared': {
      const { cause, ...remedy } = describeGap(finding.gap);
      return { problem: `Not compared: ${cause}`, brief: cause, ...remedy };
    }
  }
}

export interface ReportScope {
  /** No namespace and no name limits the report. */
  readonly isWholeCluster: boolean;
  /** The `--context` that the user has passed, which each printed command needs too. */
  readonly context?: string;
}

/** The remedies of these kinds act on the CRD, which for a release with a kubeconfig is in another cluster. */
const ACTS_ON_CRD: readonly FindingKind[] = ['unreadable', 'locked', 'terminating', 'old-version'];

export function describeFinding(filed: FiledFinding, { isWholeCluster, context }: ReportScope): DescribedFinding {
  const { finding, release } = filed;
  const actsOnCrd =
    ACTS_ON_CRD.includes(finding.kind) || (finding.kind === 'not-compared' && finding.gap.cause === 'objects');
  const isRemote = actsOnCrd && release?.helmRelease.spec.kubeConfig !== undefined;
  const { remedy, commands, ...words } = describe(filed, isWholeCluster && !isRemote);
  return {
    ...words,
    kind: finding.kind,
    crd: finding.crd,
    release: release?.release,
    isNote: finding.kind === 'orphaned' && finding.orphan.count === 0,
    remedy:
      isRemote && commands ? `${remedy}, in the cluster at ${release.chart?.cluster ?? 'its spec.kubeConfig'}` : remedy,
    commands: commands && !isRemote ? inContext(commands, context) : commands,
  };
}

/** The problem and the remedy in one line, as JSON has them. */
export function messageOfFinding({ problem, remedy, commands, crd }: DescribedFinding): string {
  return `${problem}. ${remedy}${commands ? `: ${commands(crd === null ? [] : [crd]).join(' && ')}` : ''}`;
}
