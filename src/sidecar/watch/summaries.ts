import { unescape } from 'node:querystring';
import { crdsAnnotations } from '../../flux/annotations.ts';
import { dependenciesOf } from '../../flux/depends-on.ts';
import { attemptOf, historyOf, isAtRest, isReady, sourceKeyOf } from '../../flux/release.ts';
import { conditionOf, type HelmRelease, type Source } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import { STATE_ANNOTATION } from '../../flux/state-annotation.ts';

// The little that the watches keep of each object.

export interface ReleaseSummary {
  readonly uid: string;
  readonly generation: number | undefined;
  /** Undefined if another helm-controller serves the release. */
  readonly source: string | undefined;
  /** The same for releases that reach a remote cluster with the same kubeconfig and identity. Unset if out of scope. */
  readonly remoteTarget: string | undefined;
  readonly annotations: string;
  /** Changes when the CRDs that it ships may have. */
  readonly deployed: string;
  /** Set if the release has annotations of ours, and is served here. */
  readonly ours?: {
    readonly attempt: string;
    readonly references: readonly string[];
    /** Changes when the release is worth another look. */
    readonly signal: string;
  };
}

export function summarizeRelease(release: HelmRelease, inScope: boolean): ReleaseSummary {
  const { metadata, spec } = release;
  const given = Object.entries(crdsAnnotations(release));
  const kubeconfig = spec.kubeConfig?.secretRef;
  const summary = {
    uid: metadata.uid,
    generation: metadata.generation,
    source: inScope ? sourceKeyOf(release) : undefined,
    remoteTarget:
      inScope && kubeconfig ? digestOf([metadata.namespace, kubeconfig, spec.serviceAccountName]) : undefined,
    annotations: given.length > 0 ? digestOf(given) : '',
    deployed: isReady(release) ? `${metadata.generation ?? 0} ${historyOf(release)[0]?.version ?? 0}` : '',
  };
  if (!inScope || (given.length === 0 && metadata.annotations?.[STATE_ANNOTATION] === undefined)) return summary;

  const attempt = attemptOf(release);
  const references = [
    ...[...(spec.valuesFrom ?? []), ...(kubeconfig ? [{ kind: 'Secret', name: kubeconfig.name }] : [])].map(
      ({ kind, name }) => `${kind}/${metadata.namespace}/${name}`,
    ),
    ...dependenciesOf(release).map(({ key }) => `HelmRelease/${key}`),
  ];
  const signal = digestOf([
    metadata.uid,
    metadata.generation,
    metadata.deletionTimestamp,
    given,
    attempt,
    historyOf(release)[0],
    isAtRest(release),
  ]);
  return { ...summary, ours: { attempt, references, signal } };
}

export interface SourceSummary {
  readonly url: string | undefined;
  /** helm-controller reads sources from a cache, so it may still ask for this one. */
  readonly previousUrl: string | undefined;
  readonly signal: string;
}

export function summarizeSource(source: Source, before: SourceSummary | undefined): SourceSummary {
  const { metadata, status } = source;
  const { url, digest, revision } = status?.artifact ?? {};
  return {
    url,
    previousUrl: before?.url === url ? before?.previousUrl : before?.url,
    signal: digestOf([
      metadata.generation,
      status?.observedGeneration,
      conditionOf(source, 'Stalled')?.status,
      url,
      digest,
      revision,
    ]),
  };
}

/** What a request for this URL looks like at the gate: its path and query, however they are escaped. */
export function requestPathOf(url: string | undefined): string | undefined {
  const parsed = url === undefined ? null : URL.parse(url);
  return parsed && /^https?:$/.test(parsed.protocol) ? unescape(parsed.pathname + parsed.search) : undefined;
}
