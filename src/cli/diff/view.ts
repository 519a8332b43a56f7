import { counted, listOf } from '../../report/wording.ts';
import type { PlanView } from '../../report/plan-view.ts';

// The result of `flux-crds diff` as data, and the wording that its text and Markdown forms share.

/** The JSON form of a diff. This form is public API: fields may be added, and none is removed or renamed. */
export interface DiffView {
  readonly result: PlanView['result'];
  /** The releases that changed. */
  readonly releases: readonly ReleaseView[];
  /** The number of releases that did not change. Null when two charts are compared. */
  readonly unchanged: number | null;
  /** The other parts of the checkouts that could not be read or known. `error` is true if NEW has broken the part. */
  readonly notFollowed: readonly { readonly subject: string; readonly message: string; readonly error: boolean }[];
}

export interface ReleaseView extends Pick<PlanView, 'release' | 'result' | 'crds'> {
  readonly from: PlanView['chart'];
  readonly to: PlanView['chart'];
  /** False if some or all of the release's CRDs could not be compared. `notes` says why. */
  readonly compared: boolean;
  readonly objects: readonly ObjectView[];
  /** The templated CRDs that Helm would delete. */
  readonly deleted: readonly string[];
  readonly notes: readonly string[];
}

/** An object in the checkout that a changed CRD would prune or reject. */
export interface ObjectView {
  readonly object: string;
  readonly kind: string;
  readonly file: string;
  readonly message: string;
}

const WORST_FIRST = ['refused', 'error', 'changes', 'unchanged'] as const;

export const worstResult = (results: readonly (DiffView['result'] | false)[]): DiffView['result'] =>
  WORST_FIRST.find((result) => results.includes(result)) ?? 'unchanged';

export const worstFirst = (releases: readonly ReleaseView[]): ReleaseView[] =>
  releases.toSorted((a, b) => WORST_FIRST.indexOf(a.result) - WORST_FIRST.indexOf(b.result));

export function diffView(view: Omit<DiffView, 'result'>): DiffView {
  const results = [
    ...view.releases.map(({ result }) => result),
    ...view.notFollowed.map(({ error }) => error && ('error' as const)),
  ];
  return { result: worstResult(results), ...view };
}

/** Sums up the diff. The verdict holds no text from a chart or a checkout, so it needs no escaping. */
export function verdictOf({ result, releases, unchanged, notFollowed }: DiffView): string {
  const countCrds = (action: string): number =>
    releases.flatMap(({ crds }) => crds).filter((crd) => crd.action === action).length;
  const affected = new Set(releases.flatMap(({ objects }) => objects.map(({ kind, object }) => `${kind} ${object}`)));
  const parts: [count: number, noun: string, verb: string][] = [
    [affected.size, 'object', 'would be pruned or rejected'],
    [countCrds('refused'), 'CRD change', 'would be refused'],
    [releases.flatMap(({ deleted }) => deleted).length, 'CRD', 'may be deleted by Helm'],
    [countCrds('upgrade'), 'CRD', 'would be upgraded'],
    [countCrds('create'), 'CRD', 'would be created'],
    [releases.filter(({ compared }) => !compared).length, 'release', 'could not be compared in full'],
    [notFollowed.filter(({ error }) => error).length, 'Kustomization', 'could not be built'],
  ];
  const facts = parts.flatMap(([count, noun, verb]) => (count > 0 ? [`${counted(count, noun)} ${verb}`] : []));
  const head = { refused: 'Refused', error: 'Incomplete', changes: 'Changes', unchanged: 'No CRD changes' }[result];
  const scope =
    unchanged === null ? '' : ` ${releases.length} of ${counted(releases.length + unchanged, 'release')} changed.`;
  return `${[head, facts.join(', ')].filter(Boolean).join(': ')}.${scope}`;
}

const chartLabel = ({ name, version }: NonNullable<PlanView['chart']>): string => `${name} ${version}`;

function describeChartChange({ from, to, compared }: ReleaseView): string {
  if (from && to) {
    if (chartLabel(from) === chartLabel(to)) return chartLabel(to);
    return `${chartLabel(from)} to ${from.name === to.name ? to.version : chartLabel(to)}`;
  }
  if (to) return `new, ${chartLabel(to)}`;
  if (from) return `removed, ${chartLabel(from)}`;
  return compared ? '' : 'not compared';
}

/** Returns a release's heading, as in `shop/app: app 1.0.0 to 2.0.0`. */
export const titleOf = (view: ReleaseView): string =>
  [view.release, describeChartChange(view)].filter(Boolean).join(': ');

/** Leaves out the CRDs that are unchanged, and the skipped ones in which no field comes or goes. */
export const notableCrds = ({ crds }: ReleaseView): PlanView['crds'] =>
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
