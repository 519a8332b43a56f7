// Pairs each CRD that a HelmRelease has deployed with the live CRD, and compares the two as the sidecar does.
import { selectCrds, type ChartObject } from '../../chart/collect.ts';
import { compare } from '../../crd/compare.ts';
import { HELM_FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import { originOf } from '../../crd/marks.ts';
import { readSpec } from '../../crd/types.ts';
import { InputError } from '../../errors.ts';
import { isReady, releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterCrd, ClusterCrds } from '../../inventory/cluster-crds.ts';
import { keyOf } from '../../kube/objects.ts';
import { withPaths, type PlannedChange } from '../../plan/plan.ts';
import type { ShippedCrd } from '../../audit/audited.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import type { DeployedCrds } from '../cluster/deployed.ts';
import type { Manifest } from '../../chart/manifests.ts';
import { deletedByUninstall } from '../../plan/deletion/uninstall.ts';

export interface ShipmentFacts {
  /** The CRDs that are hooks in Helm's record. */
  readonly hooks: readonly string[];
  /** The CRDs in the manifest that an uninstall would delete. */
  readonly inLatestManifest: readonly Manifest[];
  /** A templated CRD is not compared if nobody but this release's Helm has written its versions. */
  readonly skipsUntouchedTemplates: boolean;
}

/** Excluding a templated CRD does not stop Helm from applying it. */
const isShipped = ({ status, templated }: ChartObject): boolean =>
  status === 'included' || status === 'hook' || (status === 'excluded' && templated);

function shipmentOf({ status, templated, manifest }: ChartObject): Pick<ShippedCrd, 'via' | 'marks'> {
  if (status === 'hook') return { via: 'hook' };
  // Helm's manifest has the marks that helm-controller adds, so only a copy in crds/ shows what the chart ships.
  return templated
    ? { via: 'template' }
    : { via: 'crds', marks: { labels: manifest.labels, annotations: manifest.annotations } };
}

/** `spec.versions` is one atomic field, so anyone who changes a schema becomes its manager. */
function isAsHelmLeftIt({ metadata }: ClusterCrd, release: HelmRelease): boolean {
  const origin = originOf(metadata);
  const managers = metadata.managedFields?.filter((owner) => owns(owner, 'spec', 'versions')) ?? [];
  const isHelms = managers.length > 0 && managers.every(({ manager }) => manager === HELM_FIELD_MANAGER);
  return isHelms && origin !== undefined && keyOf(origin) === releaseKey(release) && isReady(release);
}

function lackedBy(live: ClusterCrd | undefined, { manifest, file, status, reason }: ChartObject): PlannedChange[] {
  const where = `${file}: CRD ${manifest.name}`;
  if (status === 'unsupported') throw new InputError(`${where} cannot be applied: ${reason}`);
  const changes = live && compare(live.read(), readSpec(manifest.readSpec(), where)).changes;
  return withPaths(changes?.filter(({ kind }) => kind === 'added'));
}

export async function readShippedCrds(
  deployed: DeployedCrds,
  cluster: ClusterCrds,
  { hooks, inLatestManifest, skipsUntouchedTemplates }: ShipmentFacts,
): Promise<{ crds: ShippedCrd[]; gaps: Gap[] }> {
  const { chart, exactCopies, likelyCopies } = deployed;
  const deleted = deletedByUninstall(inLatestManifest).map(({ name }) => name);
  const gaps = [...deployed.gaps];
  const crds = new Map<string, ShippedCrd>();
  for (const [index, copy] of selectCrds([...exactCopies, ...likelyCopies], chart.config.exclusion).entries()) {
    const { name } = copy.manifest;
    const isComparable = index < exactCopies.length && (copy.status === 'included' || copy.status === 'unsupported');
    if (crds.has(name) || (!isComparable && !isShipped(copy))) continue;
    const live = await cluster.find(name);
    const shipped = { ...shipmentOf(copy), name, live, deletes: deleted.includes(name) };
    crds.set(name, shipped);
    const isUntouchedTemplate = copy.templated && live !== undefined && isAsHelmLeftIt(live, chart.release);
    if (!isComparable || (skipsUntouchedTemplates && isUntouchedTemplate)) continue;
    try {
      crds.set(name, { ...shipped, lacks: lackedBy(live, copy) });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      gaps.push(gapOf(copy.templated ? 'render' : 'error', error));
    }
  }
  // Helm's manifest has no hooks, and a failed upgrade may have brought CRDs that the deployed chart lacks.
  for (const name of [...deleted, ...hooks].filter((other) => !crds.has(other))) {
    const deletes = deleted.includes(name);
    crds.set(name, { name, via: deletes ? 'template' : 'hook', deletes, live: await cluster.find(name) });
  }
  return { crds: [...crds.values()], gaps };
}
