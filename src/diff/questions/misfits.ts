// Tries an object against a CRD, and words what would be pruned or rejected. crd-checks.ts does so for all objects of a
// changed CRD, and edits.ts for each changed object.
import { once } from '../../concurrency.ts';
import type { Inspection } from '../../crd/compare.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { versionIn } from '../../crd/versions.ts';
import { findSetting } from '../../flux/apply-settings.ts';
import { keyOf } from '../../kube/objects.ts';
import { isRendered, type OwnedObject } from '../../repo/changes/pruning.ts';
import { applierKindOf, metadataOf, ownerLabelOf, type RepoObject } from '../../repo/objects.ts';
import { isUnknown, unknownPaths } from '../../repo/unknown.ts';
import { listOf } from '../../report/wording.ts';
import { newManifestProblems, type ManifestProblem } from '../../validate/manifest-problems.ts';
import { nameOf } from '../findings.ts';
import type { ObjectView } from '../types.ts';

const MAX_CAUSES = 10;

/** kustomize gives a namespace to every kind that it does not know, and the API server ignores it. */
export const inScopeOf = (crd: { readonly scope?: unknown }, object: RepoObject): RepoObject =>
  crd.scope === 'Cluster' ? { ...object, namespace: '' } : object;

export function viewOf(object: RepoObject, message: string): ObjectView {
  const release = isRendered(object) ? nameOf(ownerLabelOf(object)) : undefined;
  return { object: keyOf(object), kind: object.kind, file: object.file, release, message };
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

export function misfitView(object: RepoObject, crd: string, problems: readonly ManifestProblem[]): ObjectView {
  const undeclared = problems.filter(({ kind }) => kind === 'pruned').map(({ path }) => path);
  const violations = problems.filter(({ kind }) => kind !== 'pruned').map(describe);
  return {
    ...viewOf(object, listOf(problems.map(describe), MAX_CAUSES, '; ')),
    misfit: { crd, undeclared, violations },
  };
}

/** Whether a path of a schema, without its version, is at or above this path of an object. */
function leadsTo(schemaPath: string, objectPath: string): boolean {
  const [first = '', ...rest] = schemaPath.split('.*');
  return (
    objectPath.startsWith(first) &&
    rest.every((part) => objectPath.includes(part, first.length)) &&
    (rest.length > 0 || /^($|[.[])/.test(objectPath.slice(first.length)))
  );
}

/** Such a manifest may hold only a few fields of an object that something else has created. */
const isMergedIntoLive = (object: RepoObject): boolean =>
  findSetting(applierKindOf(ownerLabelOf(object)), metadataOf(object), 'ssa', 'Merge') !== undefined;

/** A problem proves nothing if its rule cannot be evaluated, or if the cluster may have another value at its path. */
export function whyUnchecked(problem: ManifestProblem, object: OwnedObject): string | undefined {
  if (isUnknown(problem.path)) return `${problem.path} is not checked, as its name is not known`;
  if (!('rule' in problem)) return undefined;
  const note = `${problem.path} (${problem.rule}) is not checked, as`;
  if (problem.kind === 'unchecked') return `${note} the rule cannot be evaluated here`;
  if (object.lacksValues) return `${note} some values of its release are not known`;
  if (problem.rule === 'required' && isMergedIntoLive(object)) return `${note} Flux merges it into a live object`;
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
