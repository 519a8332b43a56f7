// Answers two questions for the CRDs of one release: what no longer fits, and can Flux apply them or would the sidecar
// hold the release? For that, NEW is planned against a cluster in which OLD is deployed.
import type { ChartObject } from '../../chart/collect.ts';
import { foreseeRejection } from '../../crd/rejection.ts';
import { InputError } from '../../errors.ts';
import type { ReleaseConfig } from '../../flux/annotations.ts';
import { UNSUPPORTED_KUBECONFIG } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { CheckoutSource } from '../../observe/checkout/checkout-source.ts';
import { observe, planFrom } from '../../observe/observe.ts';
import type { CrdPair } from '../../plan/form/crd-pair.ts';
import type { Plan } from '../../plan/plan.ts';
import { NEXT_UPGRADE } from '../../plan/release/write-permission.ts';
import { isSkip } from '../../plan/verdict.ts';
import { failureOutcome, invalidOutcome, planOutcome, type Outcome } from '../../report/outcome.ts';
import { plainCrdView } from '../../report/plain-crd.ts';
import { planView, type CrdView } from '../../report/plan-view.ts';
import { risksOf } from '../../report/wording.ts';
import { TWO_CHARTS, type Finding } from '../findings.ts';
import { statusAfter, type ReleaseChange } from '../states/release-change.ts';
import { crdsOf, type Side } from '../states/sides.ts';
import type { State } from '../states/state.ts';
import { hiddenByUnknownValues } from '../states/unknown-values.ts';
import type { CrdChangeView, ReleaseView } from '../types.ts';
import type { CrdChecks } from './crd-checks.ts';
import { detailsOf } from './details.ts';
import { plainFactsOf } from './plain-crds.ts';

const POLICY_REMOVED = 'crds.policy is removed, so the sidecar no longer upgrades its CRDs, and holds no upgrade of it';

const chartOf = (side: Side | undefined): ReleaseView['from'] =>
  side ? { name: side.identity.name, version: side.identity.version } : null;

/** Leaves crds/ to the sidecar, as the component kustomize/releases does. */
const withNativeSkip = ({ spec, ...release }: HelmRelease): HelmRelease => ({
  ...release,
  spec: { ...spec, install: { ...spec.install, crds: 'Skip' }, upgrade: { ...spec.upgrade, crds: 'Skip' } },
});

/** The sidecar holds a release that it cannot serve as it is set up, whatever the plan says. */
function outcomeOf(plan: Plan, release: HelmRelease, config: ReleaseConfig): Outcome {
  if (config.policy === 'invalid') return invalidOutcome(config);
  if (config.policy && release.spec.kubeConfig?.configMapRef)
    return failureOutcome(new InputError(UNSUPPORTED_KUBECONFIG), config);
  return planOutcome(plan, release, { ...config, problems: [] });
}

/** The sidecar lets a templated CRD pass that the API server will reject, because Helm's failure loses nothing. */
function helmFailureNotes({ live, copy }: CrdPair): string[] {
  const rejection = copy.templated && foreseeRejection(live?.spec, copy.spec);
  return rejection ? [`${copy.name}: Helm will fail, because the API server rejects it: ${rejection}`] : [];
}

/**
 * Without `crds.policy` nothing keeps a field or a version. helm-controller writes a CRD from crds/ as it is, so only the
 * API server can refuse it. `pair` is given if that is the case.
 */
function withoutSidecar(crd: CrdView, pair: CrdPair | undefined): Pick<CrdView, 'action' | 'reason'> {
  const { action, reason } =
    pair && !crd.templated && crd.action !== 'skipped' ? plainCrdView(plainFactsOf(pair)) : crd;
  return { action, reason: action === 'upgrade' || action === 'create' ? '' : reason };
}

/** If helm-controller applies crds/ itself, it has applied an excluded copy too, so OLD's copy stands for the live CRD. */
const excludedCopyIn = (side: Side | undefined, name: string): ChartObject | undefined =>
  side?.objects.find(
    ({ status, templated, manifest }) => status === 'excluded' && !templated && manifest.name === name,
  );

