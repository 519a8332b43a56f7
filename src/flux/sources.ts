// Tells whether helm-controller would take the artifact of a source, and under which chart version.
import * as z from 'zod/mini';
import type { Metadata } from '../chart/metadata.ts';
import { compareVersions, parseVersion } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { sameJson } from '../json.ts';
import { parseObject, text } from './parse-object.ts';
import { plainIdentity, sourceKey, type ChartIdentity } from './release.ts';
import {
  conditionOf,
  type Artifact,
  type HelmRelease,
  type Source,
  type SourceKind,
  type SourceRef,
  type SourceSpec,
} from './types.ts';

/** Returns the artifact if helm-controller would take it. helm-controller does not consult the Ready condition. */
export function readyArtifact(kind: string, source: Source): Artifact | undefined {
  const settled =
    source.status?.observedGeneration === source.metadata.generation &&
    conditionOf(source, 'Stalled')?.status !== 'True';
  return settled || kind === 'ExternalArtifact' ? source.status?.artifact : undefined;
}

const KnownArtifact = z.looseObject({ url: z.string(), digest: text, revision: z.string() });

/** Throws an error that names the source, if its artifact has a shape that we do not know. */
export const parseArtifact = (ref: SourceRef, artifact: Artifact): Artifact =>
  parseObject(z.object({ artifact: KnownArtifact }), { artifact }, sourceKey(ref)).artifact;

function templateFields(spec: SourceSpec = {}): unknown[] {
  return [
    spec.url,
    spec.ref ?? {},
    spec.chart,
    spec.version || '*',
    [spec.sourceRef?.kind, spec.sourceRef?.name],
    spec.reconcileStrategy || 'ChartVersion',
    spec.valuesFiles ?? [],
    spec.ignoreMissingValuesFiles ?? false,
    spec.verify && [spec.verify.provider || 'cosign', spec.verify.secretRef?.name],
  ];
}

/** Tells whether the source has yet to follow an edit of `spec.chart`. The source looks ready meanwhile. */
export function lagsTemplate({ spec }: HelmRelease, source: Source): boolean {
  return spec.chart !== undefined && !sameJson(templateFields(spec.chart.spec), templateFields(source.spec));
}

/** Mirrors mutateChartWithSourceRevision in helm-controller, which fails the release on the same mismatch. */
export function identifyChart({ name, version }: Metadata, kind: SourceKind, { revision }: Artifact): ChartIdentity {
  if (kind === 'HelmChart' || !revision.includes(':')) return plainIdentity({ name, version });
  const [tag = '', digest] = revision.split('@');
  const order = digest === undefined ? undefined : compareVersions(tag.replaceAll('_', '+'), version);
  if (order) throw new InputError(`the artifact's revision ${tag} does not match the chart's version ${version}`);
  const trackedVersion = `${parseVersion(version)?.version ?? version}+${revision.split(':')[1]?.slice(0, 12) ?? ''}`;
  return { name, version, trackedVersion, revisionDigest: order === undefined ? revision : digest };
}
