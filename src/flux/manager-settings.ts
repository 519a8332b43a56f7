// Reads helm-controller's flags and feature gates from the pod's container named `manager`.
import type { V1Container } from '@kubernetes/client-node/dist/gen/models/V1Container.js';
import type { V1Pod } from '@kubernetes/client-node/dist/gen/models/V1Pod.js';
import { compareVersions } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { own, sha256 } from '../json.ts';
import { parseSelector } from '../kube/selector.ts';

/** The settings of helm-controller that decide which releases it serves, and with what privilege. */
export interface ManagerSettings {
  readonly defaultServiceAccount: string;
  readonly noCrossNamespaceRefs: boolean;
  readonly watchLabelSelector: string;
  /** Undefined if helm-controller watches all namespaces. */
  readonly watchNamespace: string | undefined;
  readonly insecureKubeconfigTls: boolean;
  readonly externalArtifacts: boolean;
  readonly additiveReadyExpr: boolean;
  /** An OCI artifact's digest is appended to its chart's version. */
  readonly chartDigestTracking: boolean;
  /** Helm applies client-side: `always` before v1.5, and `by-default` under the feature gate UseHelm3Defaults. */
  readonly clientSideApply?: 'always' | 'by-default';
  /** From v1.6.5 on, the policy `Create` leaves an existing CRD alone even under server-side apply. */
  readonly createKeepsCrds?: boolean;
  /** Before v1.2, which is Flux 2.5, helm-controller applies the crds/ of disabled subcharts too. */
  readonly appliesDisabledSubcharts?: boolean;
  /** Before v1.5.5, helm-controller also applies the objects in crds/ that are not CRDs. */
  readonly appliesOtherKinds?: boolean;
  /**
   * Post-renderers see no hooks unless a release asks for it. This holds in most versions before v1.6, and under the
   * feature gate UseHelm3Defaults.
   */
  readonly hooksSkipPostRenderers?: boolean;
  /** Under DefaultToRetryOnFailure, a release that names no strategy is retried and never remediated. */
  readonly retriesByDefault?: boolean;
  /** In v1.0, which is Flux 2.3, `spec.values` beats every `targetPath`. */
  readonly inlineValuesWin?: boolean;
  readonly eventsAddr: string;
  /** The name of the Lease, if helm-controller elects a leader. */
  readonly lease?: string;
  /** Why the real settings are not known. No release then has an identity, so no CRD is written. */
  readonly unreadable?: string;
}

export type Pod = Required<Pick<V1Pod, 'metadata' | 'spec'>>;

/** Mirrors Go's strconv.ParseBool. */
export function parseBoolean(text: string): boolean {
  if (!/^(1|t|true|0|f|false)$/i.test(text)) throw new InputError(`${JSON.stringify(text)} is neither true nor false`);
  return /^[1t]/i.test(text);
}

export function featureGate(gates: string, name: string): boolean | undefined {
  const value = gates
    .split(',')
    .map((gate) => gate.split('=').map((part) => part.trim()))
    .findLast(([key]) => key === name)?.[1];
  return value === undefined ? undefined : parseBoolean(value);
}

/** Reads the settings that --feature-gates gives. */
export function settingsFromGates(
  gates: string,
): Pick<
  ManagerSettings,
  'additiveReadyExpr' | 'chartDigestTracking' | 'clientSideApply' | 'hooksSkipPostRenderers' | 'retriesByDefault'
> {
  return {
    additiveReadyExpr: featureGate(gates, 'AdditiveCELDependencyCheck') ?? false,
    chartDigestTracking: !featureGate(gates, 'DisableChartDigestTracking'),
    clientSideApply: featureGate(gates, 'UseHelm3Defaults') ? 'by-default' : undefined,
    hooksSkipPostRenderers: featureGate(gates, 'UseHelm3Defaults'),
    retriesByDefault: featureGate(gates, 'DefaultToRetryOnFailure'),
  };
}

/** Tells whether the image's tag is an earlier version of helm-controller. Undefined if the tag is no such version. */
function isBefore({ image = '' }: Pick<V1Container, 'image'>, version: string): boolean | undefined {
  const tag = /:v?(1\.\d+\.\d+)[^/]*$/.exec(image)?.[1];
  return tag === undefined ? undefined : (compareVersions(tag, version) ?? 0) < 0;
}

/** An image with no version counts as one whose `Create` overwrites, because the opposite guess could lose data. */
export const createKeepsCrds = (manager: Pick<V1Container, 'image'>): boolean => isBefore(manager, '1.6.5') === false;

