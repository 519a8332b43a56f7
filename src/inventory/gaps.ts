// The reasons why a release, or the objects of a CRD, could not be read in full.
import { hasStatus, InputError, messageOf } from '../errors.ts';

/**
 * What could not be read. `owner` is the list of the owner's kind, `record` is Helm's record of the release, and
 * `capabilities` is the render that shows what the chart makes of the cluster's present APIs.
 */
type FailedRead = 'download' | 'values' | 'render' | 'objects' | 'owner' | 'record' | 'capabilities' | 'error';

export type Gap = {
  readonly crd?: string;
  /** The input is not at fault, so a later read may succeed although the release has not changed. */
  readonly mayPass?: boolean;
} & (
  | { readonly cause: 'no-chart' }
  | { readonly cause: 'no-artifact'; readonly source: string }
  /** One of Flux's objects, named as in `Kustomization apps/crds`, has a kind or a shape that flux-crds does not know. */
  | { readonly cause: 'unsupported'; readonly object: string; readonly reason: string }
  | { readonly cause: 'timeout'; readonly seconds: number }
  /** The source no longer has the deployed chart. `hasRecord` tells whether Helm's record of that chart could be read. */
  | { readonly cause: 'moved'; readonly deployed: string; readonly inSource: string; readonly hasRecord: boolean }
  /** If `forbidden` is set, the message is the API server's, which names the user and the missing permission. */
  | { readonly cause: FailedRead; readonly message: string; readonly forbidden?: boolean }
);

export const gapOf = (cause: FailedRead, error: unknown): Gap => ({
  cause,
  message: messageOf(error),
  forbidden: hasStatus(error, 403),
  mayPass: !(error instanceof InputError),
});
