// Finds the manifests of a checkout that a change of their CRD would prune, reject or delete.
import type { CrdSpec } from '../crd/types.ts';
import { versionIn } from '../crd/versions.ts';
import { asObject, type JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import { isSkippedByFlux, type ObjectIndex, type RepoObject } from '../repo/objects.ts';
import { unknownPaths, restoreVariables } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import { newManifestProblems, type ManifestProblem } from '../validate/manifest-problems.ts';
import type { ObjectView, OwnerView } from './types.ts';

const MAX_CAUSES = 10;

/** kustomize gives a namespace to every kind that it does not know. */
const namespaceOf = ({ namespace }: RepoObject, { scope }: CrdSpec): string => (scope === 'Cluster' ? '' : namespace);

const nameOf = (object: RepoObject, crd: CrdSpec): string =>
  restoreVariables(keyOf({ namespace: namespaceOf(object, crd), name: object.name }));

const appliedObjectsOf = (objectIndex: ObjectIndex, { names, group }: CrdSpec): RepoObject[] =>
  objectIndex.ofKind(names.kind, group).filter((object) => !isSkippedByFlux(object));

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
  appliedObjectsOf(objectIndex, crd).map((object) => ({
    ...object.body,
    metadata: {
      ...asObject(object.body.metadata),
      name: restoreVariables(object.name),
      namespace: restoreVariables(namespaceOf(object, crd)),
    },
  }));

/** Joins the counts of checked objects. Several releases may ship one CRD, whose objects count once. */
export const joinChecked = (all: readonly Pick<OwnerView, 'checked'>[]): Record<string, number> =>
  Object.fromEntries(all.flatMap(({ checked }) => Object.entries(checked)));

/** The checkout's objects that go when their CRD is deleted. */
export const deletedObjects = (crd: CrdSpec, objectIndex: ObjectIndex): ObjectView[] =>
  appliedObjectsOf(objectIndex, crd).map((object) => ({
    object: nameOf(object, crd),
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

/** A broken rule proves nothing if it cannot be evaluated, or if a variable that is not known lies under its path. */
function whyUnchecked(problem: ManifestProblem, version: string, object: RepoObject): string | undefined {
  if (!('rule' in problem)) return undefined;
  const note = `${problem.path} (${problem.rule}) is not checked, as`;
  if (problem.kind === 'unchecked') return `${note} the rule cannot be evaluated here`;
  const schemaPath = problem.path.slice(version.length);
  const hasUnknownValue = unknownPaths(object.body).some((path) => leadsTo(schemaPath, path));
  return hasUnknownValue ? `${note} a value there is not known` : undefined;
}

/** The checkout's objects that a changed CRD would prune or reject, and in `notes` what could not be checked. */
export function affectedObjects(
  { copy: { name: crd, spec }, live, diffToChart }: CrdPair,
  objectIndex: ObjectIndex,
): { objects: ObjectView[]; notes: string[]; checked: Record<string, number> } {
  const objects: ObjectView[] = [];
  const unchecked: { note: string; name: string }[] = [];
  const candidates = live && diffToChart.same ? [] : appliedObjectsOf(objectIndex, spec);
  for (const [version, objectsInVersion] of Map.groupBy(candidates, ({ body }) => versionIn(body))) {
    const problemsOf = newManifestProblems(version, [live?.spec, spec], diffToChart.inspections);
    for (const object of objectsInVersion) {
      const name = nameOf(object, spec);
      const causes: string[] = [];
      for (const problem of problemsOf(object.body)) {
        const note = whyUnchecked(problem, version, object);
        if (note === undefined) causes.push(describe(problem));
        else unchecked.push({ note, name });
      }
      const message = restoreVariables(listOf(causes, MAX_CAUSES, '; '));
      if (causes.length > 0) objects.push({ object: name, kind: object.kind, file: object.file, message });
    }
  }
  const notes = [...Map.groupBy(unchecked, ({ note }) => note)].map(([note, group]) => {
    const names = group.map(({ name }) => name);
    return `${spec.names.kind} ${listOf(names, 3)}: ${note}`;
  });
  return { objects, notes, checked: candidates.length > 0 ? { [crd]: candidates.length } : {} };
}
