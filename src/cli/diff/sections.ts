// Sorts what a diff has found into the sections of a report: the affected objects, what was not compared, and the CRD
// changes. Each fact goes into one section. The text and the Markdown form differ only in how they frame these.
import { fateOf, shippersOf, type Fate } from '../../diff/result.ts';
import type { DiffView, ObjectView, ShipperView } from '../../diff/types.ts';
import { listOf } from '../../report/wording.ts';
import { capped, indented } from '../terminal.ts';
import { changedCrdsOf, crdLines } from './changes.ts';

export interface Section {
  /** Only our own words, whereas `lines` may hold any text from a chart or a checkout. */
  readonly title: string;
  readonly lines: readonly string[];
  /** A reader needs this section less than the others, so a comment folds it if it is long. */
  readonly isDetail?: boolean;
}

type Statement = readonly [subject: string, message: string];

/** Two charts come with no objects, so their fields are all that a report can show. */
const MOST_FIELDS = { checkouts: 3, charts: 25 };
const MOST_LINES = 40;
/** One outage makes many sources unreachable, and the first few show that. The errors come first. */
const MOST_NOT_COMPARED = 6;

/** Says each message once. Several subjects go below the message that they share. */
function statementLines(statements: readonly Statement[]): string[] {
  const groups = [...Map.groupBy(statements, ([, message]) => message)].map(([message, group]) => {
    const subjects = [...new Set(group.map(([subject]) => subject))];
    if (subjects.length > 1) return [`${message}:`, ...indented(capped(subjects))];
    return [[...subjects, message].filter(Boolean).join(': ')];
  });
  return groups.flat();
}

/** Only the name of a Kustomization comes without its kind, and so without a space. Two charts have no release. */
function labelOf(shipper: ShipperView): string {
  if ('kustomization' in shipper) return shipper.kustomization.replace(/^\S+$/, 'Kustomization $&');
  return shipper.release ? `HelmRelease ${shipper.release}` : '';
}

const notesOf = (shipper: ShipperView): Statement[] => shipper.notes.map((note) => [labelOf(shipper), note]);

/**
 * A field that the CRD lacks is not called "pruned" here, because that is only one of its fates. The sidecar may keep the
 * field, or Flux may fail to apply the object.
 */
function causeOf({ message, misfit, protection, movedTo }: ObjectView): string {
  if (protection) return `${message}. To ${movedTo ? 'keep the old one' : 'prevent that'}, first deploy ${protection}`;
  if (!misfit) return message;
  const { undeclared, violations } = misfit;
  const lacks =
    undeclared.length > 0 ? [`${listOf(undeclared, 5)} ${undeclared.length > 1 ? 'are' : 'is'} not in the schema`] : [];
  return listOf([...lacks, ...violations], 5, '; ');
}

function objectStatement(view: ObjectView): Statement {
  const { file, release, kind, object } = view;
  return [`${release ? `${file} of HelmRelease ${release}` : file}: ${kind} ${object}`, causeOf(view)];
}

/** The message of a hold would repeat the objects or the refused CRD that cause it, so it is for the other holds. */
function holdOf(shipper: ShipperView): Statement[] {
  const { held, objects, crds } = shipper;
  const isExplained =
    crds.some(({ action }) => action === 'refused') ||
    objects.some((object) => ['deleted', 'misfit'].includes(fateOf(object)));
  return held && !isExplained ? [[labelOf(shipper), held]] : [];
}

/**
 * Names each part whose content could change the verdict, once and with its first cause. The other parts of `notFollowed`
 * are the same in OLD and in NEW, and hold no object that is at risk.
 */
function notComparedOf(view: DiffView): Statement[] {
  const { notFollowed, notRendered, notRead } = view;
  const causes = (label: string): Statement[] =>
    notFollowed.filter(({ subject }) => subject === label).map(({ message }) => [label, message]);
  const statements: Statement[] = [
    ...notFollowed.filter(({ error }) => error).map(({ subject, message }): Statement => [subject, message]),
    ...shippersOf(view).flatMap((shipper) => (shipper.compared ? [] : notesOf(shipper).slice(0, 1))),
    ...notRendered.map(({ release, message }): Statement => [`HelmRelease ${release}`, message]),
    ...notRead.flatMap((label): Statement[] => [...causes(label), [label, 'its objects were not read']]),
  ];
  return [...Map.groupBy(statements, ([subject]) => subject).values()].flatMap((group) => group.slice(0, 1));
}

