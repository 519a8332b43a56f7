// The words for the findings of `audit` and `status`, each with its remedy. e2e/cli/audit-remedies.test.ts follows them.
import type { AuditedCrd, AuditedRelease, UnservedKind } from '../audit/audited.ts';
import type { Finding, FindingKind } from '../audit/findings.ts';
import { versionIn } from '../crd/versions.ts';
import { readConfig } from '../flux/annotations.ts';
import { pruneProtectionOf } from '../flux/apply-settings.ts';
import { describeClaim } from '../inventory/claims.ts';
import type { FailedApply } from '../inventory/failed-applies.ts';
import {
  dropWebhookCommands,
  inContext,
  migrateCommands,
  saveCommands,
  serveAgainCommand,
  type Commands,
  type Remedy,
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

interface Description extends Remedy {
  readonly problem: string;
  /** A short form of `problem`, for a line that already shows the kind, the releases and the CRD. */
  readonly brief: string;
}

export interface DescribedFinding extends Description, Pick<Finding, 'kind' | 'crd'> {
  /** The HelmRelease that the finding is filed under, as `namespace/name`. */
  readonly release?: string;
  /** A note is shown like a finding, and leaves the exit code alone. */
  readonly isNote: boolean;
}

const SET_POLICY = `the annotation crds.policy: CreateReplace ${IN_GIT}`;

/** `flux reconcile` refuses a suspended release. */
function forceUpgrade(remedy: string, { helmRelease: { metadata, spec } }: AuditedRelease): Remedy {
  const target = `helmrelease ${metadata.name} -n ${metadata.namespace}`;
  const reconcile = `flux reconcile ${target} --force`;
  return { remedy, commands: () => (spec.suspend ? [`flux resume ${target}`, reconcile] : [reconcile]) };
}

const showPlan = (remedy: string, { release }: AuditedRelease): Remedy => ({
  remedy,
  commands: () => [`flux-crds plan --release ${release}`],
});

/** Says who can bring a CRD up to the chart's copy. */
function catchUp({ release, chart, shipped, otherOwner }: Finding & { kind: 'outdated' | 'missing' }): Remedy {
  const { policy } = readConfig(release.helmRelease);
  if (!chart.deployed && !shipped.live)
    return { remedy: 'The release is not installed. See why with', commands: () => ['flux get helmreleases -A'] };
  if (otherOwner !== undefined) return { remedy: `Upgrade it through ${otherOwner}, which manages it` };
  if (shipped.via === 'template') return forceUpgrade('Have Helm apply it', release);
  if (policy === 'CreateReplace') return showPlan('See what the sidecar would do, and why', release);
  const withSidecar = `With the sidecar installed, set ${SET_POLICY}`;
  if (policy !== undefined || !chart.fluxOverwritesCrds) return { remedy: withSidecar };
  return forceUpgrade(
    `${withSidecar}. Without it, Flux overwrites this release's CRDs on each upgrade, and objects lose any field that the chart lacks. To have it do so now`,
    release,
  );
}

function describeUnprotected({ object, applier, release }: Finding & { kind: 'unprotected' }): Description {
  const brief = `such as ${object}`;
  if (applier) {
    const remedy =
      applier.kind === 'Kustomization'
        ? `Annotate the CRD with ${pruneProtectionOf(applier.kind)}, through the Kustomization's spec.patches. If its source is a repository of yours, the component kustomize/keep-crds does that too`
        : `Annotate the CRD in its ${applier.kind} with ${pruneProtectionOf('ResourceSet')}`;
    const problem = `${describeClaim(applier)} would prune this CRD with all its objects, ${brief}`;
    return { problem, brief: `pruned by ${describeClaim(applier)}, ${brief}`, remedy };
  }
  const problem = `An uninstall would delete this templated CRD with all its objects, ${brief}`;
  if (release?.keepValue) return { problem, brief, remedy: `Set the chart's value ${release.keepValue}` };
  // The component acts only on a release that has `crds.policy`.
  const start = release && readConfig(release.helmRelease).policy ? 'Add' : `Set ${SET_POLICY}, and add`;
  return { problem, brief, remedy: `${start} the component kustomize/keep-crds` };
}

function causeAndRemedyOf({ apiVersion, kind, field, crd, migrateTo, deployer }: FailedApply): [cause: string, Remedy] {
  if (crd === null) {
    const cause = `the cluster has no CRD for ${kind}${apiVersion && ` in ${apiVersion}`}`;
    return [cause, { remedy: 'Deploy the CRD first, or correct the kind' }];
  }
  if (field === '') {
    const remedy = 'Deploy a CRD that serves the version, or move the objects to a version that is served';
    return [`the CRD of ${kind} does not serve ${apiVersion || 'any version'}`, { remedy }];
  }
  const cause = `the CRD of ${kind} has no ${field.slice(1)} in ${apiVersion}`;
  if (migrateTo === undefined)
    return [cause, { remedy: 'Deploy a CRD that has the field, or take the field out of the manifests or values' }];
  // A Kustomization tries again by itself, and a HelmRelease that has used up its retries does not.
  const reset = `flux reconcile helmrelease ${deployer.name} -n ${deployer.namespace} --reset`;
  const retry = deployer.kind === 'HelmRelease' ? [reset] : [];
  const commands: Commands = (crds) => [`flux-crds migrate ${crds.join(' ')} --to ${migrateTo}`, ...retry];
  return [`${cause}, which an object's managedFields still name`, { remedy: 'Migrate the objects', commands }];
}

export function describeFailure(failure: FailedApply): Description {
  const [cause, remedy] = causeAndRemedyOf(failure);
  const problem = `${describeClaim(failure.deployer)} fails, because ${cause}`;
  return { problem, brief: failure.deployer.kind === 'HelmRelease' ? cause : problem, ...remedy };
}

/** Values can switch off a template and not a file in crds/, and `crds.exclude` does the reverse. */
function describeShared({ release, others, copies }: Finding & { kind: 'shared' }): Description {
  const templatedBy = copies.filter(({ shipped }) => shipped.via === 'template').map((copy) => copy.release.release);
  const hasCopyInCrds = templatedBy.length < copies.length;
  const [onlyTemplater = 'the release whose copy has all that the others need'] =
    templatedBy.length === 1 ? templatedBy : [];
  const steps = [`Leave it to ${onlyTemplater}`];
  if (templatedBy.length > 1 || !hasCopyInCrds)
    steps.push(
      "First deploy each release that templates it with crds.policy: CreateReplace and kustomize/keep-crds, or Helm deletes the CRD. Then, if their charts allow, switch it off in the others' values",
    );
  if (hasCopyInCrds)
    steps.push(
      'Give the others that have it in crds/ the annotation crds.policy: CreateReplace and the component kustomize/releases, and name the CRD in their crds.exclude',
    );
  return {
    problem: `The CRD is also shipped by HelmRelease ${listOf(others, MOST_CRDS)}`,
    brief: `shipped by ${listOf([release.release, ...others].sort(), 4)}`,
    remedy: steps.join('. '),
  };
}

function describeHeld({ hold: { answer, crds }, release }: Finding & { kind: 'held' }): Description {
  const noted = crds.length > 0 ? `it is about ${listOf(crds, MOST_CRDS)}` : 'its events have the cause';
  // The gate's answer starts with the name of the release that it holds.
  const brief = answer?.replace(`${release.release}: `, '').replace(/(?<!\.)\.$/, '') ?? noted;
  return { problem: `The sidecar holds this release: ${brief}`, brief, ...showPlan('See the whole plan', release) };
}

function describeUnreadable({ crd: { webhook }, unreadable }: AuditedCrd): Description {
  const { cause = '', byWebhook } = unreadable ?? {};
  const words = { problem: `The objects cannot be listed: ${cause}`, brief: cause };
  if (!webhook || !byWebhook)
    return { ...words, remedy: 'Correct the CRD where it comes from, so that it serves its stored objects' };
  const operator = webhook.service ? `the operator behind Service ${webhook.service}` : 'its operator';
  const remedy = `Bring back ${operator}. If that is gone for good, switch conversion off, after which a write of an object loses the fields that its new version lacks`;
  return { ...words, remedy, commands: dropWebhookCommands };
}

function describeLocked({ apiVersion, kind, crd }: UnservedKind): Description {
  const brief = `has a ${kind} in ${apiVersion}`;
  const problem = `Helm's record of the release ${brief}, which is no longer served, so every upgrade fails`;
  if (!crd) {
    const remedy = `If ${kind} came from a CRD, install that again. Otherwise rewrite Helm's record with the plugin helm-mapkubeapis`;
    return { problem, brief, remedy };
  }
  const version = versionIn({ apiVersion });
  const remedy = `Serve ${version} again, until the release is upgraded to a chart that uses ${crd.served.join(' or ')}`;
  return { problem, brief, remedy, commands: () => [serveAgainCommand(crd, version)] };
}

const objectWithFinalizer = ({ objects }: AuditedCrd): string | undefined =>
  objects.groups.find(({ hasFinalizers }) => hasFinalizers)?.objects[0];

function describeTerminating(live: AuditedCrd): Description {
  const problem = 'The CRD is being deleted, which cannot be called off';
  const object = objectWithFinalizer(live);
  if (object === undefined) {
    const remedy = 'If it does not go, look at its finalizers and conditions';
    return { problem, brief: '', remedy, commands: (crds) => [`kubectl describe crd ${crds.join(' ')}`] };
  }
  const brief = `waits for finalizers, as on ${object}`;
  const remedy =
    'Let its operator finish. If that is gone, save the objects and remove the finalizers. You then lose the objects, and what they manage is left behind';
  return { problem: `${problem}, and ${brief}`, brief, remedy, commands: (crds) => saveCommands(crds, true) };
}

function describeObjects({ objects: { count, groups } }: AuditedCrd): string {
  if (count === undefined) return 'objects that could not be counted';
  const examples = groups.flatMap(({ objects }) => objects).slice(0, 3);
  return count === 0 ? 'no objects' : `${counted(count, 'object')}, such as ${examples.join(', ')}`;
}

/** No deletion is offered while anything may need the CRD. A release whose objects have lost theirs cannot be upgraded. */
function remedyForOrphan({ live, formerOwner, unreadReleases }: Finding & { kind: 'orphaned' }): Remedy {
  const users = [...new Set(live.applied.map(({ deployer }) => describeClaim(deployer)))];
  if (users.length > 0) return { remedy: `Ship the CRD again, or take its objects out of ${listOf(users, 3)}` };
  if (formerOwner.exists)
    return {
      remedy: `${describeClaim(formerOwner)} still exists, and its operator may need the CRD. Ship the CRD again, from there or from a Kustomization. Delete it only if the operator has dropped that kind`,
    };
  if (unreadReleases.length > 0)
    return { remedy: `Keep the CRD until an audit has read HelmRelease ${listOf(unreadReleases, 3)}` };
  const hasFinalizers = objectWithFinalizer(live) !== undefined;
  const finalizers = hasFinalizers ? ', remove the finalizers that no operator will,' : ',';
  const steps = live.objects.count === 0 ? 'delete it' : `save its objects${finalizers} and delete it along with them`;
  return {
    remedy: `If no operator needs the CRD, ${steps}`,
    commands: (crds) => [...saveCommands(crds, hasFinalizers), `kubectl delete crd ${crds.join(' ')}`],
  };
}

function describeOrphan(finding: Finding & { kind: 'orphaned' }): Description {
  const { live, formerOwner, unreadReleases } = finding;
  const installer = describeClaim(formerOwner);
  const doubt =
    unreadReleases.length > 0 ? `, unless HelmRelease ${listOf(unreadReleases, 3)} does, which was not read` : '';
  return {
    problem: `${installer} installed this CRD${formerOwner.exists ? '' : ' and is gone'}, and nothing ships it any more${doubt}. It has ${describeObjects(live)}`,
    brief: `from ${installer}; ${describeObjects(live)}${doubt && '; some charts were not read'}`,
    ...remedyForOrphan(finding),
  };
}

function describeOldVersion({ crd }: AuditedCrd, { release }: Finding, isWholeCluster: boolean): Description {
  const old = crd.stored.filter((version) => version !== crd.storage).join(', ');
  const sidecarCanMigrate = release !== undefined && readConfig(release.helmRelease).policy === 'CreateReplace';
  return {
    problem: `status.storedVersions lists ${old} beside the storage version ${crd.storage}, so no chart can drop ${old}`,
    brief: `${old} beside ${crd.storage}`,
    remedy: sidecarCanMigrate ? `Set crds.migrate: "true" ${IN_GIT}, or migrate now` : 'Migrate the objects',
    commands: migrateCommands(isWholeCluster),
  };
}

function describe(finding: Finding, isWholeCluster: boolean): Description {
  const chartName = `${finding.release?.chart?.name ?? ''} ${finding.release?.chart?.version ?? ''}`;
  switch (finding.kind) {
    case 'held':
      return describeHeld(finding);
    case 'unreadable':
      return describeUnreadable(finding.live);
    case 'locked':
      return describeLocked(finding.unserved);
    case 'terminating':
      return describeTerminating(finding.live);
    case 'failing':
      return describeFailure(finding.failure);
    case 'unprotected':
      return describeUnprotected(finding);
    case 'outdated': {
      const lacking = lackingOf({ changes: finding.shipped.lacks ?? [] });
      const problem = `The CRD is behind chart ${chartName}, and lacks ${listOf(lacking, MOST_NAMES)}`;
      return { problem, brief: `lacks ${listOf(lacking, 1, ' ')}`, ...catchUp(finding) };
    }
    case 'missing':
      return { problem: `Chart ${chartName} has this CRD, and the cluster does not`, brief: '', ...catchUp(finding) };
    case 'invalid': {
      const violations = describeValidity({ findings: finding.live.violations });
      return {
        problem: `Stored objects break the live schema: ${listOf(violations, MOST_NAMES, '; ')}`,
        brief: listOf(violations, 1, '; '),
        remedy: 'Correct those objects where they come from. As they are, they could not be created again',
      };
    }
    case 'not-rendered': {
      const brief = counted(finding.objects.count, `${finding.objects.kind} object`);
      const problem = `Chart ${chartName} would now render ${brief} that it left out, because this CRD came after Helm last ran`;
      return { problem, brief, ...forceUpgrade('Have Helm render the chart again', finding.release) };
    }
    case 'shared':
      return describeShared(finding);
    case 'orphaned':
      return describeOrphan(finding);
    case 'old-version':
      return describeOldVersion(finding.live, finding, isWholeCluster);
    case 'unused-force': {
      const brief = `crds.force names ${finding.version}, which ${finding.isDeployed ? 'is deployed' : "is not the release's chart version"}`;
      const problem = `${brief}. Whenever the release comes to that version, a loss of data is accepted unseen`;
      return { problem, brief, remedy: `Remove the annotation crds.force ${IN_GIT}` };
    }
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

export function describeFinding(finding: Finding, { isWholeCluster, context }: ReportScope): DescribedFinding {
  const { kind, crd, release } = finding;
  const actsOnCrd = ACTS_ON_CRD.includes(kind) || (finding.kind === 'not-compared' && finding.gap.cause === 'objects');
  const isRemote = actsOnCrd && release?.helmRelease.spec.kubeConfig !== undefined;
  const { remedy, commands, ...words } = describe(finding, isWholeCluster && !isRemote);
  return {
    ...words,
    kind,
    crd,
    release: release?.release,
    isNote: finding.kind === 'orphaned' && finding.live.objects.count === 0,
    remedy:
      isRemote && commands ? `${remedy}, in the cluster at ${release.chart?.cluster ?? 'its spec.kubeConfig'}` : remedy,
    commands: commands && !isRemote ? inContext(commands, context) : commands,
  };
}

/** The problem and the remedy in one line, as JSON has them. */
export function messageOfFinding({ problem, remedy, commands, crd }: DescribedFinding): string {
  return `${problem}. ${remedy}${commands ? `: ${commands(crd === null ? [] : [crd]).join(' && ')}` : ''}`;
}
