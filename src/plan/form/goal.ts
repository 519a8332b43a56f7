// A CRD from crds/ is to end up as the chart's copy, with a few exceptions that protect the work of others. This file
// builds that goal, with which the live CRD is then compared.
import { mayPrune } from '../../crd/diff.ts';
import { baseDigest, stampOf } from '../../crd/marks.ts';
import { rootSchema } from '../../crd/schema.ts';
import { withSharedParts } from '../../crd/sharing.ts';
import { storingIn } from '../../crd/storage-move.ts';
import type { CrdSpec, LiveCrd } from '../../crd/types.ts';
import { compareVersionAge, hasWebhook, storageOf, storedVersionsOf, versionOf } from '../../crd/versions.ts';
import { withStoredFields } from '../../crd/widen.ts';
import type { ChartCrd } from './crd-pair.ts';
import type { Intent } from '../intent.ts';

/**
 * Whether the live storage version stays, because someone has moved it ahead of the chart's, as a project's own
 * migration tool does. That is no drift. Even an upgrade leaves it, once no object is stored in the chart's version.
 */
function keepsStorageVersion({ spec, digest }: ChartCrd, live: LiveCrd, { kind }: Intent): boolean {
  const [shipped, current] = [storageOf(spec), storageOf(live.spec)].map((name) => versionOf(spec, name));
  if (!shipped || !current || compareVersionAge(current.name, shipped.name) <= 0) return false;
  const stamp = stampOf(live.metadata);
  if (!stamp || baseDigest(stamp.digest) === digest) return true;
  const wouldPrune = !hasWebhook(spec) && mayPrune(rootSchema(spec, shipped), rootSchema(spec, current));
  return kind === 'upgrade' && !storedVersionsOf(live).includes(shipped.name) && !wouldPrune;
}

/** `sharers` are the copies of the other releases that ship the CRD. Returns the chart's spec itself if that is the goal. */
export function goalOf(shipped: ChartCrd, live: LiveCrd, sharers: readonly CrdSpec[], intent: Intent): CrdSpec {
  const spec = keepsStorageVersion(shipped, live, intent)
    ? { ...shipped.spec, versions: storingIn(shipped.spec.versions, storageOf(live.spec)) }
    : shipped.spec;
  return withStoredFields(withSharedParts(spec, live, sharers), live);
}
