// Reads what a checkout shows of the Flux that runs it. `flux bootstrap` commits the controllers' Deployments, and a
// FluxInstance has a version and patches. Where the checkout shows neither, the guess is the one that finds more faults.
import semver from 'semver';
import { createKeepsCrds, type ManagerSettings } from '../flux/manager-settings.ts';
import { asArray, asObject, asString, type JsonObject } from '../json.ts';
import type { ObjectIndex } from './objects.ts';
import type { Sync } from './operator/flux-instance.ts';

export interface InstalledFlux extends Pick<ManagerSettings, 'createKeepsCrds'> {
  /** A variable that is not set fails the build. Otherwise kustomize-controller substitutes the empty string. */
  readonly hasStrictSubstitution: boolean;
}

function managerOf(objects: ObjectIndex, controller: string): JsonObject | undefined {
  const deployment = objects.ofKind('Deployment', 'apps').find(({ name }) => name === controller);
  const { containers } = asObject(asObject(deployment?.spec.template).spec);
  return asArray(containers)
    .map(asObject)
    .find(({ name }) => name === 'manager');
}

/** Finds the last setting of the feature gate in a controller's arguments, or in the patches that add to them. */
function strictGateIn(settings: unknown): boolean | undefined {
  const matches = JSON.stringify(settings ?? '').matchAll(/StrictPostBuildSubstitutions *= *(\w)/g);
  const initial = [...matches].at(-1)?.[1];
  return initial === undefined ? undefined : /[1t]/i.test(initial);
}

/** `sync` is that of the FluxInstance which syncs the cluster's folder, and which the checkout may not apply itself. */
export function installedFluxOf(objects: ObjectIndex, sync: Sync | undefined): InstalledFlux {
  const instance = sync?.spec ?? objects.ofKind('FluxInstance')[0]?.spec;
  const versions = semver.validRange(asString(asObject(instance?.distribution).version)) ?? '*';
  const kustomize = managerOf(objects, 'kustomize-controller');
  const helm = managerOf(objects, 'helm-controller');
  const [, imageVersion] = /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(asString(kustomize?.image)) ?? [];
  // The gate is on by default from kustomize-controller v1.9, which is in Flux 2.9.
  const isStrictByDefault = imageVersion ? semver.gte(imageVersion, '1.9.0') : semver.intersects(versions, '>=2.9.0');
  return {
    hasStrictSubstitution: strictGateIn(kustomize?.args ?? instance?.kustomize) ?? isStrictByDefault,
    // Flux 2.10 is the first that is known to have helm-controller v1.6.5 or later.
    createKeepsCrds: helm ? createKeepsCrds({ image: asString(helm.image) }) : semver.subset(versions, '>=2.10.0'),
  };
}
