// Gathers the custom resources that a commit adds or edits, finds their CRDs, and says which of them do not fit.
import type { ApiKind } from '../chart/manifests.ts';
import { mapConcurrently } from '../concurrency.ts';
import { labelOf } from '../flux/references.ts';
import { sameJson } from '../json.ts';
import { isCustomResource, isSkippedByFlux, ownerLabelOf, type ObjectIndex, type RepoObject } from '../repo/objects.ts';
import { restoreVariables } from '../repo/unknown.ts';
import type { ClusterChanges, ClusterContext } from './cluster.ts';
import type { Inventories } from './comparison.ts';
import { EditChecker, editsBetween, type Edit, type Fit, type ReleaseFacts } from './edit-checker.ts';
import { kindNameOf, type CustomResource } from './inventory.ts';
import { viewOf } from './objects.ts';
import { digestOfInputs } from './owned-objects.ts';
import type { ReleaseChange } from './release-change.ts';
import { ObjectRenderer } from './rendered-objects.ts';
import { searchForShippers } from './shipper-search.ts';
import { crdsOf } from './sides.ts';
import type { DiffView, NotCheckedView, ObjectView } from './types.ts';

type ChangedRelease = ReleaseChange & { readonly key: string };

export interface EditFindings extends Pick<DiffView, 'notChecked' | 'notRendered' | 'notRead'> {
  /** The objects to name, each with the label of the Kustomization that applies it unless it has a `release`. */
  readonly named: readonly { readonly applier: string; readonly view: ObjectView }[];
  /** The name of the CRD of each object that was tried. */
  readonly checked: readonly string[];
  /** Some object has no CRD that it fits, so a source that was not read could change the verdict. */
  readonly needsOtherSources: boolean;
}

const appliedIn = (index: ObjectIndex): RepoObject[] =>
  index.all().filter((object) => isCustomResource(object) && !isSkippedByFlux(object));

function factsOf({ before, after }: ChangedRelease, { objectIndex }: ClusterChanges): ReleaseFacts {
  const object = after && objectIndex.find({ ...after.release.metadata, kind: 'HelmRelease' });
  const appliedBy = object && ownerLabelOf(object);
  // A ResourceSet may apply its objects in steps.
  const hasSteps = objectIndex.ofKind('ResourceSet').some((set) => set.spec.steps && labelOf(set) === appliedBy);
  // If OLD cannot be rendered, the release may have had its templated CRDs all along.
  const isOrderKnown = !hasSteps && !before?.renderFailure;
  return { appliedBy: isOrderKnown ? appliedBy : undefined, lacksValues: Boolean(after?.unknownValues?.length) };
}

interface Rendered extends Pick<DiffView, 'notRendered'> {
  readonly before: readonly CustomResource[];
  readonly after: readonly CustomResource[];
}

/** NEW is rendered only if its objects may differ, and OLD only if NEW has some. */
async function renderBoth(
  { key, before, after }: ChangedRelease,
  renderer: ObjectRenderer,
  apis: Record<'before' | 'after', readonly ApiKind[]>,
): Promise<Rendered> {
  const nothing = { before: [], after: [], notRendered: [] };
  // The comparison of the release has reported a failure to render its templated CRDs.
  if (!after || after.renderFailure || before?.renderFailure) return nothing;
  const digest = digestOfInputs(after);
  const hasSameCrds = before && sameJson([...crdsOf(before).keys()], [...crdsOf(after).keys()]);
  if (digest === undefined || (hasSameCrds && digest === digestOfInputs(before))) return nothing;
  const later = await renderer.objectsOf({ key, apis: apis.after, preserved: after.preserved }, after);
  const earlier =
    before && later.objects.length > 0 ? await renderer.objectsOf({ key, apis: apis.before }, before) : undefined;
  const failure = later.failure ?? earlier?.failure;
  if (failure !== undefined) return { ...nothing, notRendered: [{ release: key, message: failure }] };
  return { before: earlier?.objects ?? [], after: later.objects, notRendered: [] };
}

function notCheckedAmong(fits: readonly (readonly [Edit, Fit])[]): NotCheckedView[] {
  return (['no-crd', 'unknown-value'] as const).flatMap((cause) => {
    const objects = fits.flatMap(([{ object }, fit]) => (fit.kind === cause ? object : []));
    return [...Map.groupBy(objects, kindNameOf)].map(([kind, { length }]) => ({ kind, objects: length, cause }));
  });
}