/** Two charts, and a release under `Create` or `Skip`, are a trial of what the sidecar would do under `CreateReplace`. */
async function planUpgrade(
  subject: string,
  { before, after }: { readonly before?: Side; readonly after: Side },
  earlier: State,
  checks: CrdChecks,
): Promise<Finding> {
  const { policy } = after.config;
  const isTrial = subject === TWO_CHARTS || (policy !== undefined && policy !== 'CreateReplace');
  // Without `crds.policy`, the chart's CRDs replace the live ones even if they are older.
  const status = before && statusAfter(before, after, policy === undefined);
  const release = { ...(isTrial ? withNativeSkip(after.release) : after.release), status };
  const chart = { ...after, release };
  const own = crdsOf(before);
  const source = new CheckoutSource(chart, {
    earlier: before,
    earlierCrd: (name) =>
      own.get(name) ?? earlier.copyOf(name) ?? (excludedCopyIn(after, name) && excludedCopyIn(before, name)),
    manifestsOf: (crd) => checks.stored(crd).objects,
    sharedLosses: (query, count) => checks.sharedLosses(query, count),
  });
  const pairs: CrdPair[] = [];
  const onCrdPair = (pair: CrdPair): void => void pairs.push(pair);
  const plan = planFrom(
    await observe(source, chart, after, { policy: 'CreateReplace', situation: NEXT_UPGRADE, onCrdPair }),
  );

  const keptAsLive = new Set(plan.crds.filter(({ verdict }) => isSkip(verdict, 'older')).map(({ name }) => name));
  const applied = pairs
    .filter(({ copy }) => !keptAsLive.has(copy.name))
    .sort((a, b) => a.copy.name.localeCompare(b.copy.name));
  const { crds, held, unknown } = planView(undefined, outcomeOf(plan, release, after.config), plan);
  const views = crds.map((crd): CrdChangeView => {
    const pair = applied.find(({ copy }) => copy.name === crd.name);
    // A plan lists no risks for a change that it refuses, and a reviewer wants to see all of them.
    const refused = crd.action === 'refused' && plan.crds.find(({ name }) => name === crd.name);
    const view = { ...crd, risks: refused ? risksOf(refused) : crd.risks, ...detailsOf(pair) };
    return policy ? view : { ...view, ...withoutSidecar(crd, isTrial ? undefined : pair) };
  });
  // A fault of a templated CRD leaves it out of the plan.
  const faults = plan.renderFailures.filter(({ message }) => message !== after.renderFailure?.message);
  return {
    subject,
    crds: views,
    held: policy ? held : null,
    unknown,
    checks: [...new Set(applied.flatMap((pair) => checks.ofChange(pair)))],
    problems: faults.map(({ message }) => ({ message, isError: true })),
    notes: [
      ...applied.flatMap(helmFailureNotes),
      ...(before?.config.policy && !policy ? [POLICY_REMOVED] : []),
      ...after.config.problems,
    ],
  };
}

export async function compareReleaseCrds(
  subject: string,
  change: ReleaseChange,
  earlier: State,
  checks: CrdChecks,
): Promise<Finding> {
  const { before, after } = change;
  const failure = after?.renderFailure ?? before?.renderFailure;
  // With one side unrendered, the other's templated CRDs would look added or removed.
  const comparable = after && { ...after, objects: after.objects.filter(({ templated }) => !failure || !templated) };
  const planned = comparable && (await planUpgrade(subject, { before, after: comparable }, earlier, checks));
  const message = `Templated CRDs are not compared. In ${after?.renderFailure ? 'NEW' : 'OLD'}, ${failure?.message ?? ''}`;
  const problems = [
    ...(planned?.problems ?? []),
    // A failure that may pass, such as a missing helm program, is not known to be the chart's fault.
    ...(failure ? [{ message, isError: !failure.lasting }] : []),
    ...hiddenByUnknownValues(change).map((cause) => ({ message: cause, isError: false })),
  ];
  return { subject, crds: [], ...planned, from: chartOf(before), to: chartOf(after), problems };
}
