import { newMisfits, type Misfit } from '../crd/misfits.ts';
import type { CrdSpec } from '../crd/types.ts';
import type { JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import { versionIn } from '../crd/versions.ts';
import type { Fit } from '../plan/fit.ts';
import { mapOf, type Inventory, type RepoObject } from '../repo/objects.ts';
import { unknownPaths, withVariables } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import type { ObjectView } from './diff-view.ts';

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
export const manifestsOf = (inventory: Inventory, crd: CrdSpec): JsonObject[] =>
  inventory.ofKind(crd.names.kind, crd.group).map((object) => ({
    ...object.body,
    metadata: {
      ...mapOf(object.body.metadata),
      name: withVariables(object.name),
      namespace: withVariables(namespaceOf(object, crd)),
    },
  }));

function describe(misfit: Misfit): string {
  switch (misfit.kind) {
    case 'pruned':
      return `${misfit.path} would be pruned`;
    case 'unserved':
      return `it would be rejected, as version ${misfit.path} is not served`;
    case 'invalid':
      return `${misfit.path} would be rejected (${misfit.rule})`;
    case 'unappliable':
      return `${misfit.path} could no longer be applied (${misfit.rule})`;
    case 'unchecked':
      return `${misfit.path} (${misfit.rule})`;
  }
}

/** The checkout's objects that a changed CRD would prune or reject, and in `notes` what could not be checked. */
export function affectedObjects(
  { copy: { spec }, live, final }: Fit,
  inventory: Inventory,
): { objects: ObjectView[]; notes: string[] } {
  const objects: ObjectView[] = [];
  const unchecked: [cause: string, object: string][] = [];
  const all = live && final.same ? [] : inventory.ofKind(spec.names.kind, spec.group);
  for (const [version, group] of Map.groupBy(all, ({ body }) => versionIn(body))) {
    const misfitsOf = newMisfits(version, [live?.spec, spec], final.inspections);
    for (const object of group) {
      const name = withVariables(keyOf({ namespace: namespaceOf(object, spec), name: object.name }));
      const unknown = unknownPaths(object.body);
      const isOpen = (misfit: Misfit): boolean =>
        'rule' in misfit &&
        (misfit.kind === 'unchecked' || unknown.some((path) => leadsTo(misfit.path.slice(version.length), path)));
      const { open = [], sure = [] } = Object.groupBy(misfitsOf(object.body), (one) => (isOpen(one) ? 'open' : 'sure'));
      for (const misfit of open) {
        const why = misfit.kind === 'unchecked' ? 'the rule cannot be evaluated here' : 'a value there is not known';
        unchecked.push([
          `${'rule' in misfit ? describe({ ...misfit, kind: 'unchecked' }) : ''} is not checked, as ${why}`,
          name,
        ]);
      }
      const message = withVariables(listOf(sure.map(describe), MOST_CAUSES, '; '));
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