const isSettled = ({ kind }: Fit): boolean => kind === 'fits' || kind === 'unknown-value';

/** Adds the CRDs that it finds in unchanged releases to the inventory of NEW. */
export async function checkEdits(
  releases: readonly ChangedRelease[],
  changes: ClusterChanges,
  { earlier, later }: Pick<Inventories, 'earlier' | 'later'>,
  { loader, options }: ClusterContext,
): Promise<EditFindings> {
  const facts = new Map(releases.map((release) => [release.key, factsOf(release, changes)]));
  const checker = new EditChecker({ earlier, later }, facts, options.kubeVersion);
  const renderer = new ObjectRenderer(loader, options);
  const hasLostCrd = (object: RepoObject): boolean =>
    earlier.crdsOfKind(object).length > 0 && later.crdsOfKind(object).length === 0;

  async function attempt(): Promise<
    { edits: Edit[]; unsettled: Edit[] } & Record<'notRendered' | 'notSearched', DiffView['notRendered']>
  > {
    // A cluster keeps a CRD that nothing ships any more, and had those of the unchanged releases all along.
    const apis = { before: earlier.apis(), after: earlier.apis(later) };
    const rendered = await mapConcurrently(releases, (release) => renderBoth(release, renderer, apis));
    const edits = editsBetween(
      [...appliedIn(changes.oldObjectIndex), ...rendered.flatMap(({ before }) => before)],
      [...appliedIn(changes.objectIndex), ...rendered.flatMap(({ after }) => after)],
      hasLostCrd,
    );
    let unsettled = edits.filter((edit) => !isSettled(checker.fitOf(edit)));
    const notSearched = await searchForShippers(changes.unchanged, loader, {
      apis: apis.after,
      wantedGroups: () => [...new Set(unsettled.map(({ object }) => object.group))],
      onShipper: (key, side) => {
        const crds = [...crdsOf(side).values()];
        later.addCrds(crds, key);
        earlier.addCrds(
          crds.filter(({ manifest }) => !earlier.copyOf(manifest.name)),
          key,
        );
        unsettled = unsettled.filter((edit) => !isSettled(checker.fitOf(edit)));
      },
    });
    return { edits, unsettled, notSearched, notRendered: rendered.flatMap(({ notRendered }) => notRendered) };
  }
  const knownApis = later.apis().length;
  let found = await attempt();
  // A chart may choose an object's API version by the CRDs that it finds, and the search has found more of them.
  if (later.apis().length > knownApis && found.unsettled.some(({ object }) => object.release)) found = await attempt();

  const fits = found.edits.map((edit) => [edit, checker.fitOf(edit)] as const);
  const lacksCrd = fits.some(([, { kind }]) => kind === 'no-crd');
  const notSearched = lacksCrd ? found.notSearched : [];
  const notRead = lacksCrd ? [...new Set(changes.missingRemotes.map(({ subject }) => subject))] : [];
  const hasSearchedAll = notSearched.length + notRead.length === 0;
  const named = fits.flatMap(([{ object, isFirstOfKind }, fit]) => {
    const applier = ownerLabelOf(object);
    if ('view' in fit) return { applier, view: fit.view };
    if (fit.kind !== 'no-crd') return [];
    const withoutCrd = (message: string): EditFindings['named'] => [
      { applier, view: { ...viewOf(object, undefined, message), withoutCrd: true } },
    ];
    if (hasLostCrd(object)) return withoutCrd('nothing ships its CRD any more, so a new cluster could not take it');
    return object.release && isFirstOfKind && hasSearchedAll ? withoutCrd('nothing ships its CRD') : [];
  });
  return {
    named,
    checked: fits.flatMap(([{ object }, { kind }]) =>
      kind === 'no-crd' ? [] : (later.crdsOfKind(object)[0]?.copy.manifest.name ?? []),
    ),
    notChecked: notCheckedAmong(fits.filter(([{ object }]) => !hasLostCrd(object))),
    notRendered: [...found.notRendered, ...notSearched].map(({ release, message }) => ({
      release: restoreVariables(release),
      message: restoreVariables(message),
    })),
    notRead: notRead.map(restoreVariables),
    needsOtherSources: found.unsettled.length > 0,
  };
}