/** A part that was not compared has its first note in that section. Its others matter only beside a change to a CRD. */
function remainingNotesOf(shipper: ShipperView): Statement[] {
  if (shipper.compared) return notesOf(shipper);
  return shipper.deleted.length + changedCrdsOf(shipper).length > 0 ? notesOf(shipper).slice(1) : [];
}

function describeCharts({ from, to }: ShipperView): string {
  if (!to) return '';
  const chart = `${to.name} ${to.version}`;
  if (!from) return `new, ${chart}`;
  if (from.name !== to.name) return `${from.name} ${from.version} to ${chart}`;
  return from.version === to.version ? chart : `${from.name} ${from.version} to ${to.version}`;
}

/** Releases that make the same change share one entry. */
function crdChangeLines(shippers: readonly ShipperView[], mostFields: number): string[] {
  const entries = shippers
    .map((shipper) => ({
      label: labelOf(shipper),
      charts: describeCharts(shipper),
      lines: crdLines(shipper, mostFields),
    }))
    .filter(({ lines }) => lines.length > 0);
  const groups = Map.groupBy(entries, ({ charts, lines }) => JSON.stringify([charts, lines]));
  return [...groups.values()].flatMap((group) => {
    const labels = listOf(
      group.map(({ label }) => label),
      3,
    );
    return group
      .slice(0, 1)
      .flatMap(({ charts, lines }) => [[labels, charts].filter(Boolean).join(': '), ...indented(lines)]);
  });
}

/** What only a cluster knows can turn a pass into a refusal, if a CRD loses something or gets stricter. */
function unknownOf({ result }: DiffView, shippers: readonly ShipperView[]): string[] {
  const narrows = (shipper: ShipperView): boolean =>
    shipper.deleted.length > 0 ||
    shipper.crds.some(({ action, removed, stricter }) => action === 'upgrade' && removed.length + stricter.length > 0);
  const unknown = new Set(shippers.filter(narrows).flatMap((shipper) => shipper.unknown));
  return result !== 'refused' && unknown.size > 0
    ? [`Not known without a cluster: ${[...unknown].sort().join('; ')}`]
    : [];
}

/** A long list is cut off, and must not hide a volume's data. */
const claimsFirst = (a: ObjectView, b: ObjectView): number =>
  Number(b.kind === 'PersistentVolumeClaim') - Number(a.kind === 'PersistentVolumeClaim');

export function sectionsOf(view: DiffView): Section[] {
  const shippers = shippersOf(view);
  const objects = Object.groupBy(shippers.flatMap((shipper) => shipper.objects).sort(claimsFirst), fateOf);
  const linesOf = (statements: readonly Statement[]): readonly string[] =>
    capped(statementLines(statements), MOST_LINES);
  const objectLines = (fate: Fate): readonly string[] => linesOf(objects[fate]?.map(objectStatement) ?? []);
  // The notes on a deleted CRD have the protection, so they go with the deleted objects.
  const { deleting = [], others = [] } = Object.groupBy(shippers, ({ deleted }) =>
    deleted.length > 0 ? 'deleting' : 'others',
  );
  const mostFields = view.unchanged === null ? MOST_FIELDS.charts : MOST_FIELDS.checkouts;
  return [
    { title: 'Deletions', lines: [...objectLines('deleted'), ...linesOf(deleting.flatMap(remainingNotesOf))] },
    { title: 'Correct these objects', lines: objectLines('misfit') },
    { title: 'Flux could not apply these objects', lines: objectLines('unapplied') },
    { title: 'Held by the sidecar', lines: linesOf(shippers.flatMap(holdOf)) },
    { title: 'Removed, and so deleted from the cluster', lines: objectLines('removed') },
    { title: 'Without a CRD in the repo', lines: objectLines('withoutCrd') },
    { title: 'Not compared', lines: capped(statementLines(notComparedOf(view)), MOST_NOT_COMPARED) },
    { title: 'CRD changes', lines: crdChangeLines(shippers, mostFields), isDetail: true },
    { title: 'Notes', lines: [...linesOf(others.flatMap(remainingNotesOf)), ...unknownOf(view, shippers)] },
  ].filter(({ lines }) => lines.length > 0);
}
