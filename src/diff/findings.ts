// Collects the answers to the three questions, and joins those about one release or Kustomization into its part of the result.
import { resultOfActions, worstResult } from '../plan/result.ts';
import { readProblemOf, type ReadProblem } from '../repo/problems.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { OTHER_OBJECTS } from '../observe/checkout/checkout-source.ts';
import type { ObjectCheck } from './questions/crd-checks.ts';
import { diffView, isRefusal } from './result.ts';
import type { DiffView, NotCheckedView, ObjectView, ReleaseView } from './types.ts';

type Said = Pick<ReleaseView, 'from' | 'to' | 'crds' | 'objects' | 'deleted' | 'notes' | 'held' | 'unknown'>;

/** What one question has found out about a release or a Kustomization. */
export interface Finding extends Partial<Said> {
  /** A label such as `HelmRelease shop/app` or `the folder clusters/prod`. Two charts have `TWO_CHARTS`. */
  readonly subject: string;
  /** The checks of the CRDs that change or go. Other subjects may share them. */
  readonly checks?: readonly ObjectCheck[];
  /** Why something could not be compared. */
  readonly problems?: readonly Pick<ReadProblem, 'message' | 'isError'>[];
}

export const TWO_CHARTS = 'HelmRelease ';

/** Of a check that several subjects share, the first lists all objects, and each other this many. */
const EXAMPLES = 3;

/** A failure, such as a malformed CRD, becomes a finding, so that it stops no other comparison. */
export async function findOrFail(subject: string, find: () => Finding[] | Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await find();
  } catch (error) {
    return [{ subject, problems: [readProblemOf(subject, error)] }];
  }
}

/** The result names releases and Kustomizations without their kind. */
export const nameOf = (label: string): string => label.replace(/^(Kustomization|HelmRelease) /, '');

const idOf = ({ kind, object, deleted }: ObjectView): string => `${kind} ${object} ${deleted ? 'deleted' : 'stays'}`;

export class Findings {
  readonly #findings: Finding[] = [];
  /** Why the objects of a release are not known, by its label. */
  readonly notRendered = new Map<string, string>();
  readonly notRead = new Set<string>();
  readonly notChecked: NotCheckedView[] = [];
  /** For each new or edited object that was tried, the name of its CRD. */
  readonly tried: string[] = [];

  add(findings: readonly Finding[]): void {
    for (const finding of findings) this.#findings.push(finding);
  }

  /** `unchanged` is the number of unchanged releases, and `problems` are those that belong to no finding. */
  view(unchanged: number | null, problems: readonly ReadProblem[] = []): DiffView {
    const shippers = this.#shippers();
    const isRelease = ([subject]: [string, unknown]): boolean => subject.startsWith('HelmRelease ');
    const checkedCrds = new Set(this.#checks().map(({ crd }) => crd));
    const view = diffView({
      objectsChecked: this.tried.filter((crd) => !checkedCrds.has(crd)).length,
      notChecked: this.notChecked,
      releases: shippers.filter(isRelease).map(([label, shipper]) => ({ release: nameOf(label) || null, ...shipper })),
      kustomizations: shippers
        .filter((entry) => !isRelease(entry))
        .map(([label, shipper]) => ({ kustomization: nameOf(label), ...shipper })),
      unchanged,
      notRendered: [...this.notRendered].map(([label, message]) => ({ release: nameOf(label), message })),
      notRead: [...this.notRead],
      notFollowed: problems.map(({ subject, message, isError }) => ({ subject, message, error: isError })),
    });
    // Any name or message may hold the placeholder of a variable that is not known.
    return JSON.parse(restoreVariables(JSON.stringify(view))) as DiffView;
  }

  #checks(): ObjectCheck[] {
    return [...new Set(this.#findings.flatMap(({ checks = [] }) => checks))];
  }

  /** An object that the check of a CRD names is listed only there, with the protection that another finding has for it. */
  #shippers(): [label: string, shipper: Omit<ReleaseView, 'release'>][] {
    const ofChecks = new Set(this.#checks().flatMap(({ objects }) => objects.map(idOf)));
    const ownObjects = this.#findings.flatMap(({ objects = [] }) => objects);
    const protections = new Map(ownObjects.map((view) => [idOf(view), view.protection]));
    const isListedElsewhere = (view: ObjectView): boolean =>
      ofChecks.has(idOf(view)) || ofChecks.has(idOf({ ...view, deleted: true }));
    const listedChecks = new Set<ObjectCheck>();
    const objectsOfCheck = (check: ObjectCheck): ObjectView[] => {
      const objects = listedChecks.has(check) ? check.objects.slice(0, EXAMPLES) : check.objects;
      listedChecks.add(check);
      return objects.map((view) => ({ ...view, protection: protections.get(idOf(view)) }));
    };
    const findings = this.#findings
      .map((finding) => ({ ...finding, objects: finding.objects?.filter((view) => !isListedElsewhere(view)) }))
      .filter(({ objects }) => objects?.length !== 0);
    return [...Map.groupBy(findings, ({ subject }) => subject)].map(([label, group]) => [
      label,
      shipperOf(group, objectsOfCheck),
    ]);
  }
}

function shipperOf(
  findings: readonly Finding[],
  objectsOfCheck: (check: ObjectCheck) => ObjectView[],
): Omit<ReleaseView, 'release'> {
  const all = <T>(read: (finding: Finding) => readonly T[] | undefined): T[] =>
    findings.flatMap((finding) => read(finding) ?? []);
  const checks = all((finding) => finding.checks);
  const problems = all((finding) => finding.problems);
  const crds = all((finding) => finding.crds);
  const deleted = all((finding) => finding.deleted);
  const ownObjects = all((finding) => finding.objects);
  const objects = [...checks.flatMap(objectsOfCheck), ...ownObjects];
  const { from = null, to = null, held = null } = findings.find((finding) => finding.crds) ?? {};
  const error = problems.some(({ isError }) => isError);
  const unknown = [...all((finding) => finding.unknown), ...all(({ checks }) => checks && unknownOf(checks))];
  return {
    from,
    to,
    compared: problems.length === 0,
    error,
    result: worstResult([
      resultOfActions(crds.map(({ action }) => action)),
      held !== null || objects.some(isRefusal) ? 'refused' : 'unchanged',
      error ? 'error' : 'unchanged',
      // What cannot be known may change CRDs, so the result is then never `unchanged`.
      problems.length + deleted.length + objects.length > 0 ? 'changes' : 'unchanged',
    ]),
    crds,
    objects,
    affected: checks.reduce((sum, check) => sum + check.objects.length, ownObjects.length),
    checked: Object.fromEntries(checks.flatMap(({ crd, checked }) => (checked > 0 ? [[crd, checked]] : []))),
    deleted,
    // The problems come first, because a report quotes the first note of what was not compared.
    notes: [
      ...problems.map(({ message }) => message),
      ...all((finding) => finding.notes),
      ...checks.flatMap(({ notes }) => notes),
    ],
    held,
    unknown: [...new Set(unknown)].sort(),
  };
}

const unknownOf = (checks: readonly ObjectCheck[]): string[] =>
  checks.some(({ putsObjectsAtRisk }) => putsObjectsAtRisk) ? [OTHER_OBJECTS] : [];
