import type { ChartObject } from '../../chart/collect.ts';
import { objectsOfKind } from '../../chart/render/rendered.ts';
import { withoutDescriptions } from '../../crd/descriptions.ts';
import { LossTally, type StoredObject } from '../../crd/losses.ts';
import { helmMarks, ownMarks } from '../../crd/marks.ts';
import { readSpec, type CrdSpec, type LiveCrd } from '../../crd/types.ts';
import { storageOf, versionIn } from '../../crd/versions.ts';
import { InputError } from '../../errors.ts';
import { baseVersion } from '../../flux/annotations.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { JsonObject } from '../../json.ts';
import type { CrdFacts, Facts, Need } from '../../plan/facts.ts';
import { contentOf, differenceOf, pairOf, type CrdPair } from '../../plan/crd-pair.ts';
import { intentOf, type Intent } from '../../plan/intent.ts';
import { judge } from '../../plan/judge.ts';
import { plan, type Plan } from '../../plan/plan.ts';
import { leftOutOf, type ReleaseChart, type CollectedCrds } from '../collector.ts';

// The facts of a cluster that is not there: an earlier chart's CRDs are live, and manifests are its stored objects.

export interface Offline {
  /** The earlier copy of a CRD. */
  readonly live: (name: string) => ChartObject | undefined;
  readonly manifests: (crd: CrdSpec) => readonly JsonObject[];
  /** The earlier chart is a later version of this one. */
  readonly goesBack: boolean;
}

interface Context extends Offline, Pick<CollectedCrds, 'render'> {
  readonly intent: Intent;
}

/** Where each need of a plan is met. */
async function supply(wanted: Need, fitted: CrdPair, context: Context): Promise<Partial<CrdFacts>> {
  const { copy, live, final } = fitted;
  const manifests = context.manifests(live?.spec ?? copy.spec);
  switch (wanted.need) {
    case 'objects': {
      const tally = new LossTally(() => false);
      for (const manifest of manifests) {
        const inspections = final.inspections.filter(({ version, via = version }) => via === versionIn(manifest));
        tally.add(manifest as unknown as StoredObject, inspections);
      }
      return { objects: { losses: tally.losses, exist: manifests.length > 0, own: wanted.own } };
    }
    case 'rendered': {
      const rendered = await context.render(final.newStorage === undefined);
      const objects = objectsOfKind(rendered?.documents ?? [], copy.spec.group, copy.spec.names.kind);
      return { rendered: { hookMayWrite: rendered?.hookMayWrite ?? false, versions: objects.map(versionIn) } };
    }
    case 'content':
      return { content: contentOf(fitted, wanted.shape), dryRun: undefined };
    case 'dry-run':
      return { dryRun: { changesSpec: true } };
    case 'conversion':
      return { conversion: {} };
    case 'usage':
      return { usage: { depth: 'all', count: manifests.length, named: [], users: [] } };
    case 'validity':
      // Each manifest is tried by itself afterwards, to be named with its file.
      return { validity: { findings: [] } };
    case 'other-owner':
    case 'other-owner-chart':
      return { otherOwner: { exists: false, excludes: false } };
  }
}

const specOf = ({ manifest, file }: ChartObject): CrdSpec =>
  withoutDescriptions(readSpec(manifest.readSpec(), `${file}: CRD ${manifest.name}`));

/** As this release would have left it. */
function liveOf(entry: ChartObject, { release, chart }: Intent): LiveCrd {
  const { manifest, templated } = entry;
  const stamp = { chart: chart.name, version: chart.version, digest: `earlier-${manifest.digest}` };
  const marks = templated ? helmMarks(manifest, release) : ownMarks(manifest, release, stamp);
  const spec = specOf(entry);
  const metadata = { ...marks, name: manifest.name, uid: '', resourceVersion: '' };
  return { metadata, spec, status: { storedVersions: [storageOf(spec)] } };
}

async function complete(entry: ChartObject, context: Context): Promise<{ facts: CrdFacts; fitted: CrdPair }> {
  const { manifest, lookedUp, postRendered, status } = entry;
  const { name, labels, annotations, digest } = manifest;
  const earlier = context.live(name);
  const live = earlier && liveOf(earlier, context.intent);
  const fitted = pairOf({ name, spec: specOf(entry), digest, templated: entry.templated }, live, context.intent);
  let facts: CrdFacts = {
    name,
    templated: entry.templated,
    appliedBy: status === 'hook' ? 'hook' : undefined,
    copy: { labels, annotations, digest },
    lookedUp,
    postRendered,
    live: live && { metadata: live.metadata, final: differenceOf(fitted.final) },
  };
  for (;;) {
    const answer = judge(context.intent, facts);
    if (!('need' in answer)) return { facts, fitted };
    facts = { ...facts, ...(await supply(answer, fitted, context)) };
  }
}

function intentFor({ release, identity, config }: ReleaseChart, goesBack: boolean): Intent {
  const { namespace, name } = release.metadata;
  return intentOf(
    { hasHistory: true, version: goesBack ? 'back' : 'new', deployed: false, atRest: true },
    {
      policy: 'CreateReplace',
      release: { namespace, name, ...helmNamesOf(release) },
      chart: { name: identity.name, version: identity.version },
      lossAccepted: config.force === baseVersion(identity.version),
      migrates: config.migrate === true,
      templatesAreHelms: false,
      servesTemplates: config.templates === 'serve',
      helmIsBusy: false,
      helmIsUninstalling: false,
      nativeApplies: false,
      asOwner: true,
    },
  );
}

/** Plans an upgrade to this chart under CreateReplace. `fits` has each CRD before and after it. */
export async function planOffline(
  job: ReleaseChart,
  { entries, render }: Pick<CollectedCrds, 'entries' | 'render'>,
  offline: Offline,
): Promise<{ plan: Plan; fits: CrdPair[] }> {
  const unsupported = entries.find(({ status, templated }) => status === 'unsupported' && !templated);
  if (unsupported)
    throw new InputError(
      `${unsupported.file}: CRD ${unsupported.manifest.name} cannot be applied: ${unsupported.reason}`,
    );
  const context = { ...offline, render, intent: intentFor(job, offline.goesBack) };
  const isApplied = ({ status, manifest }: ChartObject): boolean =>
    status === 'included' ||
    (status === 'hook' &&
      !job.release.spec.upgrade?.disableHooks &&
      (manifest.annotations['helm.sh/hook']?.includes('upgrade') ?? false));
  const read = [];
  for (const entry of entries.filter(isApplied)) read.push(await complete(entry, context));
  const facts: Facts = {
    crds: read.map((crd) => crd.facts),
    leftOut: leftOutOf(entries),
    owned: [],
    rendered: true,
    renderFailures: [],
  };
  const planned = plan(context.intent, facts);
  if (planned.kind === 'needs') throw new Error(`the plan lacks facts on ${planned.needs[0]?.crd ?? ''}`);
  return { plan: planned, fits: read.map(({ fitted }) => fitted) };
}
