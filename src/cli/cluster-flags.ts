// Works out helm-controller's settings for a command: from its Deployment, or from the flags that mirror its own.
import { unlessForbidden, InputError } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import {
  featureGate,
  settingsFromGates,
  settingsFromPod,
  type ManagerSettings,
  type Pod,
} from '../flux/manager-settings.ts';
import type { ConnectionFlags } from '../kube/connection.ts';
import { resourcePath } from '../kube/objects.ts';

export interface ClusterFlags extends ConnectionFlags {
  readonly defaultServiceAccount?: string;
  readonly noCrossNamespaceRefs: boolean;
  readonly insecureKubeconfigTls: boolean;
  readonly featureGates?: string;
}

/** The settings that stand in for helm-controller's where those cannot be read from its container. */
export function settingsFromFlags({
  defaultServiceAccount = '',
  noCrossNamespaceRefs,
  insecureKubeconfigTls,
  featureGates = '',
}: ClusterFlags): ManagerSettings {
  return {
    defaultServiceAccount,
    noCrossNamespaceRefs,
    insecureKubeconfigTls,
    externalArtifacts: featureGate(featureGates, 'ExternalArtifact') ?? true,
    ...settingsFromGates(featureGates),
    watchLabelSelector: '',
    watchNamespace: undefined,
    eventsAddr: '',
  };
}

/**
 * Reads the settings from the helm-controller Deployment, or from the flags if it is missing or may not be read. With
 * `mayGuess`, the flags also stand in for a Deployment whose arguments cannot be understood.
 */
export async function managerSettings(
  api: FluxApi,
  flags: ClusterFlags & { readonly fluxNamespace: string },
  mayGuess: boolean,
): Promise<ManagerSettings> {
  const path = resourcePath('apps/v1', 'deployments', flags.fluxNamespace, 'helm-controller');
  const pod = (await api.client.find<{ spec: { template: Pod } }>(path).catch(unlessForbidden))?.spec.template;
  try {
    // A Deployment's template has no namespace of its own.
    if (pod)
      return settingsFromPod({ ...pod, metadata: Object.assign(pod.metadata, { namespace: flags.fluxNamespace }) });
  } catch (error) {
    if (!mayGuess || !(error instanceof InputError)) throw error;
  }
  return settingsFromFlags(flags);
}

/** For a command that acts as the user, the flags count. The Deployment only tells how helm-controller treats crds/. */
export async function userSettings(
  api: FluxApi,
  flags: ClusterFlags & { readonly fluxNamespace: string },
): Promise<ManagerSettings> {
  const found = await managerSettings(api, flags, true);
  const given = settingsFromFlags(flags);
  const { createKeepsCrds, appliesDisabledSubcharts, appliesOtherKinds } = found;
  const clientSideApply = found.clientSideApply ?? given.clientSideApply;
  return { ...given, createKeepsCrds, appliesDisabledSubcharts, appliesOtherKinds, clientSideApply };
}
