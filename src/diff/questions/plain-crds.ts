// Answers two questions for the CRDs of one Kustomization: what no longer fits, and can Flux apply them? No sidecar
// upgrades such a CRD, so Flux applies NEW's copy as it is.
import { whyUnsupported } from '../../chart/collect.ts';
import { compare, SAME } from '../../crd/compare.ts';
import { foreseeRejection } from '../../crd/rejection.ts';
import { InputError } from '../../errors.ts';
import type { JsonObject } from '../../json.ts';
import { ACCEPTANCE, asLive, OTHER_OBJECTS, specOf } from '../../observe/checkout/checkout-source.ts';
import type { CrdPair } from '../../plan/form/crd-pair.ts';
import { plainActionOf, type PlainCrdFacts } from '../../plan/plain-crd.ts';
import { withPaths } from '../../plan/plan.ts';
import type { ChangedCrd, ChangedKustomization } from '../../repo/changes/kustomization-changes.ts';
import { settingThatFreezes } from '../../repo/changes/pruning.ts';
import { plainCrdView } from '../../report/plain-crd.ts';
import { describeChanges } from '../../report/wording.ts';
import { withoutCredentials } from '../../urls.ts';
import { findOrFail, type Finding } from '../findings.ts';
import type { States } from '../states/cluster.ts';
import { copyOfManifest } from '../states/state.ts';
import type { CrdChecks } from './crd-checks.ts';
import { detailsOf } from './details.ts';

const RECREATION =
  'under force, the CRD is deleted with all its objects if the API server rejects the change, as it does when a version goes that was ever stored. Switch force off first';

/** What two checkouts show of a CRD that Flux writes as it is. */
export function plainFactsOf({ copy, live, diffToChart }: CrdPair): PlainCrdFacts {
  const rejection = foreseeRejection(live?.spec, copy.spec);
  const dryRun = rejection ? { rejection } : undefined;
  return { name: copy.name, exists: live !== undefined, comparison: diffToChart, dryRun };
}

function compareCrd(
  { name, before, after, isForced }: ChangedCrd,
  { earlier, later }: States,
  checks: CrdChecks,
): Omit<Finding, 'subject'> {
  if (!after) return later.copyOf(name) ? {} : { notes: [`${name} is no longer applied, and stays in the cluster`] };
  // A CRD that is new to the Kustomizations may come from a chart.
  const earlierCopy = before ? copyOfManifest(before) : earlier.copyOf(name);
  if (earlierCopy && settingThatFreezes(after)) return {};

  const laterCopy = copyOfManifest(after);
  const fault = whyUnsupported(laterCopy.manifest);
  if (fault) throw new InputError(`${after.file}: CRD ${name} cannot be applied: ${fault}`);
  const live = earlierCopy && asLive(earlierCopy);
  const spec = specOf(laterCopy);
  const comparison = live ? compare(live, spec) : SAME;
  const pair = { copy: { name, spec, digest: '', templated: false }, live, diffToChart: comparison };
  const facts = plainFactsOf(pair);
  // Git does not show `status.storedVersions`, which may list any version that the CRD has had.
  const mayBeRejected = plainActionOf(facts) === 'refused' || Boolean(comparison.retirement?.removed.length);
  const isRecreated = live && isForced && mayBeRejected;
  const ofChange = isRecreated ? [] : checks.ofChange(pair);
  const view = {
    ...plainCrdView({ ...facts, affectedManifests: ofChange[0]?.objects.length }),
    // A plan lists no risks for a change that it refuses, and a reviewer wants to see all of them.
    risks: describeChanges(withPaths(comparison.changes)),
    ...detailsOf(pair),
  };
  const finding = { crds: [view], unknown: view.action === 'unchanged' ? [] : [OTHER_OBJECTS, ACCEPTANCE] };
  if (!isRecreated) return { ...finding, checks: ofChange };
  return {
    ...finding,
    deleted: [name],
    checks: [checks.ofDeletion(name, live.spec as JsonObject)],
    notes: [`${name}: ${RECREATION}`],
  };
}

/** Leaves the CRDs that Flux prunes to deleted-crds.ts. */
export async function comparePlainCrds(
  { label: subject, crds, notCompared }: ChangedKustomization,
  states: States,
  checks: CrdChecks,
): Promise<Finding[]> {
  const problems = notCompared.map((cause) => ({ message: withoutCredentials(cause), isError: false }));
  const applied = crds.filter(({ deletion }) => !deletion);
  const findings = applied.map((crd) => findOrFail(subject, () => [{ subject, ...compareCrd(crd, states, checks) }]));
  return [{ subject, problems }, ...(await Promise.all(findings)).flat()];
}
