// Answers the deletion of a CRD. The guard refuses one that would take objects with it, in the way that lets Helm or
// kustomize-controller finish the rest of their work.
import { withTimeout } from '../../concurrency.ts';
import { FIELD_MANAGER, MARKS_FIELD_MANAGER } from '../../crd/field-owners.ts';
import { KEPT_BY } from '../../crd/guard-marks.ts';
import { belongsTo, type StoredObject } from '../../crd/losses.ts';
import { helmReleaseOf, originOf } from '../../crd/marks.ts';
import { ObjectTally } from '../../crd/object-tally.ts';
import type { CrdMetadata, LiveCrd } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { pruneKeyOf } from '../../flux/apply-settings.ts';
import { isBeingUninstalled } from '../../flux/helm-storage.ts';
import { REQUESTED_AT } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { METADATA_LIST } from '../../kube/client.ts';
import { crdPath, resourcePath, type KubeList } from '../../kube/objects.ts';
import { blockingObject, EXISTS, type BlockingObject } from '../../observe/cluster/blocking-object.ts';
import { describeUnchecked } from '../../observe/warning-checks.ts';
import { deletionRefusal, forcedLossReport, keptCrdReport, type Doomed } from '../../report/guard.ts';
import { Checks, type Finding } from './checks.ts';
import { OBJECTS_DEADLINE_MS, TOO_SLOW, type GuardContext } from './context.ts';
import { acceptsLoss, listsInInventory, type GuardOwner } from './owner.ts';
import { ALLOW, type Admission, type AdmissionRequest } from './server.ts';

type IsDoomed = (object: StoredObject) => boolean;

/** The annotation with which each kind of owner is told to leave an object in the cluster. */
const PRUNE_SETTINGS: Partial<Record<GuardOwner['kind'], string>> = {
  Kustomization: pruneKeyOf('Kustomization'),
  ResourceSet: pruneKeyOf('ResourceSet'),
};
/** One object settles the answer, so after this long the rest of a list is only counted, and no longer read. */
const COUNTING_MS = 1000;

export class Deletions {
  readonly #context: GuardContext;
  readonly #checks: Checks<Doomed>;
  #ownUser: string | undefined;

  constructor(context: GuardContext) {
    this.#context = context;
    this.#checks = new Checks(context.parts.api.client);
  }

