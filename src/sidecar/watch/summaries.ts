// The watches keep these summaries in place of whole objects, which is enough to tell when a release needs a reconcile.
import { unescape } from 'node:querystring';
import { crdsAnnotations, asksForChecks } from '../../flux/annotations.ts';
import { dependenciesOf } from '../../flux/depends-on.ts';
import { missingApisOf } from '../../flux/missing-apis.ts';
import {
  attemptOf,
  historyOf,
  isAtRest,
  isReady,
  isReconcilingEarlierSpec,
  isSuspendedOrDeleted,
  sourceKeyOf,
} from '../../flux/release.ts';
import { conditionOf, type HelmRelease, type Source } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import { annotationStateOf, STATE_ANNOTATION } from '../../flux/state-annotation.ts';

export interface ReleaseSummary {
  readonly uid: string;
  readonly generation: number | undefined;
  /** The key of the release's source. Undefined if another helm-controller reconciles the release. */
  readonly source: string | undefined;
  /** The topics under which `ReleaseIndex.sources` lists the release. */
  readonly sources: readonly string[];
  /** The release asks for our checks, and helm-controller acts on it. */
  readonly awaitsChecks: boolean;
  /** helm-controller may ask for the release's chart from a source that we cannot name. */
  readonly isSourceUncertain: boolean;
  /**
   * A digest that releases share if they reach a remote cluster with the same kubeconfig and identity. Undefined for a
   * local release, or one that is out of scope.
   */
  readonly remoteTarget: string | undefined;
  /** A digest of the release's `crds.*` annotations. */
  readonly annotations: string;
  /** This value changes whenever the CRDs that the release ships may have changed. */
  readonly deployed: string;
  /** Set if the release is in scope, and has a `crds.*` annotation or `flux-crds/state`. */
  readonly annotated?: {
    readonly attempt: string;
    readonly references: readonly string[];
    /** This digest changes when the release needs another reconcile. */
    readonly fingerprint: string;
    /** This value changes when the release may need a retry, or is done with its retries. Empty for most releases. */
    readonly retryState: string;
  };
}

function retryStateOf(release: HelmRelease): string {
  const missing = missingApisOf(release);
  if (missing.length > 0) return digestOf([missing, release.metadata.generation, crdsAnnotations(release)]);
  const wasRetried = annotationStateOf(release).retriedWith.length > 0;
  return wasRetried && isReady(release) ? 'succeeded' : '';
}

export function summarizeRelease(release: HelmRelease, inScope: boolean): ReleaseSummary {
  const { metadata, spec } = release;
  const crdsEntries = Object.entries(crdsAnnotations(release));
  const kubeconfig = spec.kubeConfig?.secretRef;
  const source = inScope ? sourceKeyOf(release) : undefined;
  const possibleSources = (inScope && release.unsupported?.possibleSources) || [];
  const summary = {
    sources: source ? [source] : possibleSources,
    awaitsChecks: inScope && asksForChecks(release) && !isSuspendedOrDeleted(release),
    isSourceUncertain: possibleSources.length > 0 || isReconcilingEarlierSpec(release),
    uid: metadata.uid,
    generation: metadata.generation,
    source,
    remoteTarget:
      inScope && kubeconfig ? digestOf([metadata.namespace, kubeconfig, spec.serviceAccountName]) : undefined,
    annotations: crdsEntries.length > 0 ? digestOf(crdsEntries) : '',
    deployed: isReady(release) ? `${metadata.generation ?? 0} ${historyOf(release)[0]?.version ?? 0}` : '',
  };
  if (!inScope || (crdsEntries.length === 0 && metadata.annotations?.[STATE_ANNOTATION] === undefined)) return summary;

  const attempt = attemptOf(release);
  const references = [
    ...[...(spec.valuesFrom ?? []), ...(kubeconfig ? [{ kind: 'Secret', name: kubeconfig.name }] : [])].map(
      ({ kind, name }) => `${kind}/${metadata.namespace}/${name}`,
    ),
    ...dependenciesOf(release).map(({ key }) => `HelmRelease/${key}`),
  ];
  const fingerprint = digestOf([
    metadata.uid,
    metadata.generation,
    metadata.deletionTimestamp,
    crdsEntries,
    attempt,
    historyOf(release)[0],
    isAtRest(release),
  ]);
  return { ...summary, annotated: { attempt, references, fingerprint, retryState: retryStateOf(release) } };
}

export interface SourceSummary {
  readonly url: string | undefined;
  /** helm-controller reads sources from a cache, so it may still ask for the previous URL. */
  readonly previousUrl: string | undefined;
  readonly fingerprint: string;
}

export function summarizeSource(source: Source, before: SourceSummary | undefined): SourceSummary {
  const { metadata, status } = source;
  const { url, digest, revision } = status?.artifact ?? {};
  return {
    url,
    previousUrl: before?.url === url ? before?.previousUrl : before?.url,
    fingerprint: digestOf([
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
