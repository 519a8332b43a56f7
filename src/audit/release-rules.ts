// The rules that look at one HelmRelease, and at its copy of each CRD.
import { stampOf } from '../crd/marks.ts';
import { baseVersion, readConfig } from '../flux/annotations.ts';
import { helmNamesOf, historyOf, isReady } from '../flux/release.ts';
import { describeClaim } from '../inventory/claims.ts';
import { keyOf } from '../kube/objects.ts';
import type { AuditedChart, AuditedCrd, AuditedRelease, ShippedCrd } from './audited.ts';
import { objectNotFrom } from './crd-rules.ts';
import { notCompared, type AuditFinding, type CatchUp, type Protection } from './findings.ts';

/** The live CRDs, by uid. */
export type LiveCrds = ReadonlyMap<string, AuditedCrd>;

interface Copy {
  readonly audited: AuditedRelease;
  readonly chart: AuditedChart;
  readonly shipped: ShippedCrd;
  readonly live: AuditedCrd | undefined;
}

type CopyRule = (copy: Copy) => AuditFinding | undefined;

const copiesOf = (audited: AuditedRelease, crds: LiveCrds): Copy[] => {
  const { chart } = audited;
  return (
    chart?.crds.map((shipped) => ({ audited, chart, shipped, live: crds.get(shipped.live?.metadata.uid ?? '') })) ?? []
  );
};

/** Names the Helm release that an uninstall would remove, which is the latest revision's even after a rename. */
function helmReleaseIn({ helmRelease }: AuditedRelease): string {
  const [latest] = historyOf(helmRelease);
  const { helmName, helmNamespace } = helmNamesOf(helmRelease);
  return describeClaim({ kind: 'Helm', name: latest?.name ?? helmName, namespace: latest?.namespace ?? helmNamespace });
}

function protectionFor({ helmRelease, keepValue }: AuditedRelease): Protection {
  if (keepValue !== undefined) return { by: 'value', value: keepValue };
  return { by: 'component', needsPolicy: readConfig(helmRelease).policy === undefined };
}

/** Lists the CRDs that an uninstall would delete along with objects that the release would not create again. */
export function unprotectedCrdsOf(audited: AuditedRelease, crds: LiveCrds): { crd: string; object: string }[] {
  return copiesOf(audited, crds).flatMap(({ shipped: { name, deletes }, live }) => {
    const isAtRisk = deletes && readConfig(audited.helmRelease).exclusion.match(name) === undefined;
    const object = isAtRisk && live && !live.isGuarded ? objectNotFrom(helmReleaseIn(audited), live) : undefined;
    return object === undefined ? [] : [{ crd: name, object }];
  });
}

/** Returns the CRD's owner, unless that is this release or the Helm release that it makes. */
function otherOwnerOf({ audited, live }: Copy): string | undefined {
  const owner = live?.owner && describeClaim(live.owner);
  return owner === `HelmRelease ${audited.release}` || owner === helmReleaseIn(audited) ? undefined : owner;
}

function catchUpOf(copy: Copy): CatchUp {
  const { audited, chart, shipped } = copy;
  const owner = otherOwnerOf(copy);
  if (!chart.deployed && !shipped.live) return { by: 'install' };
  if (owner !== undefined) return { by: 'other-owner', owner };
  if (shipped.via === 'template') return { by: 'helm' };
  const { policy } = readConfig(audited.helmRelease);
  if (policy === undefined && chart.fluxOverwritesCrds) return { by: 'flux' };
  return { by: policy === 'CreateReplace' ? 'sidecar' : 'nobody' };
}

const outdated: CopyRule = (copy) => {
  const { name, lacks = [] } = copy.shipped;
  return lacks.length > 0 ? { kind: 'outdated', crd: name, lacks, catchUp: catchUpOf(copy) } : undefined;
};

const missing: CopyRule = (copy) => {
  const { name, lacks, live } = copy.shipped;
  return lacks && !live ? { kind: 'missing', crd: name, catchUp: catchUpOf(copy) } : undefined;
};

