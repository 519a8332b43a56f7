// Reads from an error of Helm or kustomize-controller that the cluster lacks a custom kind, or a field of one.
import { conditionOf, type HelmRelease } from './types.ts';

export interface MissingApi {
  /** As in `example.com/v1`. Empty if the error does not tell which API version lacks the kind or the field. */
  readonly apiVersion: string;
  readonly kind: string;
  /** The field's path, such as `.spec.ports[].name`. Empty if the whole kind is missing. */
  readonly field: string;
}

/** The group of a CRD has a dot. */
const API_VERSION = String.raw`(?<apiVersion>[a-z\d-]+(?:\.[a-z\d-]+)+/[a-z\d]+)`;
/** kustomize-controller starts an error with the object, as in `Widget/shop/red` (fluxcd/pkg: ssa/utils/fmt.go). */
const FLUX_OBJECT = String.raw`(?<kind>\b[A-Z]\w*)/\S+`;
/** The API server puts one fault after the colon, or several on lines of their own. */
const FAULTS = String.raw`: (?:errors:\n\s*)?(?<faults>\..*)`;

/** The first pattern that matches an error is its reading. */
const ERRORS = [
  String.raw`failed to create typed patch object \([^;]*; ${API_VERSION}, Kind=(?<kind>\w+)\)${FAULTS}`,
  String.raw`no matches for kind "(?<kind>\w+)" in version "${API_VERSION}"`,
  // kustomize-controller remembers a kind that the API server has stopped serving, and so gets a 404.
  String.raw`${FLUX_OBJECT} (?:not found|namespace not specified): the server could not find the requested resource`,
  // In these two the object fits its own version, and not another one that its managedFields name.
  String.raw`${FLUX_OBJECT} (?:dry-run|apply) failed(?: \(\w+\))?${FAULTS}`,
  String.raw`server-side apply failed for object \S+ \S+, Kind=(?<kind>\w+)${FAULTS}`,
].map((pattern) => new RegExp(pattern, 'gs'));

const UNDECLARED_FIELD = /^\s*(\..+): field not declared in schema$/;
/** The API server names a list's item by its index or by its keys. Those keys are values, which no event may show. */
const LIST_ITEM = /\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]/g;

/** Lists the causes of one object's error. A cause other than a missing kind or field is undefined. */
function causesOf(error: string): (MissingApi | undefined)[] {
  const matches = ERRORS.map((pattern) => [...error.matchAll(pattern)]).find(({ length }) => length > 0);
  if (!matches) return [undefined];
  return matches.flatMap(({ groups: { apiVersion = '', kind = '', faults } = {} }) => {
    if (faults === undefined) return { apiVersion, kind, field: '' };
    const fields = faults.split('\n').map((fault) => UNDECLARED_FIELD.exec(fault)?.[1]?.replace(LIST_ITEM, '[]'));
    return fields.map((field) => (field === undefined ? undefined : { apiVersion, kind, field }));
  });
}

/** Helm joins the errors of several objects with ` && ` or a new line. The further lines of one error are indented. */
const causesIn = (message: string): (MissingApi | undefined)[] =>
  message
    .replaceAll('\nensure CRDs are installed first', '')
    .trim()
    .split(/ && |\n(?=\S)/)
    .flatMap(causesOf);

/** Lists all that a message says is missing, whatever else has gone wrong. */
export const missingApisIn = (message: string): MissingApi[] =>
  causesIn(message).filter((cause) => cause !== undefined);

/** After a rollback the Ready condition reports on that, and only the Released condition still has Helm's error. */
export function helmErrorOf(release: HelmRelease): string {
  const { reason = '', message = '' } = conditionOf(release, 'Released') ?? conditionOf(release, 'Ready') ?? {};
  const isCurrent = release.status?.lastAttemptedGeneration === release.metadata.generation;
  return isCurrent && ['InstallFailed', 'UpgradeFailed'].includes(reason) ? message : '';
}

/** Lists what a release waits for. The list is empty if Helm would fail even once the cluster has all of that. */
export function missingApisOf(release: HelmRelease): MissingApi[] {
  const causes = causesIn(helmErrorOf(release));
  return causes.every((cause): cause is MissingApi => Boolean(cause?.apiVersion)) ? causes : [];
}
