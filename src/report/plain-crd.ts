// A CRD from a plain manifest, as `plan` and `diff` show it.
import { plainActionOf, plainRefusalsOf, type PlainCrdFacts } from '../plan/plain-crd.ts';
import { withPaths } from '../plan/plan.ts';
import { pathsOf, withoutRemovals, type CrdView } from './plan-view.ts';
import { counted, describeChanges, describeRefusal, describeValidity, listOf } from './wording.ts';

/** Lists the objects that would lose a value, and those that were written in a version which Flux still applies. */
function atRiskOf({ objects, usage }: PlainCrdFacts): CrdView['atRisk'] {
  const losses = objects && 'losses' in objects ? objects.losses : [];
  const { named = [], users = [] } = usage && 'users' in usage ? usage : {};
  const versionsInUse = named.filter(({ version }) => users.some((user) => user.version === version));
  return [
    ...losses.map(({ path, count, objects, exemption }) => ({ path, count, objects, exemption: exemption ?? null })),
    ...versionsInUse.map(({ version, count, objects }) => ({ path: version, count, objects, exemption: null })),
  ];
}

export function plainCrdView(crd: PlainCrdFacts): CrdView {
  const { name, comparison, validity, affectedManifests } = crd;
  const action = plainActionOf(crd);
  const changes = withPaths(action === 'unchanged' ? [] : comparison.changes);
  const affected = affectedManifests ? [`${counted(affectedManifests, 'object')} would be pruned or rejected`] : [];
  const reasons = new Set([...affected, ...plainRefusalsOf(crd).map(describeRefusal)]);
  const validationFailure = validity && 'failure' in validity ? describeValidity(validity) : [];
  return {
    name,
    action,
    reason: listOf([...reasons], 3, '; '),
    templated: false,
    ...pathsOf(changes),
    risks: action === 'upgrade' ? [...validationFailure, ...describeChanges(changes)] : [],
    stricter: action === 'upgrade' ? [...validationFailure, ...describeChanges(withoutRemovals(changes))] : [],
    atRisk: atRiskOf(crd),
    invalid: validity && 'findings' in validity ? validity.findings : [],
  };
}
