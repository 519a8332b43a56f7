import { featureGate, type ManagerSettings } from '../flux/manager-settings.ts';
import type { ConnectionFlags } from '../kube/connection.ts';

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
    additiveReadyExpr: featureGate(featureGates, 'AdditiveCELDependencyCheck') ?? false,
    chartDigestTracking: !featureGate(featureGates, 'DisableChartDigestTracking'),
    watchLabelSelector: '',
    watchNamespace: undefined,
    eventsAddr: '',
  };
}
