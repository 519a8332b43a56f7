import { LRUCache } from 'lru-cache';
import type { Entry } from '../../chart/collect.ts';
import { compare, SAME, type Comparison } from '../../crd/compare.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER } from '../../crd/field-owners.ts';
import { carries, helmMarks, ownMarks } from '../../crd/marks.ts';
import type { Owner } from '../../crd/ownership.ts';
import { isWrite, type Judged } from '../../crd/plan.ts';
import { fitToLive, retiredVersions, stillServing, type TargetSpec } from '../../crd/target-spec.ts';
import { readSpec, type CrdMetadata, type CrdSpec, type LiveCrd, type Marks } from '../../crd/types.ts';
import { decide, refusalHolds, type Situation, type Subject, type Verdict } from '../../crd/verdict.ts';
import { isPostRendered } from '../../flux/post-renderers.ts';
import type { Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { hasStatus, METADATA } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';
import { expectationFor, type Expectation } from '../apply/served.ts';
import { dryRun, type Write } from '../apply/write.ts';
import { inspectObjects, type Observation } from './stored-objects.ts';

/** One CRD of a release: what is there, what is to happen, and the write if there is one. */
export interface Assessed extends Judged {
  readonly name: string;
  readonly entry: Entry;
  readonly live: CrdMetadata | undefined;
  readonly write?: Write;
  /** Set if there is a write, or if the live CRD is not established. */
  readonly expectation?: Expectation;
  readonly witness?: Observation;
}

/** What the sidecar remembers of a release's CRDs. A one-off plan has none. */
export interface CrdMemory {
  wasCurrent(name: string, digest: string): boolean;
  isContested(name: string, digest: string, exists: boolean): boolean;
}

export interface Assessment {
  readonly target: Target;
  readonly situation: Situation;
  readonly release: HelmRelease | undefined;
  /** Helm may still need the versions that the chart retires. */
  readonly keepRetired: boolean;
  readonly dryRun: boolean;
  readonly ownerOf: (live: CrdMetadata, shipped: Marks) => Promise<Owner>;
  readonly memory?: CrdMemory;
}

/** The chart's copy against the live CRD. */
interface Fitting {
  readonly target: TargetSpec;
  readonly final: Comparison;
  readonly next: Comparison;
  readonly retiring: readonly string[];
}

function fit(chart: CrdSpec, live: LiveCrd | undefined, templated: boolean, keepRetired: boolean): Fitting {
  const target = fitToLive(chart, live, templated);
  const final = live ? compare(live, target.result) : SAME;
  const retiring = live && keepRetired ? retiredVersions(chart, live.spec) : [];
  if (!live || retiring.length === 0) return { target, final, next: final, retiring };
  const interim = fitToLive(stillServing(chart, live), live, templated);
  return { target: interim, final, next: compare(live, interim.result), retiring };
}

function marksFor(
  { manifest, templated }: Entry,
  digest: string,
  { situation: { release: id, chart }, release }: Assessment,
): Marks {
  if (!templated) return ownMarks(manifest, id, { chart: chart.name, version: chart.version, digest });
  const common = release?.spec.commonMetadata;
  return helmMarks(
    {
      labels: { ...manifest.labels, ...common?.labels },
      annotations: { ...manifest.annotations, ...common?.annotations },
    },
    id,
  );
}

async function subjectOf(
  entry: Entry,
  live: CrdMetadata | undefined,
  fitting: Omit<Fitting, 'target'>,
  assessment: Assessment,
): Promise<Subject> {
  const { manifest, templated } = entry;
  const { release, memory, ownerOf } = assessment;
  // The copy that still serves a retired version is another copy, and the final one is an upgrade of it.
  const digest = [manifest.digest, ...fitting.retiring].join('+');
  return {
    templated,
    postRendered: templated && release !== undefined && isPostRendered(release, manifest.name),
    digest,
    marks: marksFor(entry, digest, assessment),
    wasCurrent: !templated && (memory?.wasCurrent(manifest.name, digest) ?? false),
    contested: !templated && (memory?.isContested(manifest.name, digest, live !== undefined) ?? false),
    live: live && { marks: live, owner: await ownerOf(live, manifest), final: fitting.final, next: fitting.next },
  };
}

/** Lets the dry run overrule the verdict. */
async function confirm(assessed: Assessed, write: Write, { target, situation }: Assessment): Promise<Assessed> {
  const { subject, verdict, live } = assessed;
  try {
    const checked = await dryRun(target.client, write);
    if (checked.changesSpec || verdict.action !== 'upgrade') return { ...assessed, write: checked.write };
    const marked = live && carries(live, subject.templated ? helmMarks({}, situation.release) : subject.marks);
    return marked
      ? { ...assessed, verdict: { action: 'unchanged' } }
      : { ...assessed, verdict: { ...verdict, action: 'relabel' }, write: checked.write };
  } catch (error) {
    if (!hasStatus(error, 400, 413, 422)) throw error;
    return {
      ...assessed,
      verdict: {
        action: 'refuse',
        holds: refusalHolds(subject, situation),
        refusals: [{ kind: 'rejected', message: error.message }],
      },
    };
  }
}

/** Drops the schemas, so that a release's plan holds no parsed CRD. */
function withoutSchemas(subject: Subject): Subject {
  const { live } = subject;
  return {
    ...subject,
    live: live && { ...live, final: { ...live.final, inspections: [] }, next: { ...live.next, inspections: [] } },
  };
}

const isEstablished = ({ status }: LiveCrd): boolean =>
  status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True') ?? false;

/** Reads what the verdict on a CRD needs, and no more. */
export class Assessor {
  /** For each identity, CRD and copy, the generation at which the live spec was that copy. */
  readonly #matches = new LRUCache<string, string>({ max: 10_000 });

  rememberMatch(target: Target, { manifest }: Entry, { uid, generation }: CrdMetadata): void {
    this.#matches.set(`${target.key} ${manifest.name} ${manifest.digest}`, `${uid} ${generation ?? 0}`);
  }

  async assess(entry: Entry, assessment: Assessment): Promise<Assessed> {
    return (await this.#fromMetadata(entry, assessment)) ?? (await this.#inFull(entry, assessment));
  }

  /** Settles a CRD that is known to match without parsing the chart's copy or fetching the live one. */
  async #fromMetadata(entry: Entry, assessment: Assessment): Promise<Assessed | undefined> {
    const { name, digest } = entry.manifest;
    const match = this.#matches.get(`${assessment.target.key} ${name} ${digest}`);
    if (match === undefined) return undefined;
    const live = (await assessment.target.client.find<Pick<LiveCrd, 'metadata'>>(crdPath(name), { accept: METADATA }))
      ?.metadata;
    if (!live || match !== `${live.uid} ${live.generation ?? 0}`) return undefined;
    const subject = await subjectOf(entry, live, { final: SAME, next: SAME, retiring: [] }, assessment);
    const verdict = decide(subject, assessment.situation);
    return verdict && !isWrite(verdict) ? { name, entry, live, subject, verdict, retiring: [] } : undefined;
  }

  async #inFull(entry: Entry, assessment: Assessment): Promise<Assessed> {
    const { target, situation } = assessment;
    const { name } = entry.manifest;
    const live = await target.client.find<LiveCrd>(crdPath(name));
    const fitting = fit(
      readSpec(entry.manifest.readSpec(), `${entry.file}: CRD ${name}`),
      live,
      entry.templated,
      assessment.keepRetired,
    );
    const subject = await subjectOf(entry, live?.metadata, fitting, assessment);

    let verdict: Verdict | undefined = decide(subject, situation);
    const findings =
      !verdict && live ? await inspectObjects(target.client, live.spec, fitting.final, situation.release) : undefined;
    verdict ??= decide(subject, situation, findings?.evidence ?? { losses: [], hasObjects: false });

    const assessed: Assessed = {
      name,
      entry,
      live: live?.metadata,
      subject: withoutSchemas(subject),
      verdict,
      retiring: fitting.retiring,
      witness: findings?.witness,
    };
    if (!isWrite(verdict)) {
      if (live && !isEstablished(live)) return { ...assessed, expectation: expectationFor(name, live.spec, []) };
      if (live && fitting.final.same) this.rememberMatch(target, entry, live.metadata);
      return assessed;
    }
    const { applied, dropsWebhook } = fitting.target;
    const manager = entry.templated ? HELM_FIELD_MANAGER : FIELD_MANAGER;
    const write: Write = {
      name,
      manager,
      marks: subject.marks,
      spec: JSON.stringify(applied),
      live: live?.metadata,
      dropsWebhook,
    };
    const expected = { ...assessed, expectation: expectationFor(name, applied, fitting.next.changes) };
    return assessment.dryRun ? confirm(expected, write, assessment) : { ...expected, write };
  }
}
