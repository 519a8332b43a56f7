import type { Entry } from '../../chart/collect.ts';
import type { Exclusion } from '../../chart/exclusion.ts';
import { isKept, originLabels } from '../../crd/marks.ts';
import { allowedWrites, isObjection, isWithheld, KEEP, metadataPatch, type MetadataPatch } from '../../crd/plan.ts';
import type { CrdMetadata, LiveCrd, ReleaseId } from '../../crd/types.ts';
import type { Situation } from '../../crd/verdict.ts';
import { InputError, TransientError } from '../../errors.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, type KubeList } from '../../kube/objects.ts';
import { mapConcurrently } from '../concurrency.ts';
import type { Assessed, Assessment, Assessor } from './assess.ts';

/** Everything that is to happen to the CRDs of one release. `run` carries it out, and `plan` prints it. */
export interface Plan {
  readonly situation: Situation;
  readonly entries: readonly Entry[];
  readonly crds: readonly Assessed[];
  /** The live CRDs that carry the release's origin labels, shipped or not. */
  readonly owned: readonly CrdMetadata[];
  /** What helm-controller's own CRD handling would overwrite. The release is held for it. */
  readonly undercut: readonly string[];
  readonly held: boolean;
  readonly writes: readonly Assessed[];
  readonly patches: readonly { readonly live: CrdMetadata; readonly patch: MetadataPatch }[];
}

export interface PlanRequest extends Assessment {
  readonly entries: readonly Entry[];
  readonly exclusion: Exclusion;
  /** helm-controller would apply crds/ itself, and the gate can stop it. */
  readonly nativeApplies: boolean;
}

/** Served from the API server's cache. From etcd, a list by label would decode every CRD of the cluster. */
export async function listOwned(
  client: KubeClient,
  release: Pick<ReleaseId, 'namespace' | 'name'>,
): Promise<CrdMetadata[]> {
  const labelSelector = Object.entries(originLabels(release))
    .map((label) => label.join('='))
    .join(',');
  const query = { labelSelector, resourceVersion: '0' };
  const { items } = await client.request<KubeList<Pick<LiveCrd, 'metadata'>>>(crdPath(), {
    accept: METADATA_LIST,
    query,
  });
  return (items ?? []).map(({ metadata }) => metadata);
}

/** Checks the whole set of CRDs. Nothing is written. */
export async function makePlan(assessor: Assessor, request: PlanRequest): Promise<Plan> {
  const { entries, situation, exclusion } = request;
  const unsupported = entries.find(({ status }) => status === 'unsupported');
  if (unsupported)
    throw new InputError(
      `${unsupported.file}: CRD ${unsupported.manifest.name} cannot be applied: ${unsupported.reason}`,
    );

  const owned = await listOwned(request.target.client, situation.release);
  const included = entries.filter(({ status }) => status === 'included');
  const crds = await mapConcurrently(included, (entry) => assessor.assess(entry, request));
  const leaving = crds.find(({ live }) => live?.deletionTimestamp);
  if (leaving)
    throw new TransientError(
      `CRD ${leaving.name} is being deleted, and can be created again only when its objects are gone`,
    );

  const excluded = entries
    .filter(({ status, templated }) => status === 'excluded' && !templated)
    .map(({ manifest }) => manifest.name);
  const undercut =
    request.nativeApplies && situation.policy !== 'Skip'
      ? [...new Set(excluded), ...crds.filter(isWithheld).map(({ name }) => name)]
      : [];
  const held = undercut.length > 0 || crds.some(({ verdict }) => isObjection(verdict) && verdict.holds);
  const writes = allowedWrites(crds, held);

  // Helm deletes a CRD that leaves its manifest, unless the live one says to keep it.
  const unshipped = owned.filter(
    (live) =>
      !crds.some(({ name }) => name === live.name) &&
      !isKept(live) &&
      !exclusion.match(live.name) &&
      !live.annotations?.['helm.sh/hook'],
  );
  const patches = [
    ...unshipped.map((live) => ({ live, patch: KEEP })),
    ...crds.flatMap((crd) => {
      const patch = writes.includes(crd) ? undefined : metadataPatch(crd, situation);
      return patch && crd.live ? [{ live: crd.live, patch }] : [];
    }),
  ];
  return {
    situation,
    entries,
    crds,
    owned,
    undercut,
    held,
    writes,
    patches: held || situation.policy === 'Skip' ? [] : patches,
  };
}
