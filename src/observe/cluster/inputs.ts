import { InputError } from '../../errors.ts';
import { crdsAnnotations, readConfig, type ReleaseConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { blockingDependency } from '../../flux/depends-on.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { isSuspendedOrDeleted, sourceKey, sourceRefOf, type Waiting } from '../../flux/release.ts';
import { lagsTemplate, readyArtifact } from '../../flux/sources.ts';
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
  /** Changes when any of the above does. */
  readonly key: string;
}

export interface ReadOptions {
  /** The source, if it has just been read. */
  readonly source?: Source;
  /** helm-controller is known to be asking for this release, so it has checked the dependencies. */
  readonly isCaller?: boolean;
}

/** Reads a release's inputs in helm-controller's order, and stops where it would. */
export class InputReader {
  readonly #api: FluxApi;
  readonly #settings: ManagerSettings;
  readonly #targets: Targets;

  constructor(api: FluxApi, settings: ManagerSettings, targets: Targets) {
    this.#api = api;
    this.#settings = settings;
    this.#targets = targets;
  }

  async read(release: HelmRelease, reading: ReadOptions = {}): Promise<ReleaseInputs | Waiting> {
    const admitted = await this.#admit(release, reading).catch((error: unknown): Waiting => {
      if (error instanceof InputError) return { waiting: error.message, fault: true };
      throw error;
    });
    if ('waiting' in admitted) return admitted;

    const target = await this.#targets.of(release);
    const valuesDigest = digestOf(admitted.values);
    const { uid, generation } = release.metadata;
    const { url, digest, revision } = admitted.artifact;
    const key = digestOf([uid, generation, crdsAnnotations(release), url, digest, revision, valuesDigest, target.key]);
    return { ...admitted, release, config: readConfig(release), valuesDigest, target, key };
  }

  /** Reads everything again, and tells whether it is still the same. */
  async areCurrent({ release: { metadata }, key }: ReleaseInputs): Promise<boolean> {
    const release = await this.#api.release(`${metadata.namespace}/${metadata.name}`);
    const inputs = release && (await this.read(release, { isCaller: true }));
    return inputs !== undefined && 'key' in inputs && inputs.key === key;
  }

  #denial({ metadata }: HelmRelease, { kind, namespace }: SourceRef): string | undefined {
    const { noCrossNamespaceRefs, watchNamespace, externalArtifacts } = this.#settings;
    if (namespace !== metadata.namespace && noCrossNamespaceRefs)
      return 'its source is in another namespace, and --no-cross-namespace-refs is set';
    if (watchNamespace !== undefined && namespace !== watchNamespace)
      return 'its source is outside the watched namespace';
    return kind === 'ExternalArtifact' && !externalArtifacts
      ? "helm-controller's ExternalArtifact feature gate is off"
      : undefined;
  }

  async #admit(
    release: HelmRelease,
    reading: ReadOptions,
  ): Promise<Pick<ReleaseInputs, 'source' | 'artifact' | 'values'> | Waiting> {
    if (isSuspendedOrDeleted(release))
      return { waiting: release.metadata.deletionTimestamp ? 'it is being deleted' : 'it is suspended' };
    const ref = sourceRefOf(release);
    if (!ref) return { waiting: 'it must have either spec.chart or spec.chartRef' };
    const denial = this.#denial(release, ref);
    if (denial) return { waiting: denial };
    const dependency = reading.isCaller
      ? undefined
      : await blockingDependency(this.#api, release, this.#settings.additiveReadyExpr);
    if (dependency) return { waiting: `its dependency ${dependency} is not ready` };

    const source = reading.source ?? (await this.#api.source(ref));
    const artifact = source && !lagsTemplate(release, source) ? readyArtifact(ref.kind, source) : undefined;
    if (!artifact) return { waiting: `its source ${sourceKey(ref)} is not ready` };
    return { source: ref, artifact, values: await readValues(this.#api.client, release, this.#settings) };
  }
}
