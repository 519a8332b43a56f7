// The wording that the text and the Markdown form of a diff share.
import { joinChecked } from '../../diff/objects.ts';
import type { DiffView, ObjectView, OwnerView } from '../../diff/types.ts';
import { byWorstResult, worstResult } from '../../plan/result.ts';
import type { PlanView } from '../../report/plan-view.ts';
import { counted, listOf } from '../../report/wording.ts';

type Findings = Omit<DiffView, 'result' | 'complete' | 'objectsChecked'>;

/** The releases and Kustomizations of a diff, the worst first. */
export const ownersOf = ({ releases, kustomizations }: Findings): OwnerView[] =>
  [...releases, ...kustomizations].sort(byWorstResult);

export function diffView(findings: Findings): DiffView {
  const owners = ownersOf(findings);
  const hasError = findings.notFollowed.some(({ error }) => error);
  return {
    result: worstResult([...owners.map(({ result }) => result), hasError ? 'error' : 'unchanged']),
    complete: !hasError && owners.every(({ compared }) => compared),
    objectsChecked: Object.values(joinChecked(owners)).reduce((sum, count) => sum + count, 0),
    ...findings,
  };
}

/** Under --strict, a change that was not compared is an error. */
export const strictly = (view: DiffView): DiffView =>
  view.complete ? view : { ...view, result: worstResult([view.result, 'error']) };

/** Whether a report has something to say of a release or a Kustomization, beyond counting it. */
export const isNotable = (owner: OwnerView): boolean =>
  notableCrds(owner).length + owner.objects.length + owner.notes.length > 0 || Boolean(owner.held);

/** The lines that go with the verdict: the objects that were checked, and the releases that are not listed. */
export function tallyLines(view: DiffView): string[] {
  const { objectsChecked, releases, unchanged } = view;
  const objects = ownersOf(view).flatMap((owner) => owner.objects.filter(({ deleted }) => !deleted));
  const affected = new Set(objects.map(({ kind, object }) => `${kind} ${object}`)).size;
  const quiet = releases.filter((release) => !isNotable(release)).length;
  const changesSchemas = ownersOf(view).some(({ crds }) =>
    crds.some(({ action }) => action !== 'unchanged' && action !== 'skipped'),
  );
  const hasCheckout = unchanged !== null;
  const sentences = [
    ...(hasCheckout && changesSchemas
      ? [`${counted(objectsChecked, 'object')} checked, ${affected || 'none'} affected.`]
      : []),
    ...(hasCheckout && quiet > 0 ? [`No CRD changes in ${counted(quiet, 'changed release')}.`] : []),
  ];
  return sentences.length > 0 ? [sentences.join(' '), ''] : [];
}

/** The hold of a release, where no refused CRD shows its cause already. */
export const unexplainedHold = ({ held, crds }: OwnerView): string[] =>
  held && !crds.some(({ action }) => action === 'refused') ? [`The sidecar would hold this release. ${held}`] : [];

/** Says what only a cluster could tell. The sentence holds no text from a chart or a checkout. */
export function unknownLines(view: DiffView): string[] {
  const unknown = [...new Set(ownersOf(view).flatMap((owner) => owner.unknown))].sort();
  return unknown.length > 0 ? [`Not known without a cluster: ${unknown.join('; ')}.`, ''] : [];
}

