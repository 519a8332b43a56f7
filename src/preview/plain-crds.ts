// `flux-crds plan FILE...` checks plain CRDs as a Kustomization would apply them, with the user's own identity.
import { mapConcurrently } from '../concurrency.ts';
import { InputError } from '../errors.ts';
import { ACCEPTANCE } from '../observe/checkout/checkout-source.ts';
import { PlainCrdObserver } from '../observe/cluster/plain-crds.ts';
import { resultOfActions } from '../plan/result.ts';
import { plainCrdView } from '../report/plain-crd.ts';
import { skippedCrdView, type PlanView } from '../report/plan-view.ts';
import { missingGrant } from '../report/wording.ts';
import type { PlanContext } from './context.ts';
import { readPlainCrds } from './crd-files.ts';

export async function planPlainCrds(context: PlanContext, paths: readonly string[]): Promise<PlanView> {
  const { exclusion, skipDryRun } = context;
  const observer = new PlainCrdObserver(context.observer.api, context.observer, context.defaultNamespace);
  const crds = await mapConcurrently(await readPlainCrds(paths, context.kustomizeBinary), async (crd) => {
    const pattern = exclusion?.match(crd.name);
    if (pattern !== undefined) return skippedCrdView(crd.name, `excluded by ${pattern}`);
    const facts = await observer.observe(crd, skipDryRun);
    if ('skippedFor' in facts) return skippedCrdView(crd.name, `it has ${facts.skippedFor}`);
    const grant = facts.dryRun && 'rejection' in facts.dryRun && missingGrant(facts.dryRun.rejection);
    if (grant) throw new InputError(`${grant.message} Or pass --skip-dry-run`);
    return plainCrdView(facts);
  });
  const result = resultOfActions(crds.map(({ action }) => action));
  const unknown = skipDryRun && result !== 'unchanged' ? [ACCEPTANCE] : [];
  return { result, release: null, chart: null, held: null, waiting: null, crds, reports: [], unknown };
}