/** Resolves a `fieldRef` of the downward API. */
function fieldOf({ metadata }: Pod, path: string): string | undefined {
  const [, map, key = ''] = /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(path) ?? [];
  if (map) return own(map === 'labels' ? metadata.labels : metadata.annotations, key) ?? '';
  if (path === 'metadata.namespace') return metadata.namespace;
  return path === 'metadata.name' ? metadata.name : undefined;
}

/** Expands `$(NAME)` as the kubelet does. An unknown variable stays as it is. */
function expand(text: string, variables: ReadonlyMap<string, string | undefined>): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (match, name?: string) =>
    name === undefined ? '$' : (variables.get(name) ?? match),
  );
}

/** A variable from a ConfigMap or Secret stays unknown: the object may have changed since the manager started. */
function variablesOf(pod: Pod, container: V1Container): Map<string, string | undefined> {
  const variables = new Map<string, string | undefined>();
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    variables.set(name, valueFrom ? fieldOf(pod, valueFrom.fieldRef?.fieldPath ?? '') : expand(value, variables));
  }
  return variables;
}

/** Reads the settings from the manager container, and throws rather than guess at one. */
export function settingsFromPod(pod: Pod): ManagerSettings {
  const manager = pod.spec.containers.find(({ name }) => name === 'manager');
  if (!manager) throw new InputError('the pod has no container named manager');
  const variables = variablesOf(pod, manager);
  const args = [...(manager.command ?? []), ...(manager.args ?? [])].map((arg) => expand(arg, variables));
  const mayHideFlag = args.some((arg) => /^[^=]*\$\(|^[^-].*\s--\w/s.test(arg));
  if (mayHideFlag)
    throw new InputError("one of the manager's arguments is an unknown variable or a script, and may hide a flag");

  // A flag without `=` has the value `bare`, or else that of the next argument.
  const valuesOf = (flag: string, bare?: string): string[] =>
    args.flatMap((arg, i) => {
      if (arg === `--${flag}`) return [bare ?? args[i + 1] ?? ''];
      return arg.startsWith(`--${flag}=`) ? [arg.slice(flag.length + 3)] : [];
    });
  const knownValuesOf = (flag: string, bare?: string): string[] => {
    if (valuesOf(flag, bare).some((value) => value.includes('$(')))
      throw new InputError(`--${flag} uses a variable that the pod's spec does not spell out`);
    return valuesOf(flag, bare);
  };
  const text = (flag: string): string => knownValuesOf(flag).at(-1) ?? '';
  const booleanFlag = (flag: string, fallback = 'false'): boolean =>
    parseBoolean(knownValuesOf(flag, 'true').at(-1) ?? fallback);

  const selector = text('watch-label-selector');
  parseSelector(selector); // A selector that cannot be parsed makes the settings unreadable.
  const allNamespaces = booleanFlag('watch-all-namespaces', 'true');
  const namespace = variables.get('RUNTIME_NAMESPACE');
  if (!allNamespaces && !namespace)
    throw new InputError("--watch-all-namespaces is false, and the manager's RUNTIME_NAMESPACE is not known");
  const gates = knownValuesOf('feature-gates').join(',');
  return {
    defaultServiceAccount: text('default-service-account'),
    noCrossNamespaceRefs: booleanFlag('no-cross-namespace-refs'),
    watchLabelSelector: selector,
    watchNamespace: allNamespaces ? undefined : namespace,
    insecureKubeconfigTls: booleanFlag('insecure-kubeconfig-tls'),
    externalArtifacts: featureGate(gates, 'ExternalArtifact') ?? false,
    ...settingsFromGates(gates),
    ...(isBefore(manager, '1.5.0') && { clientSideApply: 'always' }),
    // v1.5.0 to v1.5.3 send every hook to the post-renderers, whatever the gates say.
    ...(isBefore(manager, '1.6.0') && {
      hooksSkipPostRenderers: isBefore(manager, '1.5.0') || !isBefore(manager, '1.5.4'),
    }),
    ...(isBefore(manager, '1.2.0') && { appliesDisabledSubcharts: true }),
    ...(isBefore(manager, '1.5.5') && { appliesOtherKinds: true }),
    createKeepsCrds: createKeepsCrds(manager),
    inlineValuesWin: isBefore(manager, '1.1.0') ?? false,
    eventsAddr: valuesOf('events-addr').at(-1) ?? '',
    lease: booleanFlag('enable-leader-election')
      ? `helm-controller-leader-election${selector && `-${sha256(selector).slice(0, 8)}`}`
      : undefined,
  };
}
