// Decides whether helm-controller should try a release again that has failed for lack of a kind or a field.
import { declaresField } from '../../crd/declared-fields.ts';
import type { Schema } from '../../crd/types.ts';
import type { MissingApi } from '../../flux/missing-apis.ts';
import { digestOf } from '../../json.ts';

export interface NeededApi extends MissingApi {
  /** The schema that the cluster now serves for the kind. Undefined if it serves none. */
  readonly schema: Schema | undefined;
}

/**
 * Returns an id for each schema that gives the release a new chance. The list is empty while anything is still missing,
 * and if the release has already been retried with these very schemas, whose ids are in `retriedWith`.
 */
export function schemasToRetryWith(needed: readonly NeededApi[], retriedWith: readonly string[]): string[] {
  if (!needed.every(({ schema, field }) => schema !== undefined && declaresField(schema, field))) return [];
  const ids = [...new Set(needed.map(({ schema }) => schema))].map((schema) => digestOf(schema).slice(0, 8));
  return ids.filter((id) => !retriedWith.includes(id));
}