/** Two kubeconfigs may name one cluster differently, so a CRD that exists is known by its uid. */
const identityOf = ({ chart, shipped }: Copy): string =>
  shipped.live?.metadata.uid ?? `${chart.cluster} ${shipped.name}`;

/** `copies` are all copies of this CRD, with this one among them. */
function shared({ audited, shipped, live }: Copy, copies: readonly Copy[]): AuditFinding | undefined {
  // An owner whose chart could not be read is still known from the CRD's labels.
  const owner = live?.owner?.kind === 'HelmRelease' ? [keyOf(live.owner)] : [];
  const releases = new Set([...copies.map((copy) => copy.audited.release), ...owner]);
  const others = [...releases].filter((release) => release !== audited.release);
  const templatedBy = copies.filter((copy) => copy.shipped.via === 'template').map((copy) => copy.audited.release);
  const hasCopyInCrds = templatedBy.length < copies.length;
  return others.length > 0 ? { kind: 'shared', crd: shipped.name, others, templatedBy, hasCopyInCrds } : undefined;
}

/** Without Helm's record, the managedFields of the release's objects can still show that it may be locked. */
function mayBeLocked({ release, recordGap }: AuditedRelease, crds: LiveCrds): AuditFinding[] {
  if (!recordGap) return [];
  const suspects = [...crds.values()].filter(({ crd, objects }) =>
    objects.groups.some(
      ({ creators, helmVersions }) =>
        creators.includes(`HelmRelease ${release}`) && helmVersions.some((version) => !crd.served.includes(version)),
    ),
  );
  return suspects.map(({ crd }) => notCompared({ ...recordGap, crd: crd.name }));
}

/** A `crds.force` is needed only until its chart version is deployed, and the CRDs have become the chart's. */
function unusedForce({ helmRelease, chart }: AuditedRelease): AuditFinding[] {
  const { force } = readConfig(helmRelease);
  if (force === undefined || !chart) return [];
  const deployed = chart.deployed && isReady(helmRelease) ? chart.version : undefined;
  const wanted = chart.sourceVersion ?? deployed;
  if (wanted === undefined) return [];
  const isDeployed = deployed !== undefined && baseVersion(deployed) === force;
  const awaitsSidecar = chart.crds.some(
    ({ live, lacks = [] }) => lacks.length > 0 || (live && stampOf(live.metadata)?.digest.includes('+')),
  );
  const isNeeded = baseVersion(wanted) === force && (!isDeployed || awaitsSidecar);
  return isNeeded ? [] : [{ kind: 'unused-force', crd: null, version: force, isDeployed }];
}

/** Returns a function that lists the findings of one of these releases. */
export function releaseRules(
  all: readonly AuditedRelease[],
  crds: LiveCrds,
): (audited: AuditedRelease) => AuditFinding[] {
  // A hook is left to Helm, which applies it without taking the CRD from anyone.
  const comparedCopiesOf = (audited: AuditedRelease): Copy[] =>
    copiesOf(audited, crds).filter(({ shipped }) => shipped.via !== 'hook');
  const copiesByCrd = Map.groupBy(all.flatMap(comparedCopiesOf), identityOf);
  return (audited) => {
    const { hold, unserved = [], unrendered = [], gaps } = audited;
    return [
      ...(hold ? [{ kind: 'held', crd: null, hold } as const] : []),
      ...unserved.map((kind) => ({ kind: 'locked', crd: kind.crd?.name ?? null, unserved: kind }) as const),
      ...unprotectedCrdsOf(audited, crds).map(
        (found) => ({ kind: 'unprotected', ...found, protection: protectionFor(audited) }) as const,
      ),
      ...comparedCopiesOf(audited).flatMap((copy) =>
        [outdated(copy), missing(copy), shared(copy, copiesByCrd.get(identityOf(copy)) ?? [])].filter(
          (finding) => finding !== undefined,
        ),
      ),
      ...unrendered.map((objects) => ({ kind: 'not-rendered', crd: objects.crd, objects }) as const),
      ...unusedForce(audited),
      ...mayBeLocked(audited, crds),
      ...gaps.map(notCompared),
    ];
  };
}
