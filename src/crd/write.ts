import { parseJson } from '../json.ts';
import type { CrdMetadata, CrdSpec, Marks } from './types.ts';

/** One CRD, ready to be sent. */
export interface CrdWrite {
  readonly name: string;
  readonly manager: string;
  readonly marks: Marks;
  /** The spec as JSON, which takes a fraction of the memory of the parsed one. */
  readonly spec: string;
  /** The CRD that was checked. The write fails with a 409 if the cluster has another. */
  readonly live: CrdMetadata | undefined;
  readonly dropsWebhook: boolean;
  /** The CRD belongs to another release, so only the versions and these marks are patched into it. */
  readonly isShared?: boolean;
}

export function sharedPatch({ spec, marks, live }: CrdWrite): object {
  const { versions } = parseJson(spec) as CrdSpec;
  return { metadata: { ...marks, resourceVersion: live?.resourceVersion }, spec: { versions } };
}

/** etcd takes 1.5 MiB by default. The rest of the CRD, such as its status and managedFields, needs some of that. */
const MAX_STORED_BYTES = 1.5 * 1024 * 1024 - 16 * 1024;

/** A dry run never reaches etcd, so it cannot tell this. The API server stores `<`, `>` and `&` as six bytes each. */
export function exceedsEtcdLimit({ spec, marks, live }: Pick<CrdWrite, 'spec' | 'marks' | 'live'>): boolean {
  const text = spec + JSON.stringify({ ...live?.annotations, ...marks.annotations });
  return Buffer.byteLength(text) + 5 * (text.match(/[<>&]/g)?.length ?? 0) > MAX_STORED_BYTES;
}

/** No object has this resourceVersion, so an apply that carries it can create the CRD and cannot change one. */
export const MUST_NOT_EXIST = '1';

export function manifestOf({ name, marks, spec, live }: CrdWrite, absentVersion?: string): string {
  const metadata = { name, ...marks, uid: live?.uid, resourceVersion: live?.resourceVersion ?? absentVersion };
  return `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":${JSON.stringify(metadata)},"spec":${spec}}`;
}

/** Returns a merge patch that sets the versions and drops the webhook at once, so no object is converted wrongly. */
export function webhookRemoval({ spec, live }: CrdWrite): object {
  return {
    metadata: { resourceVersion: live?.resourceVersion },
    spec: { ...(parseJson(spec) as CrdSpec), conversion: { strategy: 'None', webhook: null } },
  };
}