  async admit({ live, user, isDryRun }: AdmissionRequest): Promise<Admission> {
    const start = Date.now();
    const context = this.#context;
    const { name, uid, deletionTimestamp } = live.metadata;
    const owners = deletionTimestamp ? [] : await context.ownersOf(live.metadata);
    const [owner] = owners;
    if (!owner) return ALLOW;
    const isHelm =
      (helmReleaseOf(live.metadata) ?? originOf(live.metadata)) !== undefined &&
      (await withTimeout(1000, this.#isHelmsIdentity(user)).catch(() => undefined));
    const finding = this.#check(live, owners, isHelm === true);
    const doomed =
      (await withTimeout(start + OBJECTS_DEADLINE_MS - Date.now(), finding).catch(() => undefined))?.result ?? TOO_SLOW;
    if (('count' in doomed && doomed.count === 0) || (await context.isOrphaned(live.metadata, owners))) return ALLOW;

    const crd = { name, owner };
    const forcing = owners.find(acceptsLoss);
    if (forcing) {
      if (!isDryRun) context.warn(forcing, uid, forcedLossReport(crd, doomed));
      return ALLOW;
    }
    const rejection = context.rejections.get(uid);
    // Flux must ask again for a CRD whose check is still running, since that may yet find no object.
    const isFinal = doomed !== TOO_SLOW || isHelm;
    if (!isDryRun && isFinal) {
      if (rejection === undefined)
        await withTimeout(1500, this.#stopPruning(live.metadata, owners)).catch(() => undefined);
      if (context.warn(owner, uid, keptCrdReport(crd, doomed))) context.parts.metrics.guardKept.inc({ what: 'crd' });
    }
    // Helm tries for ever after a 403, and goes on after a 404 as if the CRD were gone.
    const answer = isHelm ? { code: 404, reason: 'NotFound' } : { code: 403, reason: 'Forbidden' };
    return { allowed: false, status: { ...answer, message: deletionRefusal(crd, doomed, rejection) } };
  }

  /** The CRD's labels may already name the release that adopts it, so any release's identity counts. */
  async #isHelmsIdentity(user: string): Promise<boolean> {
    const { api, targets } = this.#context.parts;
    const apiVersion = 'authentication.k8s.io/v1';
    const review = { method: 'POST', body: JSON.stringify({ apiVersion, kind: 'SelfSubjectReview' }) } as const;
    type Answer = { status: { userInfo: { username: string } } };
    this.#ownUser ??= (
      await api.client.request<Answer>(resourcePath(apiVersion, 'selfsubjectreviews'), review)
    ).status.userInfo.username;
    const [, namespace] = /^system:serviceaccount:([^:]+):/.exec(user) ?? [];
    if (user === this.#ownUser || !namespace) return user === this.#ownUser;
    const { items } = await api.client.request<KubeList<HelmRelease>>(await api.releasePath(namespace));
    return (items ?? []).some((release) => targets.userOf(release) === user);
  }

  async #check(live: LiveCrd, owners: readonly GuardOwner[], isHelm: boolean): Promise<Finding<Doomed>> {
    const { client } = this.#context.parts.api;
    const { name: helmName = '', namespace: helmNamespace = '' } = helmReleaseOf(live.metadata) ?? {};
    const release = owners.find(({ kind }) => kind === 'HelmRelease')?.object;
    // An uninstall deletes the CRD before the release's own objects, which would go a moment later.
    const ownObjectsGo = isHelm && release && (await isBeingUninstalled(client, release, helmName).catch(() => false));
    const isDoomed: IsDoomed = (object) =>
      !object.metadata.deletionTimestamp && !(ownObjectsGo && belongsTo({ helmName, helmNamespace }, object));
    const version = nearestServed(live.spec);
    return this.#checks.run({
      key: `${live.metadata.uid} ${String(ownObjectsGo)}`,
      spec: live.spec,
      versions: version === undefined ? [] : [version],
      overtakes: (object, _version, result) => 'count' in result && result.count === 0 && isDoomed(object),
      read: () =>
        this.#read(live, version, isDoomed).catch((error: unknown) => ({
          result: { failure: describeUnchecked(error) },
          blockingObjects: [],
          hasFailed: true,
        })),
    });
  }

  async #read({ spec }: LiveCrd, version: string | undefined, isDoomed: IsDoomed): Promise<Finding<Doomed>> {
    if (version === undefined)
      return { result: { failure: 'no version is served to list them' }, blockingObjects: [], hasFailed: true };
    const start = Date.now();
    const tally = new ObjectTally<object>(() => '');
    const blockingObjects: BlockingObject[] = [];
    let unread = 0;
    const path = resourcePath(`${spec.group}/${version}`, spec.names.plural);
    for await (const { items, metadata } of this.#context.parts.api.client.pages<StoredObject>(path, {
      accept: METADATA_LIST,
    })) {
      for (const object of (items ?? []).filter(isDoomed))
        if (tally.add({}, object.metadata).count === 1)
          blockingObjects.push(blockingObject(spec, version, object, { ...EXISTS, appliesTo: isDoomed }));
      unread = metadata.remainingItemCount ?? 0;
      if (tally.size > 0 && Date.now() - start > COUNTING_MS) break;
    }
    const [{ count, objects } = { count: 0, objects: [] }] = tally.groups;
    return { result: { count: count + unread, objects }, blockingObjects, hasFailed: false };
  }

  /** A Kustomization fails for as long as a deletion is refused. With this setting its next attempt passes the CRD over. */
  async #stopPruning(crd: CrdMetadata, owners: readonly GuardOwner[]): Promise<void> {
    const { api } = this.#context.parts;
    const owner = owners.find(({ kind, object }) => PRUNE_SETTINGS[kind] && object && listsInInventory(object, crd));
    const setting = owner && PRUNE_SETTINGS[owner.kind];
    const ownerPath = owner && (await api.path(owner.kind, owner.namespace, owner.name));
    if (!setting || !ownerPath || crd.annotations?.[setting] === 'disabled') return;
    const annotate = (path: string, annotations: object, fieldManager: string): Promise<unknown> =>
      api.client.mergePatch(path, { metadata: { annotations } }, { fieldManager });
    await annotate(crdPath(crd.name), { [setting]: 'disabled', [KEPT_BY]: setting }, MARKS_FIELD_MANAGER);
    // That attempt would otherwise wait for the retry interval, and with it all that depends on the owner.
    await annotate(ownerPath, { [REQUESTED_AT]: new Date().toISOString() }, FIELD_MANAGER);
  }
}
