import { counted } from '../report/wording.ts';
import { listOf } from '../report/wording.ts';
import type { PlanView } from './plan-view.ts';

/** The JSON form of a diff. It is public API: fields may be added, and none is removed or renamed. */
export interface DiffView {
  readonly result: PlanView['result'];
  /** Those that changed. */
  readonly releases: readonly ReleaseView[];
  /** How many others there are. Null for two charts. */
  readonly unchanged: number | null;
  /** What else could not be read or known. `error` if NEW has broken it. */
  readonly notFollowed: readonly { readonly subject: string; readonly message: string; readonly error: boolean }[];
}

export interface ReleaseView extends Pick<PlanView, 'release' | 'result' | 'crds'> {
  readonly from: PlanView['chart'];
  readonly to: PlanView['chart'];
  /** False if some or all of its CRDs could not be. `notes` says why. */
  readonly compared: boolean;
  readonly objects: readonly ObjectView[];
  /** The templated CRDs that Helm would delete. */
  readonly deleted: readonly string[];
  readonly notes: readonly string[];
}

export interface ObjectView {
  readonly object: string;
  readonly kind: string;
  readonly file: string;
  readonly message: string;
}

const GRAVEST_FIRST = ['refused', 'error', 'changes', 'unchanged'] as const;

export const gravest = (results: readonly (DiffView['result'] | false)[]): DiffView['result'] =>
  GRAVEST_FIRST.find((result) => results.includes(result)) ?? 'unchanged';

export const byGravity = (releases: readonly ReleaseView[]): ReleaseView[] =>
  releases.toSorted((a, b) => GRAVEST_FIRST.indexOf(a.result) - GRAVEST_FIRST.indexOf(b.result));

export function diffView(view: Omit<DiffView, 'result'>): DiffView {
  const results = [
    ...view.releases.map(({ result }) => result),
    ...view.notFollowed.map(({ error }) => error && ('error' as const)),
  ];
  return { result: gravest(results), ...view };
}

/** One sentence or a few, with no text from a chart or a checkout. */
export function verdictOf({ result, releases, unchanged, notFollowed }: DiffView): string {
  const crds = (action: string): number =>
    releases.flatMap((one) => one.crds).filter((crd) => crd.action === action).length;
  const objects = new Set(releases.flatMap((one) => one.objects.map(({ kind, object }) => `${kind} ${object}`))).size;
  const parts: [number, string, string][] = [
    [objects, 'object', 'would be pruned or rejected'],
    [crds('refused'), 'CRD change', 'would be refused'],
    [releases.flatMap(({ deleted }) => deleted).length, 'CRD', 'may be deleted by Helm'],
    [crds('upgrade'), 'CRD', 'would be upgraded'],
    [crds('create'), 'CRD', 'would be created'],
    [releases.filter(({ compared }) => !compared).length, 'release', 'could not be compared in full'],
    [notFollowed.filter(({ error }) => error).length, 'Kustomization', 'could not be built'],
  ];
  const facts = parts.flatMap(([count, noun, verb]) => (count > 0 ? [`${counted(count, noun)} ${verb}`] : []));
  const head = { refused: 'Refused', error: 'Incomplete', changes: 'Changes', unchanged: 'No CRD changes' }[result];
  const scope =
    unchanged === null ? '' : ` ${releases.length} of ${counted(releases.length + unchanged, 'release')} changed.`;
  return `${[head, facts.join(', ')].filter(Boolean).join(': ')}.${scope}`;
}

/** As in `shop/app: app 1.0.0 to 2.0.0`. */
export function titleOf({ release, from, to, compared }: ReleaseView): string {
  const full = (chart: PlanView['chart']): string => (chart ? `${chart.name} ${chart.version}` : '');
  const both =
    full(from) === full(to) ? full(to) : `${full(from)} to ${from?.name === to?.name ? (to?.version ?? '') : full(to)}`;
  const charts =
    from && to ? both : to ? `new, ${full(to)}` : from ? `removed, ${full(from)}` : compared ? '' : 'not compared';
  return [release, charts].filter(Boolean).join(': ');
}

/** The CRDs that are worth a line. */
export const notableCrds = ({ crds }: ReleaseView): PlanView['crds'] =>
  crds.filter(
    ({ action, added, removed }) =>
      action !== 'unchanged' && (action !== 'skipped' || added.length + removed.length > 0),
  );

/** A CRD's changes, the gravest first. */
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

/** One line for each cause, the errors first. */
export const gapLines = ({ notFollowed }: DiffView): string[] =>
  [
    ...Map.groupBy(
      notFollowed.toSorted((a, b) => Number(b.error) - Number(a.error)),
      ({ message }) => message,
    ),
  ].map(
    ([message, gaps]) =>
      `${listOf(
        gaps.map(({ subject }) => subject),
        2,
      )}: ${message}`,
  );

export const capped = (lines: readonly string[], most: number): readonly string[] =>
  lines.length > most ? [...lines.slice(0, most), `and ${lines.length - most} more (-o json has all)`] : lines;
