// Reads the costly facts on a CRD, each only once a rule has asked for it.
import { oldVersionsOf } from '../crd/old-versions.ts';
import { retiredBy } from '../crd/retirement.ts';
import { hasWebhook, storageOf, versionIn } from '../crd/versions.ts';
import { exceedsEtcdLimit } from '../crd/write.ts';
import { contentOf, type CrdPair } from '../plan/form/crd-pair.ts';
import type { CrdFacts, Need, ObjectLosses, OwnObjects } from '../plan/facts.ts';
import type { ObserveContext } from './context.ts';
import { readSharers, type ObservedCrd } from './crd-facts.ts';
import type { LossQuery } from './fact-source.ts';
import { objectsToBeCreated, ownCheckFor, ownCopiesFor } from './own-objects.ts';

function readLosses(
  own: OwnObjects,
  { excluded }: CrdFacts,
  parsed: CrdPair,
  context: ObserveContext,
): Promise<ObjectLosses> {
  const { source, intent, warningChecks } = context;
  const read = async (purpose: LossQuery['purpose'], signal?: AbortSignal): Promise<ObjectLosses> => {
    const isOwn = await ownCheckFor(own, parsed, context);
    return source.losses({
      live: (parsed.live ?? parsed.copy).spec,
      comparison: parsed.diffToChart,
      isOwn,
      purpose,
      signal,
    });
  };
  // Under crds.force or crds.exclude the release goes on in any case, and the objects are read only to name the loss.
  if (intent.lossAccepted || excluded)
    return warningChecks.run(
      (signal) => read('warning', signal),
      (failure) => ({ failure }),
    );
  return read(own === 'count' ? 'narrowing' : 'hold');
}

/**
 * A migration before Helm may have given a templated CRD the chart's storage version. Helm's manifest still has the CRD
 * as it was before that.
 */
async function isSuccessorAdded(
  { copy, live, diffToChart }: CrdPair,
  { source, intent }: ObserveContext,
): Promise<boolean> {
  const successor = diffToChart.retirement?.successor?.version;
  if (!copy.templated || !intent.migrates || !live || storageOf(live.spec) !== successor) return false;
  const deployed = (await source.crdsInHelmManifest()).find(({ name }) => name === copy.name);
  return deployed !== undefined && !deployed.serves.map(versionIn).includes(successor);
}

async function readDryRun(
  request: Extract<Need, { need: 'dry-run' }>,
  { content, wideRejected }: CrdFacts,
  { source, intent }: ObserveContext,
): Promise<Partial<CrdFacts>> {
  const isTooLarge = content?.isWidened && !content.same && exceedsEtcdLimit(request.write);
  const { spec, dryRun } = isTooLarge
    ? { spec: request.write.spec, dryRun: { rejection: 'with the fields that it keeps, it is too large for etcd' } }
    : await source.dryRun(request, intent);
  return {
    dryRun,
    wideRejected: wideRejected || (content?.isWidened && dryRun && 'rejection' in dryRun),
    content: content && { ...content, spec },
  };
}

async function readWithSchemas(
  request: Need,
  facts: CrdFacts,
  parsed: CrdPair,
  context: ObserveContext,
): Promise<Partial<CrdFacts>> {
  const { source, intent, warningChecks } = context;
  const { copy, live, diffToChart } = parsed;
  const { spec } = live ?? copy;
  switch (request.need) {
    case 'objects':
      return { objects: { ...(await readLosses(request.own, facts, parsed, context)), own: request.own } };
    case 'rendered': {
      const movesStorage = diffToChart.newStorage !== undefined;
      const rendered = await context.render(!movesStorage);
      const created = movesStorage ? await objectsToBeCreated(copy.spec, context) : [];
      return { rendered: { hookMayWriteCrds: rendered?.hookMayWriteCrds ?? false, versions: created.map(versionIn) } };
    }
    case 'usage': {
      const usage = await source.usage(spec, retiredBy(diffToChart.retirement), request.depth, intent);
      const hasUsers = usage !== undefined && 'users' in usage && usage.users.length > 0;
      return { usage, successorAdded: hasUsers && (await isSuccessorAdded(parsed, context)) };
    }
    case 'old-versions':
      return { oldVersions: live && oldVersionsOf(live) };
    case 'managed-fields': {
      const managedFields = await warningChecks.run<NonNullable<CrdFacts['managedFields']>>(
        (signal) => source.managedFields(spec, signal),
        (failure) => ({ failure }),
      );
      return { managedFields };
    }
    case 'validity': {
      const validity = await warningChecks.run(
        (signal) => source.validity(spec, diffToChart.validations, ownCopiesFor(spec, context), signal),
        (failure) => ({ failure }),
      );
      return { validity };
    }
    case 'conversion': {
      const specWithWebhook = hasWebhook(spec) ? spec : copy.spec;
      return { conversion: await source.conversion(specWithWebhook, request.to, diffToChart.storedVersionsRemoved) };
    }
    case 'content':
      return { content: contentOf(parsed, request.shape), dryRun: undefined };
    case 'dry-run':
      return readDryRun(request, facts, context);
    default:
      throw new Error(`${request.need} is not read from a CRD's schemas`);
  }
}

/** Reads one costly fact. Returns undefined if the caller must first read the whole CRD. */
export async function readNeededFact(
  request: Need,
  { facts, parsed }: ObservedCrd,
  context: ObserveContext,
): Promise<Partial<CrdFacts> | undefined> {
  if (request.need === 'owner-gone') {
    const isGone = facts.live && (await context.source.isOwnerGone(request.claim, facts.live.metadata));
    return { ownersGone: { ...facts.ownersGone, [request.claim.kind]: isGone } };
  }
  if (request.need === 'sharers') return facts.live && { sharers: await readSharers(facts.live.metadata, context) };
  if (request.need !== 'other-owner' && request.need !== 'other-owner-chart')
    return parsed && readWithSchemas(request, facts, parsed, context);
  const withChart = request.need === 'other-owner-chart';
  return facts.live && { otherOwner: await context.source.otherOwner(facts.live.metadata, withChart) };
}
