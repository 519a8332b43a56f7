// Answers an update of a CRD. The guard never denies one: it patches the fields that are in use back in.
import { poll } from '../../apply/served.ts';
import { withTimeout } from '../../concurrency.ts';
import { compare, type Comparison } from '../../crd/compare.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER, MARKS_FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import { hasKeptFields, KEPT_BY, KEPT_FIELDS, keptFieldsOf } from '../../crd/guard-marks.ts';
import { LossTally, type StoredObject } from '../../crd/losses.ts';
import { foreseeRejection } from '../../crd/rejection.ts';
import { reversibleMove, notedMove } from '../../crd/storage-move.ts';
import type { CrdMetadata, CrdSpec, LiveCrd, Marks } from '../../crd/types.ts';
import { FLUX_APPLIERS } from '../../crd/value-writers.ts';
import { storageOf } from '../../crd/versions.ts';
import { exceedsEtcdLimit } from '../../crd/write.ts';
import { hasStatus } from '../../errors.ts';
import { asksForChecks } from '../../flux/annotations.ts';
import { guardCoverageOf } from '../../flux/guard.ts';
import { conditionOf } from '../../flux/types.ts';
import { digestOf, sameJson } from '../../json.ts';
import { METADATA } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';
import { stillBlocks } from '../../observe/cluster/blocking-object.ts';
import { inspectObjects } from '../../observe/cluster/stored-objects.ts';
import type { ObjectLosses } from '../../plan/facts.ts';
import { fieldsToKeep, formsThatKeep, lossesIn } from '../../plan/form/keeping.ts';
import { forcedLossReport, keptFieldsReport } from '../../report/guard.ts';
import { Checks, type Finding } from './checks.ts';
import { OBJECTS_DEADLINE_MS, TOO_SLOW, type GuardContext } from './context.ts';
import { ownerClaimsOn, readOwner, readOwners, type GuardOwner } from '../../inventory/guard-owners.ts';
import { isOrphaned } from './owner.ts';
import { ALLOW, type Admission, type AdmissionRequest, type PatchOperation } from './server.ts';
import { readCrdMetadata } from '../../observe/cluster/live-crds.ts';

export type UpdateRequest = AdmissionRequest & { readonly desired: LiveCrd };

/** The spec that takes the place of the writer's, and the fields that it has in addition. */
interface Kept {
  readonly spec: CrdSpec;
  readonly fields: readonly string[];
}

/** The dry runs of the patched spec get until this long after the request has come. */
const DRY_RUNS_DEADLINE_MS = 9000;
const MOST_NOTED_FIELDS = 20;
const WRITE_LANDS_MS = 15_000;
const OWNER_FINISHES_MS = 600_000;

/** Whether the writer has applied this part of the CRD, as opposed to leaving it as it found it. */
const applies = ({ desired, fieldManager }: UpdateRequest, ...path: string[]): boolean =>
  desired.metadata.managedFields?.some(
    (owner) => owner.manager === fieldManager && owner.operation === 'Apply' && owns(owner, ...path),
  ) ?? false;

/** Returns the CRD's annotations with the guard's own brought up to date. */
function annotationsAfter(request: UpdateRequest, kept: Kept | undefined): Marks['annotations'] {
  const { live, desired, fieldManager } = request;
  const annotations = new Map(Object.entries(desired.metadata.annotations ?? {}));
  // The sidecar's own apply includes the kept fields, whereas another writer's shows that its copy has them again.
  const writerHasTheFields = applies(request, 'spec', 'versions') && !isOwnWrite(request);
  if (kept) annotations.set(KEPT_FIELDS, kept.fields.slice(0, MOST_NOTED_FIELDS).join(' '));
  else if (writerHasTheFields || !sameJson(live.spec, desired.spec)) annotations.delete(KEPT_FIELDS);

  // Flux has the CRD in Git again, so it may prune it again, unless Git itself now says otherwise.
  const pruneSetting = annotations.get(KEPT_BY);
  if (pruneSetting !== undefined && FLUX_APPLIERS.has(fieldManager)) {
    annotations.delete(KEPT_BY);
    if (!applies(request, 'metadata', 'annotations', pruneSetting)) annotations.delete(pruneSetting);
  }
  return Object.fromEntries(annotations);
}

