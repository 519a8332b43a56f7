// The words for the findings of `flux-crds audit`, each with its remedy.
import type { AuditFinding, CatchUp, ReleaseFindings } from '../audit/rules.ts';
import { describeGap } from './audit-gaps.ts';
import { lackingOf, listOf, MOST_CRDS, MOST_NAMES } from './wording.ts';

/** The kinds of finding, the worst first. */
export const FINDING_KINDS: Readonly<Record<AuditFinding['kind'], string>> = {
  unprotected: 'an uninstall would delete the CRD with all its objects',
  outdated: 'the CRD lacks fields or versions that the deployed chart has',
  missing: 'the chart has the CRD, and the cluster does not',
  shared: 'several releases ship the CRD',
  'old-version': 'objects may still be stored in an old version',
  'not-compared': 'a check could not run',
};

export interface DescribedFinding {
  readonly kind: AuditFinding['kind'];
  readonly crd: string | null;
  readonly problem: string;
  /** A short form of `problem`, for a line that already shows the kind, the releases and the CRD. */
  readonly brief: string;
  readonly remedy: string;
  /** The remedy is a command to which the names of one or more CRDs are appended. */
  readonly takesCrd?: boolean;
}

export interface DescribedRelease {
  readonly release: string;
  readonly findings: readonly DescribedFinding[];
}

function describeCatchUp(catchUp: CatchUp, release: string): string {
  const [namespace = '', name = ''] = release.split('/');
  switch (catchUp.by) {
    case 'install':
      return 'The release is not installed. See why with: flux get helmreleases -A';
    case 'other-owner':
      return `Upgrade it through ${catchUp.owner}, which manages it`;
    case 'helm':
      return `Have Helm apply it: flux reconcile helmrelease ${name} -n ${namespace} --force`;
    case 'sidecar':
      return `See what the sidecar would do, and why: flux-crds plan --release ${release}`;
    case 'nobody':
      return 'Install flux-crds with kustomize/releases, and set the annotation crds.policy: CreateReplace';
  }
}

function describeFinding(
  finding: AuditFinding,
  { release, chart }: ReleaseFindings,
): Omit<DescribedFinding, 'kind' | 'crd'> {
  const chartName = `${chart?.name ?? ''} ${chart?.version ?? ''}`;
  switch (finding.kind) {
    case 'unprotected':
      return {
        problem: `An uninstall would delete this templated CRD with all its objects, such as ${finding.object}`,
        brief: `such as ${finding.object}`,
        remedy: "Set the chart's own value that keeps CRDs, or set crds.policy and add kustomize/keep-crds",
      };
    case 'outdated': {
      const lacking = lackingOf({ changes: finding.lacks });
      return {
        problem: `The CRD is behind chart ${chartName}, and lacks ${listOf(lacking, MOST_NAMES)}`,
        brief: `lacks ${listOf(lacking, 1, ' ')}`,
        remedy: describeCatchUp(finding.catchUp, release),
      };
    }
    case 'missing':
      return {
        problem: `Chart ${chartName} has this CRD, and the cluster does not`,
        brief: '',
        remedy: describeCatchUp(finding.catchUp, release),
      };
    case 'shared':
      return {
        problem: `The CRD is also shipped by HelmRelease ${listOf(finding.others, MOST_CRDS)}`,
        brief: `shipped by ${listOf([release, ...finding.others].sort(), 4)}`,
        remedy: `Leave it to one release: switch it off in the others' values${finding.templated ? '' : ', or name it in their crds.exclude'}`,
      };
    case 'old-version': {
      const old = finding.old.join(', ');
      return {
        problem: `status.storedVersions lists ${old} beside the storage version ${finding.storage}, so no chart can drop ${old}`,
        brief: `${old} beside ${finding.storage}`,
        remedy: 'Set crds.migrate: "true" before a chart drops the version, or migrate now: flux-crds migrate',
        takesCrd: true,
      };
    }
    case 'not-compared': {
      const [cause, remedy] = describeGap(finding.gap);
      return { problem: `Not compared: ${cause}`, brief: cause, remedy };
    }
  }
}

export const describeFindings = (found: ReleaseFindings): DescribedRelease => ({
  release: found.release,
  findings: found.findings.map((finding) => ({
    kind: finding.kind,
    crd: 'gap' in finding ? (finding.gap.crd ?? null) : finding.crd,
    ...describeFinding(finding, found),
  })),
});
