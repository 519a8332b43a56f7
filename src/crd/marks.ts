import type { Marks, ReleaseId } from './types.ts';

// "Marks" are the labels and annotations that we read from and write to CRDs. docs/architecture.md has their format.

export const ORIGIN_NAME = 'helm.toolkit.fluxcd.io/name';
export const ORIGIN_NAMESPACE = 'helm.toolkit.fluxcd.io/namespace';
export const RESOURCE_POLICY = 'helm.sh/resource-policy';
export const STAMP_CHART = 'flux-crds/chart';
export const STAMP_DIGEST = 'flux-crds/digest';
export const HELM_NAME = 'meta.helm.sh/release-name';
export const HELM_NAMESPACE = 'meta.helm.sh/release-namespace';

export interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

/** Tells which copy of a CRD was last written. `version` is the chart's that changed the CRD, not the deployed one. */
export interface Stamp {
  readonly chart: string;
  readonly version: string;
  readonly digest: string;
}

export function namespacedNameIn(
  record: Marks['labels'],
  nameKey: string,
  namespaceKey: string,
): NamespacedName | undefined {
  const name = record?.[nameKey];
  const namespace = record?.[namespaceKey];
  return name && namespace ? { name, namespace } : undefined;
}

/** Returns the HelmRelease that helm-controller's labels name. */
export const originOf = (marks: Marks): NamespacedName | undefined =>
  namespacedNameIn(marks.labels, ORIGIN_NAME, ORIGIN_NAMESPACE);
/** Returns the Helm release that Helm's own annotations name. */
export const helmReleaseOf = (marks: Marks): NamespacedName | undefined =>
  namespacedNameIn(marks.annotations, HELM_NAME, HELM_NAMESPACE);
export const isHook = (marks: Marks): boolean => marks.annotations?.['helm.sh/hook'] !== undefined;
/** Tells whether Helm has applied a live CRD from a template, be it as part of the release or as a hook. */
export const isAppliedByHelm = (marks: Marks): boolean => helmReleaseOf(marks) !== undefined || isHook(marks);
export const hasKeepPolicy = (marks: Marks): boolean => marks.annotations?.[RESOURCE_POLICY] === 'keep';

export function stampOf({ annotations }: Marks): Stamp | undefined {
  const [, chart, version] = /^(.+)@([^@]+)$/.exec(annotations?.[STAMP_CHART] ?? '') ?? [];
  const digest = annotations?.[STAMP_DIGEST];
  return chart && version && digest ? { chart, version, digest } : undefined;
}

/** Returns the digest of the chart's copy, without the `+` suffix that it has until the CRD is narrowed. */
export const baseDigest = (digest: string): string => digest.split('+')[0] ?? '';

export function originLabels({ name, namespace }: NamespacedName): Record<string, string> {
  return { [ORIGIN_NAME]: name, [ORIGIN_NAMESPACE]: namespace };
}

/** Returns the marks for a CRD from crds/. */
export function ownMarks(chart: Marks, release: ReleaseId, stamp: Stamp): Marks {
  return {
    labels: { ...chart.labels, ...originLabels(release) },
    annotations: {
      ...chart.annotations,
      [RESOURCE_POLICY]: 'keep',
      [STAMP_CHART]: `${stamp.chart}@${stamp.version}`,
      [STAMP_DIGEST]: stamp.digest,
    },
  };
}

/** A templated CRD gets exactly the marks that helm-controller would write, so that Helm adopts it and owns it all. */
export function helmMarks(chart: Marks, release: ReleaseId): Marks {
  return {
    labels: { ...chart.labels, ...originLabels(release), 'app.kubernetes.io/managed-by': 'Helm' },
    annotations: { ...chart.annotations, [HELM_NAME]: release.helmName, [HELM_NAMESPACE]: release.helmNamespace },
  };
}

/** Tells whether `live` has all of `wanted`. The stamp's chart version may lag, so that a bump alone writes nothing. */
export function hasMarks(live: Marks, wanted: Marks): boolean {
  return (['labels', 'annotations'] as const).every((field) =>
    Object.entries(wanted[field] ?? {}).every(([key, value]) => key === STAMP_CHART || live[field]?.[key] === value),
  );
}
