import { newManifestProblems, type ManifestProblem } from '../validate/manifest-problems.ts';
import type { CrdSpec } from '../crd/types.ts';
import { asObject, type JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import { versionIn } from '../crd/versions.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import type { ObjectIndex, RepoObject } from '../repo/objects.ts';
import { unknownPaths, restoreVariables } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import type { ObjectView } from './types.ts';

const MOST_CAUSES = 10;

/** kustomize gives a namespace to every kind that it does not know. */
const namespaceOf = ({ namespace }: RepoObject, { scope }: CrdSpec): string => (scope === 'Cluster' ? '' : namespace);

/** Whether a path of a schema, without its version, is at or above this path of an object. */
function leadsTo(schemaPath: string, objectPath: string): boolean {
  const [first = '', ...rest] = schemaPath.split('.*');
  return (
    objectPath.startsWith(first) &&
    rest.every((part) => objectPath.includes(part, first.length)) &&
    (rest.length > 0 || /^($|[.[])/.test(objectPath.slice(first.length)))
  );
}

/** The checkout's objects of a CRD, as the cluster would hold them. */
export const manifestsOf = (objectIndex: ObjectIndex, crd: CrdSpec): JsonObject[] =>
  objectIndex.ofKind(crd.names.kind, crd.group).map((object) => ({
    ...object.body,
    metadata: {
      ...asObject(object.body.metadata),
      name: restoreVariables(object.name),
      namespace: restoreVariables(namespaceOf(object, crd)),
    },
  }));

/** The checkout's objects that go when their CRD is deleted. */
export const deletedObjects = (crd: CrdSpec, objectIndex: ObjectIndex): ObjectView[] =>
  objectIndex.ofKind(crd.names.kind, crd.group).map((object) => ({
    object: restoreVariables(keyOf({ namespace: namespaceOf(object, crd), name: object.name })),
    kind: object.kind,
    file: object.file,
    message: 'it would be deleted with its CRD',
    deleted: true,
  }));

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

/** The checkout's objects that a changed CRD would prune or reject, and in `notes` what could not be checked. */
export function affectedObjects(
  { copy: { spec }, live, diffToChart }: CrdPair,
  objectIndex: ObjectIndex,
): { objects: ObjectView[]; notes: string[] } {
  const objects: ObjectView[] = [];
  const unchecked: [cause: string, object: string][] = [];
  const all = live && diffToChart.same ? [] : objectIndex.ofKind(spec.names.kind, spec.group);
  for (const [version, group] of Map.groupBy(all, ({ body }) => versionIn(body))) {
    const problemsOf = newManifestProblems(version, [live?.spec, spec], diffToChart.inspections);
    for (const object of group) {
      const name = restoreVariables(keyOf({ namespace: namespaceOf(object, spec), name: object.name }));
      const unknown = unknownPaths(object.body);
      const isOpen = (problem: ManifestProblem): boolean =>
        'rule' in problem &&
        (problem.kind === 'unchecked' || unknown.some((path) => leadsTo(problem.path.slice(version.length), path)));
      const { open = [], sure = [] } = Object.groupBy(problemsOf(object.body), (one) =>
        isOpen(one) ? 'open' : 'sure',
      );
      for (const problem of open) {
        const why = problem.kind === 'unchecked' ? 'the rule cannot be evaluated here' : 'a value there is not known';
        unchecked.push([
          `${'rule' in problem ? describe({ ...problem, kind: 'unchecked' }) : ''} is not checked, as ${why}`,
          name,
        ]);
      }
      const message = restoreVariables(listOf(sure.map(describe), MOST_CAUSES, '; '));
      if (sure.length > 0) objects.push({ object: name, kind: object.kind, file: object.file, message });
    }
  }
  const notes = [...Map.groupBy(unchecked, ([cause]) => cause)].map(
    ([cause, names]) =>
      `${spec.names.kind} ${listOf(
        names.map(([, name]) => name),
        3,
      )}: ${cause}`,
  );
  return { objects, notes };
}