/** A writer that replaces the whole CRD drops Flux's labels, without which its next write would pass the guard by. */
function ownerLabelsDropped({ live, desired }: UpdateRequest): [string, string][] {
  if (ownerClaimsOn(desired.metadata).length > 0) return [];
  const isOwnerLabel = (key: string): boolean =>
    FLUX_APPLIERS.values().some(({ group }) => key.startsWith(`${group}/`));
  return Object.entries(live.metadata.labels ?? {}).filter(([key]) => isOwnerLabel(key));
}

function patchFor(request: UpdateRequest, kept: Kept | undefined): PatchOperation[] {
  const { metadata } = request.desired;
  const set = (path: string, value: unknown): PatchOperation => ({ op: 'add', path, value });
  const annotations = annotationsAfter(request, kept);
  const labels = kept ? ownerLabelsDropped(request) : [];
  return [
    ...(kept ? [set('/spec/versions', kept.spec.versions)] : []),
    ...(sameJson(annotations, metadata.annotations ?? {}) ? [] : [set('/metadata/annotations', annotations)]),
    ...(labels.length > 0 ? [set('/metadata/labels', { ...metadata.labels, ...Object.fromEntries(labels) })] : []),
  ];
}

/**
 * The sidecar and `migrate` have checked the objects for their own writes. They write a templated CRD under Helm's field
 * manager, where the only write that removes a field is the one that takes a storage move back.
 */
function isOwnWrite({ live, desired, fieldManager }: UpdateRequest): boolean {
  if (fieldManager === FIELD_MANAGER || fieldManager === MARKS_FIELD_MANAGER) return true;
  const move = fieldManager === HELM_FIELD_MANAGER ? reversibleMove(live) : undefined;
  return move !== undefined && !notedMove(desired.metadata) && storageOf(desired.spec) === move.from;
}

/** Says why the API server will reject the update whatever the guard does, if two specs can tell. */
function rejectionOf({ live, desired }: UpdateRequest): string | undefined {
  const removed = live.status?.storedVersions?.find(
    (name) => !desired.spec.versions.some((version) => version.name === name),
  );
  if (removed === undefined) return foreseeRejection(live.spec, desired.spec);
  return `status.storedVersions: Invalid value: "${removed}": must appear in spec.versions until its objects are migrated`;
}

export class Updates {
  readonly #context: GuardContext;
  readonly #checks: Checks<ObjectLosses>;

  constructor(context: GuardContext) {
    this.#context = context;
    this.#checks = new Checks(context.options.api.client);
  }

