import { objectsOfKind } from '../chart/render/rendered.ts';
import { retiredBy } from '../crd/retirement.ts';
import { hasWebhook, versionIn } from '../crd/versions.ts';
import { keyOf } from '../kube/objects.ts';
import type { CrdFacts, Need } from '../plan/facts.ts';
import { contentOf } from '../plan/crd-pair.ts';
import { helmWillAct } from '../plan/intent.ts';
import type { CollectedCrds, ClusterChart } from './cluster/charts.ts';
import { tryConversion } from './cluster/conversion.ts';
import type { CrdContext, CrdReading } from './cluster/live-crds.ts';
import { dryRun } from './cluster/dry-run.ts';
import { ownCheck, ownCopies } from './own-objects.ts';
import type { OtherOwners } from './cluster/other-owners.ts';
import { inspectObjects, type Findings } from './cluster/stored-objects.ts';
import { readUsage, type UsageSources } from './cluster/usage.ts';
import { readValidity } from './cluster/validity.ts';
import type { WarningChecks } from './warning-checks.ts';

export interface NeedContext extends CrdContext, Pick<CollectedCrds, 'render'>, Omit<UsageSources, 'moving'> {
  readonly job: ClusterChart;
  readonly skipDryRun?: boolean;
  readonly otherOwners: OtherOwners;
  readonly warningChecks: WarningChecks;
}

async function fromParsed(
  wanted: Need,
  facts: CrdFacts,
  parsed: NonNullable<CrdReading['parsed']>,
  context: NeedContext,
): Promise<Partial<CrdFacts>> {
  const { client } = context.target;
  const { copy, live, final, earlier } = parsed;
  const spec = live?.spec ?? copy.spec;
  switch (wanted.need) {
    case 'objects': {
      const inspect = async (signal?: AbortSignal): Promise<Findings> =>
        inspectObjects(client, spec, final, await ownCheck(wanted.own, parsed, context), signal);
      // With crds.force the loss is accepted, and the objects are read only to name it.
      const { objects, witnesses } = await (context.intent.lossAccepted
        ? context.warningChecks.run(inspect, (failure) => ({ objects: { failure }, witnesses: [] }))
        : inspect());
      // One object is enough for a hold, while narrowing goes path by path.
      context.witnesses.push(...(wanted.own === 'count' ? witnesses : witnesses.slice(0, 1)));
      return { objects: { ...objects, own: wanted.own } };
    }
    case 'rendered': {
      const rendered = await context.render(final.newStorage === undefined);
      const objects = objectsOfKind(rendered?.documents ?? [], copy.spec.group, copy.spec.names.kind);
      const versions = objects.map(versionIn);
      return { rendered: { hookMayWrite: rendered?.hookMayWrite ?? false, versions } };
    }
    case 'usage': {
      const moving = helmWillAct(context.intent) ? keyOf(context.intent.release) : undefined;
      return { usage: await readUsage(spec, retiredBy(final.retirement), wanted.depth, { ...context, moving }) };
    }
    case 'validity': {
      const validity = await context.warningChecks.run(
        (signal) => readValidity(client, spec, final.validations, ownCopies(spec, context), signal),
        (failure) => ({ failure }),
      );
      return { validity };
    }
    case 'conversion': {
      const converting = hasWebhook(spec) ? spec : copy.spec;
      return { conversion: await tryConversion(client, converting, wanted.to, final.storedVersionsRemoved) };
    }
    case 'content':
      return { content: contentOf(parsed, wanted.shape, earlier), dryRun: undefined };
    case 'dry-run': {
      if (context.skipDryRun) return { dryRun: { changesSpec: true } };
      const { spec, dryRun: answer } = await dryRun(client, wanted.write);
      const wideRejected = facts.wideRejected || (facts.content?.isWide && answer && 'rejection' in answer);
      return { dryRun: answer, wideRejected, content: facts.content && { ...facts.content, spec } };
    }
    default:
      throw new Error(`${wanted.need} is not read from a CRD`);
  }
}

/** Reads a costly fact. Undefined if the CRD must first be read whole. */
export async function supply(
  wanted: Need,
  { facts, parsed }: CrdReading,
  context: NeedContext,
): Promise<Partial<CrdFacts> | undefined> {
  if (wanted.need === 'other-owner' || wanted.need === 'other-owner-chart')
    return (
      facts.live && { otherOwner: await context.otherOwners.of(facts.live.metadata, wanted.need !== 'other-owner') }
    );
  return parsed && fromParsed(wanted, facts, parsed, context);
}
