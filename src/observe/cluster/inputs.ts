// Reads what helm-controller reads before it downloads a release's chart: the dependencies, the source and the values.
// The checks run in helm-controller's order, and stop where it would.
import { InputError } from '../../errors.ts';
import { crdsAnnotations, asksForChecks, readConfig, type ReleaseConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { blockingDependency } from '../../flux/depends-on.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { describeUnsupported } from '../../flux/parse-release.ts';
import { isSuspendedOrDeleted, sourceKey, sourceRefOf, type Waiting } from '../../flux/release.ts';
import { lagsTemplate, parseArtifact, readyArtifact } from '../../flux/sources.ts';
import type { Target, Targets } from '../../flux/targets.ts';
import type { Artifact, HelmRelease, Source, SourceRef } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { digestOf, type JsonObject } from '../../json.ts';

/** All that helm-controller has in hand when it asks for the chart. */
export interface ReleaseInputs {
  readonly release: HelmRelease;
  readonly config: ReleaseConfig;
  readonly source: SourceRef;
  readonly artifact: Artifact;
  readonly values: JsonObject;
  readonly valuesDigest: string;
  readonly target: Target;
  /** A digest that changes when any of the other members does. */
  readonly key: string;
}

export interface ReadOptions {
  /** The release's source, if the caller has just read it. */
  readonly source?: Source;
  /** helm-controller is known to be asking for this release's chart, so it has already checked `dependsOn`. */
  readonly isCaller?: boolean;
}

export class InputReader {
  readonly #api: FluxApi;
  readonly #settings: ManagerSettings;
  readonly #targets: Targets;

  constructor(api: FluxApi, settings: ManagerSettings, targets: Targets) {
    this.#api = api;
    this.#settings = settings;
    this.#targets = targets;
  }

  async read(release: HelmRelease, options: ReadOptions = {}): Promise<ReleaseInputs | Waiting> {
    const ready = await this.#readIfReady(release, options).catch((error: unknown): Waiting => {
      if (error instanceof InputError) return { waiting: error.message, fault: true };
      throw error;
    });
    if ('waiting' in ready) return ready;

    const target = await this.#targets.of(release);
    const valuesDigest = digestOf(ready.values);
    const { uid, generation } = release.metadata;
    const { url, digest, revision } = ready.artifact;
    const key = digestOf([uid, generation, crdsAnnotations(release), url, digest, revision, valuesDigest, target.key]);
    return { ...ready, release, config: readConfig(release), valuesDigest, target, key };
  }

  /** Reads the release and its inputs again, and tells whether they are unchanged. */
  async areCurrent({ release: { metadata }, key }: ReleaseInputs): Promise<boolean> {
    const release = await this.#api.release(`${metadata.namespace}/${metadata.name}`);
    const inputs = release && (await this.read(release, { isCaller: true }));
    return inputs !== undefined && 'key' in inputs && inputs.key === key;
  }

  /** Says why helm-controller's settings forbid the release to use this source, if they do. */
  #sourceDenial({ metadata }: HelmRelease, { kind, namespace }: SourceRef): string | undefined {
    const { noCrossNamespaceRefs, watchNamespace, externalArtifacts } = this.#settings;
    if (namespace !== metadata.namespace && noCrossNamespaceRefs)
      return 'its source is in another namespace, and --no-cross-namespace-refs is set';
    if (watchNamespace !== undefined && namespace !== watchNamespace)
      return 'its source is outside the watched namespace';
    return kind === 'ExternalArtifact' && !externalArtifacts
      ? "helm-controller's ExternalArtifact feature gate is off"
      : undefined;
  }

  async #readIfReady(
    release: HelmRelease,
    options: ReadOptions,
  ): Promise<Pick<ReleaseInputs, 'source' | 'artifact' | 'values'> | Waiting> {
    if (isSuspendedOrDeleted(release))
      return { waiting: release.metadata.deletionTimestamp ? 'it is being deleted' : 'it is suspended' };
    const { unsupported } = release;
    if (unsupported) {
      const waiting = asksForChecks(release)
        ? describeUnsupported(unsupported)
        : `it cannot be read: ${unsupported.reason}`;
      return { waiting, fault: true };
    }
    const ref = sourceRefOf(release);
    if (!ref) return { waiting: 'it must have either spec.chart or spec.chartRef' };
    const denial = this.#sourceDenial(release, ref);
    if (denial) return { waiting: denial };
    const dependency = options.isCaller
      ? undefined
      : await blockingDependency(this.#api, release, this.#settings.additiveReadyExpr);
    if (dependency) return { waiting: `its dependency ${dependency} is not ready` };

    const source = options.source ?? (await this.#api.source(ref));
    const artifact = source && !lagsTemplate(release, source) ? readyArtifact(ref.kind, source) : undefined;
    if (!artifact) return { waiting: `its source ${sourceKey(ref)} is not ready` };
    return {
      source: ref,
      artifact: parseArtifact(ref, artifact),
      values: await readValues(this.#api.client, release, this.#settings),
    };
  }
}