/** Sums up the diff. The verdict holds no text from a chart or a checkout, so it needs no escaping. */
export function verdictOf(view: DiffView): string {
  const { result, releases, kustomizations, unchanged, notFollowed } = view;
  const owners = ownersOf(view);
  const countCrds = (action: string): number =>
    owners.flatMap(({ crds }) => crds).filter((crd) => crd.action === action).length;
  const countObjects = (isDeleted: boolean): number => {
    const objects = owners.flatMap((owner) => owner.objects).filter(({ deleted = false }) => deleted === isDeleted);
    return new Set(objects.map(({ kind, object }) => `${kind} ${object}`)).size;
  };
  const parts: [count: number, noun: string, verb: string][] = [
    [countObjects(true), 'object', 'would be deleted'],
    [countObjects(false), 'object', 'would be pruned or rejected'],
    [releases.flatMap(unexplainedHold).length, 'release', 'would be held'],
    [countCrds('refused'), 'CRD change', 'would be refused'],
    [releases.flatMap(({ deleted }) => deleted).length, 'CRD', 'may be deleted by Helm'],
    [kustomizations.flatMap(({ deleted }) => deleted).length, 'CRD', 'would be pruned'],
    [countCrds('upgrade'), 'CRD', 'would be upgraded'],
    [countCrds('create'), 'CRD', 'would be created'],
    [releases.filter(({ compared }) => !compared).length, 'release', 'not compared in full'],
    [kustomizations.filter(({ compared }) => !compared).length, 'changed Kustomization', 'not compared'],
    [notFollowed.filter(({ error }) => error).length, 'Kustomization', 'not built, and so not compared'],
  ];
  const facts = parts.flatMap(([count, noun, verb]) => (count > 0 ? [`${counted(count, noun)} ${verb}`] : []));
  const head = { refused: 'Refused', error: 'Incomplete', changes: 'Changes', unchanged: 'No CRD changes' }[result];
  const scope =
    unchanged === null ? '' : ` ${releases.length} of ${counted(releases.length + unchanged, 'release')} changed.`;
  return `${[head, facts.join(', ')].filter(Boolean).join(': ')}.${scope}`;
}

const chartLabel = ({ name, version }: NonNullable<PlanView['chart']>): string => `${name} ${version}`;

function describeChartChange({ from, to, compared }: OwnerView): string {
  if (from && to) {
    if (chartLabel(from) === chartLabel(to)) return chartLabel(to);
    return `${chartLabel(from)} to ${from.name === to.name ? to.version : chartLabel(to)}`;
  }
  if (to) return `new, ${chartLabel(to)}`;
  if (from) return `removed, ${chartLabel(from)}`;
  return compared ? '' : 'not compared';
}

/** Returns a heading, as in `shop/app: app 1.0.0 to 2.0.0`. */
export function titleOf(view: OwnerView): string {
  const name = 'release' in view ? view.release : view.kustomization.replace(/^(?!the folder )/, 'Kustomization ');
  return [name, describeChartChange(view)].filter(Boolean).join(': ');
}

/** Leaves out the CRDs that are unchanged, and the skipped ones in which no field comes or goes. */
export const notableCrds = ({ crds }: OwnerView): PlanView['crds'] =>
  crds.filter(
    ({ action, added, removed }) =>
      action !== 'unchanged' && (action !== 'skipped' || added.length + removed.length > 0),
  );

/** Returns a CRD's changes as three lists of lines: the removed paths, the other risks, and the added paths. */
export function changeLines({ added, removed, risks }: PlanView['crds'][number]): string[][] {
  const isRemoval = (risk: string): boolean => removed.some((path) => risk === `${path} is removed`);
  return [
    removed.map((path) => `- ${path}`),
    risks.filter((risk) => !isRemoval(risk)).map((risk) => `~ ${risk}`),
    added.map((path) => `+ ${path}`),
  ];
}

export const objectLine = ({ object, kind, file, message }: ObjectView): string =>
  `${file}: ${kind} ${object}: ${message}`;

/** Returns one line for each reason why something was not followed, with the errors first. */
export function notFollowedLines({ notFollowed }: DiffView): string[] {
  const errorsFirst = notFollowed.toSorted((a, b) => Number(b.error) - Number(a.error));
  return [...Map.groupBy(errorsFirst, ({ message }) => message)].map(([message, parts]) => {
    const subjects = parts.map(({ subject }) => subject);
    return `${listOf(subjects, 2)}: ${message}`;
  });
}

/** Cuts a list off after `max` lines, and says how many were left out. */
export const capped = (lines: readonly string[], max: number): readonly string[] =>
  lines.length > max ? [...lines.slice(0, max), `and ${lines.length - max} more (-o json has all)`] : lines;
