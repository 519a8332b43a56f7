// The wording that the text and the Markdown form of a diff share.
import { shippersOf } from '../../diff/result.ts';
import type { DiffView, ObjectView, ShipperView } from '../../diff/types.ts';
import { listOf } from '../../report/wording.ts';

/** Leaves out the CRDs that are unchanged, and the skipped ones in which no field comes or goes. */
export const notableCrds = ({ crds }: ShipperView): ShipperView['crds'] =>
  crds.filter(
    ({ action, added, removed }) =>
      action !== 'unchanged' && (action !== 'skipped' || added.length + removed.length > 0),
  );

/** Whether a report has something to say of a release or a Kustomization, beyond counting it. */
export const isNotable = (shipper: ShipperView): boolean =>
  notableCrds(shipper).length + shipper.objects.length + shipper.notes.length > 0 || Boolean(shipper.held);

/** The hold of a release, where no refused CRD shows its cause already. */
export const unexplainedHold = ({ held, crds }: ShipperView): string[] =>
  held && !crds.some(({ action }) => action === 'refused') ? [`The sidecar would hold this release. ${held}`] : [];

const chartLabel = ({ name, version }: NonNullable<ShipperView['to']>): string => `${name} ${version}`;

function describeChartChange({ from, to, compared }: ShipperView): string {
  if (from && to) {
    if (chartLabel(from) === chartLabel(to)) return chartLabel(to);
    return `${chartLabel(from)} to ${from.name === to.name ? to.version : chartLabel(to)}`;
  }
  if (to) return `new, ${chartLabel(to)}`;
  if (from) return `removed, ${chartLabel(from)}`;
  return compared ? '' : 'not compared';
}

/** Only the name of a Kustomization comes without its kind, and so without a space. */
const nameOf = (view: ShipperView): string =>
  'release' in view ? (view.release ?? '') : view.kustomization.replace(/^\S+$/, 'Kustomization $&');

/** A part of a report. Releases of which the same is to be said share one. */
export interface Section extends Pick<ShipperView, 'objects'> {
  /** As in `shop/app: app 1.0.0 to 2.0.0`. */
  readonly title: string;
  readonly shipper: ShipperView;
}

/** Returns the sections, the worst first. Each names only the objects that no earlier section has named. */
export function sectionsOf(view: DiffView): Section[] {
  const groups = Map.groupBy(shippersOf(view).filter(isNotable), (shipper) =>
    JSON.stringify([describeChartChange(shipper), notableCrds(shipper), shipper.notes, unexplainedHold(shipper)]),
  );
  const named = new Set<ObjectView>();
  return [...groups.values()].flatMap((group) => {
    const [shipper] = group;
    if (!shipper) return [];
    const objects = [...new Set(group.flatMap((member) => member.objects)).difference(named)];
    for (const object of objects) named.add(object);
    const title = [listOf(group.map(nameOf), 3), describeChartChange(shipper)].filter(Boolean).join(': ');
    return [{ title, shipper, objects }];
  });
}

/** Two charts come with no objects, so their changes are all that a report can show. */
export const detailOf = ({ unchanged }: DiffView): 'brief' | 'full' => (unchanged === null ? 'full' : 'brief');

export const placeOf = ({ file, release }: ObjectView): string =>
  release ? `${file} of HelmRelease ${release}` : file;

export const objectLine = (view: ObjectView): string =>
  `${placeOf(view)}: ${view.kind} ${view.object}: ${view.message}`;

/** Returns one line for each message, with the first few subjects that it applies to. */
function linesByMessage(parts: readonly { readonly subject: string; readonly message: string }[]): string[] {
  return [...Map.groupBy(parts, ({ message }) => message)].map(([message, group]) => {
    const subjects = group.map(({ subject }) => subject);
    return `${listOf(subjects, 2)}: ${message}`;
  });
}

/** Says why parts were not followed, with the errors first. */
export const notFollowedLines = ({ notFollowed }: DiffView): string[] =>
  linesByMessage(notFollowed.toSorted((a, b) => Number(b.error) - Number(a.error)));

export const notRenderedLines = ({ notRendered }: DiffView): string[] =>
  linesByMessage(notRendered.map(({ release, message }) => ({ subject: `HelmRelease ${release}`, message })));