  async admit(request: UpdateRequest): Promise<Admission> {
    const patch = patchFor(request, await this.#keep(request));
    return patch.length > 0 ? { allowed: true, patch } : ALLOW;
  }

  async #keep(request: UpdateRequest): Promise<Kept | undefined> {
    const start = Date.now();
    const context = this.#context;
    const { live, desired, fieldManager, isDryRun } = request;
    if (isOwnWrite(request) || live.metadata.deletionTimestamp) return undefined;
    const rejection = rejectionOf(request);
    if (rejection !== undefined) return void context.rejections.set(live.metadata.uid, rejection);
    const comparison = compare(live, desired.spec);
    if (comparison.inspections.length === 0) return undefined;
    const copies = [desired.metadata, live.metadata];
    const owners = await readOwners(context.options.api, copies.flatMap(ownerClaimsOn));
    const coverage = guardCoverageOf(copies, owners);
    if (coverage.kind === 'uncovered') return undefined;

    const { owner } = coverage;
    const finding = this.#check(live, desired.spec, comparison);
    const objects = (await withTimeout(start + OBJECTS_DEADLINE_MS - Date.now(), finding))?.result;
    const losses = lossesIn(objects);
    if (coverage.kind === 'forced') {
      const { name, uid, generation } = live.metadata;
      // The gate has recorded the loss of a release that has a policy.
      const isUnrecorded = !isDryRun && losses?.length && owner.object && !asksForChecks(owner.object);
      if (isUnrecorded) context.warn(owner, [uid, generation], forcedLossReport({ name, owner }, losses));
      return undefined;
    }
    const forms = formsThatKeep(desired.spec, live, losses);
    const [closest] = forms;
    if (!closest) return undefined;
    if (!FLUX_APPLIERS.has(fieldManager) && (await isOrphaned(context.options, live.metadata, owners)))
      return undefined;

    const spec =
      (await withTimeout(start + DRY_RUNS_DEADLINE_MS - Date.now(), this.#firstAccepted(forms, request))) ?? closest;
    const fields = fieldsToKeep(comparison, losses);
    const isNew = fields.slice(0, MOST_NOTED_FIELDS).some((field) => !keptFieldsOf(live.metadata).includes(field));
    if (isNew && !isDryRun) context.inBackground(() => this.#warn(live.metadata, owner, finding));
    return { spec, fields };
  }

  #check(live: LiveCrd, desired: CrdSpec, comparison: Comparison): Promise<Finding<ObjectLosses>> {
    const { client } = this.#context.options.api;
    const { inspections } = comparison;
    const overtakes = (object: StoredObject, version: string, result: ObjectLosses): boolean => {
      const tally = new LossTally(() => false);
      const ofVersion = inspections.filter(({ via }) => via === version);
      tally.add(object, ofVersion);
      const known = lossesIn(result)?.map(({ path }) => path) ?? [];
      return tally.losses.some(({ path, exemption }) => !exemption && !known.includes(path));
    };
    return this.#checks.run({
      // What is read depends only on what the update drops, and not on what an earlier answer has let it add.
      key: digestOf([live.metadata.uid, desired, fieldsToKeep(comparison, undefined)]),
      spec: live.spec,
      versions: [...new Set(inspections.flatMap(({ via }) => via ?? []))],
      overtakes,
      read: async () => {
        const onlyFields = { ...comparison, leavesNoneServed: false };
        const { objects, blockingObjects } = await inspectObjects(client, live.spec, onlyFields, () => false);
        return { result: objects, blockingObjects };
      },
    });
  }

  /** Only the API server can tell whether it accepts a form. It has accepted the live spec, so that needs no dry run. */
  async #firstAccepted(forms: readonly CrdSpec[], { live, desired }: UpdateRequest): Promise<CrdSpec | undefined> {
    const { client } = this.#context.options.api;
    for (const spec of forms) {
      if (compare(live, spec).same) return spec;
      if (exceedsEtcdLimit({ spec: JSON.stringify(spec), marks: desired.metadata, live: undefined })) continue;
      const body = JSON.stringify({ ...desired, spec });
      const query = { dryRun: 'All', fieldManager: FIELD_MANAGER };
      const answer = await client
        .request(crdPath(live.metadata.name), { method: 'PUT', body, query, accept: METADATA })
        .catch((error: unknown) => error);
      if (!hasStatus(answer, 400, 413, 422)) return spec;
    }
    return undefined;
  }

  /** Warns once the write has landed, and only if the values are still there when their owner has finished. */
  async #warn(
    { name, uid, generation }: CrdMetadata,
    owner: GuardOwner,
    finding: Promise<Finding<ObjectLosses>>,
  ): Promise<void> {
    const { api, metrics } = this.#context.options;
    const readMarks = (): Promise<CrdMetadata | undefined> => readCrdMetadata(api.client, name);
    if (!(await poll(250, WRITE_LANDS_MS, async () => hasKeptFields(await readMarks())))) return;
    const { result, blockingObjects } = await finding;
    const losses = lossesIn(result);
    // A commit often drops a field together with its values, and Flux applies the CRD before the objects.
    if (losses?.every(({ appliedByFlux }) => appliedByFlux)) {
      await poll(1000, OWNER_FINISHES_MS, async (elapsedMs) => {
        const current = await readOwner(api, owner);
        return elapsedMs > 0 && (!current || conditionOf(current, 'Ready')?.status !== 'Unknown');
      });
      const areInUse = await Promise.all(blockingObjects.map((object) => stillBlocks(api.client, object)));
      if (!areInUse.includes(true)) return;
    }
    const kept = losses ?? ('failure' in result ? result : TOO_SLOW);
    const occasion = [uid, generation, losses?.map(({ path }) => path)];
    if (this.#context.warn(owner, occasion, keptFieldsReport({ name, owner }, kept)))
      metrics.guardKept.inc({ what: 'field' });
  }
}
