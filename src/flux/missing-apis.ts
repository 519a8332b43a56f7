// Reads from a HelmRelease's status that Helm has failed only because the cluster lacks a custom kind, or a field of one.
import { conditionOf, type HelmRelease } from './types.ts';

export interface MissingApi {
  /** As in `example.com/v1`. */
  readonly apiVersion: string;
  readonly kind: string;
  /** The field's path, such as `.spec.ports[].name`. Empty if the whole kind is missing. */
  readonly field: string;
}

/** The group of a CRD has a dot. */
const API_VERSION = String.raw`(?<apiVersion>[a-z\d-]+(?:\.[a-z\d-]+)+/[a-z\d]+)`;
const UNKNOWN_KIND = new RegExp(String.raw`no matches for kind "(?<kind>\w+)" in version "${API_VERSION}"`, 'g');
const UNTYPED_OBJECT = new RegExp(
  String.raw`failed to create typed patch object \([^;]*; ${API_VERSION}, Kind=(?<kind>\w+)\): (?:errors:\n)?(?<faults>.*)`,
  's',
);
const UNDECLARED_FIELD = /^\s*(\..+): field not declared in schema$/;
/** The API server names a list's item by its index or by its keys. Those keys are values, which no event may show. */
const LIST_ITEM = /\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]/g;

/** Returns an empty list if the error has any other cause. */
function missingIn(error: string): MissingApi[] {
  const { apiVersion = '', kind = '', faults } = UNTYPED_OBJECT.exec(error)?.groups ?? {};
  if (faults === undefined)
    return [...error.matchAll(UNKNOWN_KIND)].map(({ groups }) => ({
      apiVersion: groups?.apiVersion ?? '',
      kind: groups?.kind ?? '',
      field: '',
    }));
  const fields = faults.split('\n').map((fault) => UNDECLARED_FIELD.exec(fault)?.[1]?.replace(LIST_ITEM, '[]') ?? '');
  return fields.includes('') ? [] : fields.map((field) => ({ apiVersion, kind, field }));
}

/** Helm joins the errors of several objects with ` && ` or a new line. The further lines of one error are indented. */
export function missingApisIn(message: string): MissingApi[] {
  const errors = message
    .replaceAll('\nensure CRDs are installed first', '')
    .trim()
    .split(/ && |\n(?=\S)/);
  const missing = errors.map(missingIn);
  return missing.some((ofError) => ofError.length === 0) ? [] : missing.flat();
}

/** After a rollback the Ready condition reports on that, and only the Released condition still has Helm's error. */
export function missingApisOf(release: HelmRelease): MissingApi[] {
  const { reason = '', message = '' } = conditionOf(release, 'Released') ?? conditionOf(release, 'Ready') ?? {};
  const isCurrent = release.status?.lastAttemptedGeneration === release.metadata.generation;
  return isCurrent && ['InstallFailed', 'UpgradeFailed'].includes(reason) ? missingApisIn(message) : [];
}
