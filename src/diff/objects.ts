// Finds the objects that a change of their CRD would prune, reject or delete, and says why.
import { once } from '../concurrency.ts';
import type { Inspection } from '../crd/compare.ts';
import type { CrdSpec } from '../crd/types.ts';
import { versionIn } from '../crd/versions.ts';
import { asObject, type JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import type { CrdPair } from '../plan/form/crd-pair.ts';
import type { RepoObject } from '../repo/objects.ts';
import { isUnknown, restoreVariables, unknownPaths } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import { newManifestProblems, type ManifestProblem } from '../validate/manifest-problems.ts';
import type { CustomResource } from './inventory.ts';
import type { ObjectView } from './types.ts';

const MAX_CAUSES = 10;

/** kustomize gives a namespace to every kind that it does not know. */
const namespaceOf = ({ namespace }: CustomResource, crd: CrdSpec | undefined): string =>
  crd?.scope === 'Cluster' ? '' : namespace;

export function viewOf(object: CustomResource, crd: CrdSpec | undefined, message: string): ObjectView {
  const { name, kind, file, release } = object;
  const key = restoreVariables(keyOf({ namespace: namespaceOf(object, crd), name }));
  return { object: key, kind, file, release, message: restoreVariables(message) };
}

/** Returns the object as the cluster would hold it. */
export const asStored = (object: CustomResource, crd: CrdSpec): JsonObject => ({
  ...object.body,
  metadata: {
    ...asObject(object.body.metadata),
    name: restoreVariables(object.name),
    namespace: restoreVariables(namespaceOf(object, crd)),
  },
});

export const deletedObject = (object: CustomResource, crd: CrdSpec): ObjectView => ({
  ...viewOf(object, crd, 'it would be deleted with its CRD'),
  deleted: true,
});

/** Whether a path of a schema, without its version, is at or above this path of an object. */
function leadsTo(schemaPath: string, objectPath: string): boolean {
  const [first = '', ...rest] = schemaPath.split('.*');
  return (
    objectPath.startsWith(first) &&
    rest.every((part) => objectPath.includes(part, first.length)) &&
    (rest.length > 0 || /^($|[.[])/.test(objectPath.slice(first.length)))
  );
}

function describe(problem: ManifestProblem): string {
  switch (problem.kind) {
    case 'pruned':
      return `${problem.path} would be pruned`;
    case 'unserved':
      return `it would be rejected, as version ${problem.path} is not served`;
    case 'invalid':
      return `${problem.path} would be rejected (${problem.rule})`;
    case 'unappliable':
      return `${problem.path} could no longer be applied (${problem.rule})`;
    case 'unchecked':
      return `${problem.path} (${problem.rule})`;
  }
}

const misfitOf = (crd: string, problems: readonly ManifestProblem[]): ObjectView['misfit'] => ({
  crd,
  undeclared: problems.flatMap(({ kind, path }) => (kind === 'pruned' ? restoreVariables(path) : [])),
  violations: problems.flatMap((problem) => (problem.kind === 'pruned' ? [] : restoreVariables(describe(problem)))),
});

export const misfitView = (
  object: CustomResource,
  crd: string,
  spec: CrdSpec,
  problems: readonly ManifestProblem[],
): ObjectView => ({
  ...viewOf(object, spec, listOf(problems.map(describe), MAX_CAUSES, '; ')),
  misfit: misfitOf(crd, problems),
});

/** A problem proves nothing if its rule cannot be evaluated, or if something that is not known lies on or under its path. */
export function whyUnchecked(problem: ManifestProblem, object: CustomResource): string | undefined {
  if (isUnknown(problem.path)) return `${problem.path} is not checked, as its name is not known`;
  if (!('rule' in problem)) return undefined;
  const note = `${problem.path} (${problem.rule}) is not checked, as`;
  if (problem.kind === 'unchecked') return `${note} the rule cannot be evaluated here`;
  const schemaPath = problem.path.slice(versionIn(object.body).length);
  const hasUnknownValue = unknownPaths(object.body).some((path) => leadsTo(schemaPath, path));
  return hasUnknownValue ? `${note} a value there is not known` : undefined;
}

export type FindProblems = (object: RepoObject) => ManifestProblem[];

/** Finds the problems that a change of a CRD brings for an object in any version. Without an earlier spec, all count. */
export function problemFinder(
  specs: readonly [CrdSpec | undefined, CrdSpec],
  inspections: readonly Inspection[],
  kubeVersion: string | undefined,
): FindProblems {
  const byVersion = new Map<string, ReturnType<typeof newManifestProblems>>();
  return ({ body }) => {
    const version = versionIn(body);
    return once(byVersion, version, () => newManifestProblems(version, specs, inspections, kubeVersion))(body);
  };
}

/** Returns the objects that a changed CRD would prune or reject, and in `notes` what could not be checked. */
export function affectedObjects(
  { copy: { name: crd, spec }, live, diffToChart }: CrdPair,
  candidates: readonly CustomResource[],
  kubeVersion: string | undefined,
): { objects: ObjectView[]; notes: string[] } {
  const objects: ObjectView[] = [];
  const unchecked: ObjectView[] = [];
  const problemsOf = problemFinder([live?.spec, spec], diffToChart.inspections, kubeVersion);
  for (const object of candidates) {
    const causes: ManifestProblem[] = [];
    for (const problem of problemsOf(object)) {
      const note = whyUnchecked(problem, object);
      if (note === undefined) causes.push(problem);
      else unchecked.push(viewOf(object, spec, note));
    }
    if (causes.length > 0) objects.push(misfitView(object, crd, spec, causes));
  }
  const notes = [...Map.groupBy(unchecked, ({ message }) => message)].map(([note, group]) => {
    const names = group.map(({ object }) => object);
    return `${spec.names.kind} ${listOf(names, 3)}: ${note}`;
  });
  return { objects, notes };
}
