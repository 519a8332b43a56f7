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
import { guardCoverageOf } from '../../flux/guard.ts';
import { isBeingUninstalled } from '../../flux/helm-storage.ts';
import { REQUESTED_AT } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { KubeClient, METADATA_LIST } from '../../kube/client.ts';
import { crdPath, customResourcePath, resourcePath } from '../../kube/objects.ts';
import { blockingObject, EXISTS, type BlockingObject } from '../../observe/cluster/blocking-object.ts';
import { deletionRefusal, forcedLossReport, keptCrdReport, type Doomed } from '../../report/guard.ts';
import { Checks, type Finding } from './checks.ts';
import { OBJECTS_DEADLINE_MS, TOO_SLOW, type GuardContext } from './context.ts';
import { ownerClaimsOn, readOwners, type GuardOwner } from '../../inventory/guard-owners.ts';
import { isOrphaned, listsInInventory } from './owner.ts';
import { ALLOW, type Admission, type AdmissionRequest } from './server.ts';

type IsDoomed = (object: StoredObject) => boolean;

/** One object settles the answer, so after this long the rest of a list is only counted, and no longer read. */
const COUNTING_MS = 1000;

async function readOwnUser(client: KubeClient): Promise<string> {
  const path = resourcePath('authentication.k8s.io/v1', 'selfsubjectreviews');
  const { status } = await client.create<{ status: { userInfo: { username: string } } }>(path, {});
  return status.userInfo.username;
}

export class Deletions {
  readonly #context: GuardContext;
  readonly #checks: Checks<Doomed>;
  #ownUser: string | undefined;

  constructor(context: GuardContext) {
    this.#context = context;
    this.#checks = new Checks(context.options.api.client);
  }

  async admit({ live, user, isDryRun }: AdmissionRequest): Promise<Admission> {
    const start = Date.now();
    const context = this.#context;
    const { options } = context;
    const { name, uid, deletionTimestamp } = live.metadata;
    const owners = deletionTimestamp ? [] : await readOwners(options.api, ownerClaimsOn(live.metadata));
    const coverage = guardCoverageOf([live.metadata], owners);
    if (coverage.kind === 'uncovered') return ALLOW;
    const isHelm =
      (helmReleaseOf(live.metadata) ?? originOf(live.metadata)) !== undefined &&
      (await withTimeout(1000, this.#isHelmsIdentity(user)).catch(() => undefined));
    const finding = this.#check(live, owners, isHelm === true);
    const doomed =
      (await withTimeout(start + OBJECTS_DEADLINE_MS - Date.now(), finding).catch(() => undefined))?.result ?? TOO_SLOW;
    if (('count' in doomed && doomed.count === 0) || (await isOrphaned(options, live.metadata, owners))) return ALLOW;

    const { owner } = coverage;
    const crd = { name, owner };
    if (coverage.kind === 'forced') {
      if (!isDryRun) context.warn(owner, uid, forcedLossReport(crd, doomed));
      return ALLOW;
    }
    const rejection = context.rejections.get(uid);
    // Flux must ask again for a CRD whose check is still running, since that may yet find no object.
    const isFinal = doomed !== TOO_SLOW || isHelm;
    if (!isDryRun && isFinal) {
      if (rejection === undefined)
        await withTimeout(1500, this.#stopPruning(live.metadata, owners)).catch(() => undefined);
      if (context.warn(owner, uid, keptCrdReport(crd, doomed))) options.metrics.guardKept.inc({ what: 'crd' });
    }
    // Helm tries for ever after a 403, and goes on after a 404 as if the CRD were gone.
    const answer = isHelm ? { code: 404, reason: 'NotFound' } : { code: 403, reason: 'Forbidden' };
    return { allowed: false, status: { ...answer, message: deletionRefusal(crd, doomed, rejection) } };
  }

  /** The CRD's labels may already name the release that adopts it, so any release's identity counts. */
  async #isHelmsIdentity(user: string): Promise<boolean> {
    const { api, observer } = this.#context.options;
    this.#ownUser ??= await readOwnUser(api.client);
    const [, namespace] = /^system:serviceaccount:([^:]+):/.exec(user) ?? [];
    if (user === this.#ownUser || !namespace) return user === this.#ownUser;
    const releases = await api.client.list<HelmRelease>(await api.releasePath(namespace));
    return releases.some((release) => observer.targets.userOf(release) === user);
  }

  async #check(live: LiveCrd, owners: readonly GuardOwner[], isHelm: boolean): Promise<Finding<Doomed>> {
    const { client } = this.#context.options.api;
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
      read: () => this.#read(live, version, isDoomed),
    });
  }

  async #read({ spec }: LiveCrd, version: string | undefined, isDoomed: IsDoomed): Promise<Finding<Doomed>> {
    if (version === undefined) return { result: { failure: 'no version is served to list them' }, blockingObjects: [] };
    const { client } = this.#context.options.api;
    const start = Date.now();
    const tally = new ObjectTally<object>(() => '');
    const blockingObjects: BlockingObject[] = [];
    let unread = 0;
    const pages = client.pages<StoredObject>(customResourcePath(spec, version), { accept: METADATA_LIST });
    for await (const { items, metadata } of pages) {
      for (const object of (items ?? []).filter(isDoomed))
        if (tally.add({}, object.metadata).count === 1)
          blockingObjects.push(blockingObject(spec, version, object, { ...EXISTS, appliesTo: isDoomed }));
      unread = metadata.remainingItemCount ?? 0;
      if (tally.size > 0 && Date.now() - start > COUNTING_MS) break;
    }
    const [{ count, objects } = { count: 0, objects: [] }] = tally.groups;
    return { result: { count: count + unread, objects }, blockingObjects };
  }

  /** A Kustomization fails for as long as a deletion is refused. With this setting its next attempt passes the CRD over. */
  async #stopPruning(crd: CrdMetadata, owners: readonly GuardOwner[]): Promise<void> {
    const { api } = this.#context.options;
    const owner = owners.find(({ object }) => object && listsInInventory(object, crd));
    if (owner?.kind !== 'Kustomization' && owner?.kind !== 'ResourceSet') return;
    const setting = pruneKeyOf(owner.kind);
    const ownerPath = await api.path(owner.kind, owner.namespace, owner.name);
    if (!ownerPath || crd.annotations?.[setting] === 'disabled') return;
    const annotate = (path: string, annotations: object, fieldManager: string): Promise<unknown> =>
      api.client.mergePatch(path, { metadata: { annotations } }, { fieldManager });
    await annotate(crdPath(crd.name), { [setting]: 'disabled', [KEPT_BY]: setting }, MARKS_FIELD_MANAGER);
    // That attempt would otherwise wait for the retry interval, and with it all that depends on the owner.
    await annotate(ownerPath, { [REQUESTED_AT]: new Date().toISOString() }, FIELD_MANAGER);
  }
}
