// Finds the objects that a change of their CRD would prune, reject or delete, and says why.
import type { CrdSpec } from '../crd/types.ts';
import { versionIn } from '../crd/versions.ts';
import { asObject, type JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import { restoreVariables, unknownPaths } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import { newManifestProblems, type ManifestProblem } from '../validate/manifest-problems.ts';
import type { CustomResource } from './inventory.ts';
import type { ObjectView } from './types.ts';

const MAX_CAUSES = 10;

/** kustomize gives a namespace to every kind that it does not know. */
const namespaceOf = ({ namespace }: CustomResource, { scope }: CrdSpec): string =>
  scope === 'Cluster' ? '' : namespace;

function viewOf(object: CustomResource, crd: CrdSpec, message: string): ObjectView {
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

/** A broken rule proves nothing if it cannot be evaluated, or if a variable that is not known lies under its path. */
function whyUnchecked(problem: ManifestProblem, version: string, object: CustomResource): string | undefined {
  if (!('rule' in problem)) return undefined;
  const note = `${problem.path} (${problem.rule}) is not checked, as`;
  if (problem.kind === 'unchecked') return `${note} the rule cannot be evaluated here`;
  const schemaPath = problem.path.slice(version.length);
  const hasUnknownValue = unknownPaths(object.body).some((path) => leadsTo(schemaPath, path));
  return hasUnknownValue ? `${note} a value there is not known` : undefined;
}

/** Returns the objects that a changed CRD would prune or reject, and in `notes` what could not be checked. */
export function affectedObjects(
  { copy: { name: crd, spec }, live, diffToChart }: CrdPair,
  candidates: readonly CustomResource[],
  kubeVersion: string | undefined,
): { objects: ObjectView[]; notes: string[] } {
  const objects: ObjectView[] = [];
  const unchecked: ObjectView[] = [];
  for (const [version, objectsInVersion] of Map.groupBy(candidates, ({ body }) => versionIn(body))) {
    const problemsOf = newManifestProblems(version, [live?.spec, spec], diffToChart.inspections, kubeVersion);
    for (const object of objectsInVersion) {
      const causes: ManifestProblem[] = [];
      for (const problem of problemsOf(object.body)) {
        const note = whyUnchecked(problem, version, object);
        if (note === undefined) causes.push(problem);
        else unchecked.push(viewOf(object, spec, note));
      }
      if (causes.length === 0) continue;
      const message = listOf(causes.map(describe), MAX_CAUSES, '; ');
      objects.push({ ...viewOf(object, spec, message), misfit: misfitOf(crd, causes) });
    }
  }
  const notes = [...Map.groupBy(unchecked, ({ message }) => message)].map(([note, group]) => {
    const names = group.map(({ object }) => object);
    return `${spec.names.kind} ${listOf(names, 3)}: ${note}`;
  });
  return { objects, notes };
}
