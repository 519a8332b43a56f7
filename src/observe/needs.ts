import { objectsOfKind } from '../chart/rendered.ts';
import { splitDocuments } from '../chart/yaml.ts';
import { belongsTo, pathsLost, type OwnCheck } from '../crd/losses.ts';
import { hasStatus } from '../errors.ts';
import { readStored } from '../flux/helm-storage.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { CrdFacts, Need, OwnObjects } from '../plan/facts.ts';
import { contentOf, type Fit } from '../plan/fit.ts';
import type { Collected, Job } from './charts.ts';
import { tryConversion } from './conversion.ts';
import type { CrdContext, CrdReading } from './crds.ts';
import { dryRun } from './dry-run.ts';
import type { Observation } from './memo.ts';
import type { Claimants } from './owners.ts';
import { inspectObjects } from './stored-objects.ts';

export interface NeedContext extends CrdContext, Pick<Collected, 'render'> {
  readonly job: Job;
  readonly skipDryRun?: boolean;
  readonly claimants: Claimants;
  /** Collects the objects that stand in the way. */
  readonly witnesses: Observation[];
}

async function ownCheck(own: OwnObjects, { copy: { spec }, final }: Fit, context: NeedContext): Promise<OwnCheck> {
  const { intent, release, target } = context;
  if (own !== 'exempt-if-dropped') return (object) => own === 'exempt' && belongsTo(intent.release, object);
  const stored = await readStored(target.client, release, 'deployed').catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  const deployed = stored && splitDocuments(Buffer.from(stored.manifest ?? ''), "Helm's manifest");
  const [before, after] = [deployed, (await context.render())?.documents].map(
    (documents) => documents && objectsOfKind(documents, spec.group, spec.names.kind),
  );
  const sets = (objects: JsonObject[], name: string, path: string): boolean =>
    objects.some(
      (object) =>
        isObject(object.metadata) &&
        object.metadata.name === name &&
        pathsLost(object, final.inspections).includes(path),
    );
  // Helm removes only what it has set itself.
  return (object, path) => {
    const { name } = object.metadata;
    return (
      belongsTo(intent.release, object) && !!after && !sets(after, name, path) && (!before || sets(before, name, path))
    );
  };
}

async function fromParsed(
  wanted: Need,
  facts: CrdFacts,
  parsed: NonNullable<CrdReading['parsed']>,
  context: NeedContext,
): Promise<Partial<CrdFacts>> {
  const { client } = context.target;
  const { copy, live, final, earlier } = parsed;
  switch (wanted.need) {
    case 'objects': {
      const isOwn = await ownCheck(wanted.own, parsed, context);
      const { objects, witnesses } = await inspectObjects(client, live?.spec ?? copy.spec, final, isOwn);
      // One object is enough for a hold, while narrowing goes path by path.
      context.witnesses.push(...(wanted.own === 'count' ? witnesses : witnesses.slice(0, 1)));
      return { objects: { ...objects, own: wanted.own } };
    }
    case 'rendered': {
      const rendered = await context.render(final.newStorage === undefined);
      const objects = objectsOfKind(rendered?.documents ?? [], copy.spec.group, copy.spec.names.kind);
      const versions = objects.map(({ apiVersion }) => (apiVersion as string).slice(copy.spec.group.length + 1));
      return { rendered: { hookMayWrite: rendered?.hookMayWrite ?? false, versions } };
    }
    case 'conversion':
      return { conversion: await tryConversion(client, copy.spec, final.newStorage ?? '') };
    case 'content':
      return { content: contentOf(parsed, wanted.shape, context.intent, earlier), dryRun: undefined };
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
  if (wanted.need === 'claimant' || wanted.need === 'claimant-chart')
    return facts.live && { claimant: await context.claimants.of(facts.live.metadata, wanted.need !== 'claimant') };
  return parsed && fromParsed(wanted, facts, parsed, context);
}
