// The guard's words. It reads objects with the pod's identity, so it gives counts, and names only from the owner's namespace.
import type { Loss } from '../crd/losses.ts';
import type { ObjectCount } from '../crd/object-tally.ts';
import { withoutVersion } from '../crd/schema.ts';
import { brief, report, type Report } from './report.ts';
import { counted, describeObjects, listOf } from './wording.ts';

/** A CRD, and the Flux object that owns it. */
export interface GuardedCrd {
  readonly name: string;
  readonly owner: { readonly kind: string; readonly namespace: string; readonly name: string };
}

/** The objects that a deletion would take with it, or why they could not be read. */
export type Doomed = ObjectCount | { readonly failure: string };

const SWITCH_OFF = 'crds.guard: "false"';

function describeForOwner({ count, objects }: ObjectCount, { owner }: GuardedCrd): string {
  const names = objects.filter((key) => key.startsWith(`${owner.namespace}/`));
  return names.length > 0 ? describeObjects({ count, objects: names }) : counted(count, 'object');
}

/** Each served version finds the same objects, so a field is named once, with the highest of its counts. */
function describeFields(losses: readonly Loss[], crd: GuardedCrd, most: number): string {
  const fields = [...Map.groupBy(losses, ({ path }) => withoutVersion(path))].map(([field, found]) => {
    const byVersion = [...Map.groupBy(found, ({ path }) => path).values()].map((parts) => ({
      count: parts.reduce((sum, { count }) => sum + count, 0),
      objects: parts.flatMap(({ objects }) => objects).slice(0, 3),
    }));
    const highest = byVersion.reduce((a, b) => (b.count > a.count ? b : a));
    return `${field} for ${describeForOwner(highest, crd)}`;
  });
  return listOf(fields, most);
}

export function keptFieldsReport(crd: GuardedCrd, kept: readonly Loss[] | { readonly failure: string }): Report {
  const write = (most: number): string => {
    const what = 'failure' in kept ? `all its fields, because ${kept.failure}` : describeFields(kept, crd, most);
    return `An update of ${crd.name} would have erased stored values, so the CRD keeps ${what}. Remove the values, and the CRD's next apply drops the fields. Or lose them with the annotation ${SWITCH_OFF} on this ${crd.owner.kind}.`;
  };
  return report('CRDKept', brief(write));
}

const lossOf = (doomed: Doomed, describe: (objects: ObjectCount) => string): string =>
  'failure' in doomed ? `its objects would go with it, and ${doomed.failure}` : `${describe(doomed)} would go with it`;

/** Whoever deletes a CRD may not be allowed to see its objects, so this answer names none. */
export function deletionRefusal({ name, owner }: GuardedCrd, doomed: Doomed, rejection: string | undefined): string {
  const loss = lossOf(doomed, ({ count }) => counted(count, 'object'));
  const refusal = `flux-crds keeps ${name}, because ${loss}`;
  if (rejection) return `${refusal}. The API server rejects the new CRD: ${rejection}`;
  return `${refusal}. It belongs to ${owner.kind} ${owner.namespace}/${owner.name}. Delete the objects first, or lose them with: kubectl annotate crd ${name} crds.guard=false`;
}

export function keptCrdReport(crd: GuardedCrd, doomed: Doomed): Report {
  const loss = lossOf(doomed, (objects) => describeForOwner(objects, crd));
  return report(
    'CRDKept',
    `${crd.name} was not deleted, because ${loss}. If you no longer need them, delete the objects and then the CRD.`,
  );
}

/** Records a loss that `crds.force` has let past the guard. */
export function forcedLossReport(crd: GuardedCrd, lost: readonly Loss[] | Doomed): Report {
  if ('failure' in lost)
    return report('CRDChangeRisky', `${crd.name} is deleted unchecked, as crds.force allows: ${lost.failure}.`);
  const what =
    'count' in lost ? `is deleted with ${describeForOwner(lost, crd)}` : `loses ${describeFields(lost, crd, 12)}`;
  return report('CRDChangeRisky', `${crd.name} ${what}, because crds.force accepts that loss.`);
}
