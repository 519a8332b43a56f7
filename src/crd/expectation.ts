import type { Json, JsonObject } from '../json.ts';
import { servedVersions } from './versions.ts';
import type { Change } from './diff.ts';
import { ITEMS, VALUES } from './schema.ts';
import type { CrdSpec, LiveCrd } from './types.ts';

// Describes what the API server will show once it serves a CRD that was written. src/apply/served.ts waits for that.

/** An object whose strict decoding tells the old schema from the new one. */
export interface Probe {
  readonly version: string;
  readonly object: JsonObject;
  /** How many unknown fields the new schema finds in the object. */
  readonly unknownFields: number;
}

/**
 * Builds a probe around a field that was added or removed. The probe also has a key that no metadata allows, so the API
 * server always rejects it while decoding, and it reaches neither admission nor storage.
 */
function probeFor(spec: CrdSpec, changes: readonly Change[]): Probe | undefined {
  const served = servedVersions(spec);
  const change = changes.find(
    ({ kind, version, path }) =>
      (kind === 'added' || kind === 'removed') && served.includes(version) && typeof path.at(-1) === 'string',
  );
  if (!change) return undefined;
  const body = change.path.reduceRight<Json>(
    (inner, step) => (step === ITEMS ? [inner] : { [step === VALUES ? 'probe' : step]: inner }),
    {},
  );
  return {
    version: change.version,
    object: {
      ...(body as JsonObject),
      apiVersion: `${spec.group}/${change.version}`,
      kind: spec.names.kind,
      metadata: { name: 'flux-crds-probe', fluxCrdsProbe: true },
    },
    unknownFields: change.kind === 'added' ? 1 : 2,
  };
}

/** How to tell that a CRD is served. */
export interface Expectation {
  readonly name: string;
  readonly group: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly versions: readonly string[];
  /** The versions that are no longer served. */
  readonly unserved: readonly string[];
  readonly changes: readonly Change[];
  readonly probe: Probe | undefined;
}

export function expectationFor(name: string, spec: CrdSpec, all: readonly Change[]): Expectation {
  const versions = servedVersions(spec);
  const changes = all.filter(
    ({ version, path, kind }) =>
      versions.includes(version) && (path.length > 0 || kind === 'tightened' || kind === 'relaxed'),
  );
  return {
    name,
    group: spec.group,
    plural: spec.names.plural,
    namespaced: spec.scope === 'Namespaced',
    versions,
    unserved: all.filter(({ kind }) => kind === 'unserved').map(({ version }) => version),
    changes,
    probe: probeFor(spec, changes),
  };
}

/** Says why the API server will not serve a CRD, if its conditions name a cause that waiting does not end. */
export function servingFaultOf({ metadata, status }: LiveCrd): string | undefined {
  const fault = status?.conditions?.find(
    ({ type, status: value, reason }) =>
      value === 'False' && (type === 'NamesAccepted' || reason === 'InvalidCABundle'),
  );
  const cause = fault && `${fault.reason ?? fault.type}: ${fault.message ?? ''}`;
  return cause && `the API server does not serve CRD ${metadata.name}: ${cause}`;
}
