import { X509Certificate } from 'node:crypto';
import { hasWebhook, servedVersions } from './compare.ts';
import { isInjected } from './field-owners.ts';
import type { CrdConversion, CrdSpec, LiveCrd } from './types.ts';

/** The chart's spec, fitted to the live CRD. */
export interface TargetSpec {
  /** What to apply. */
  readonly applied: CrdSpec;
  /** What the CRD holds afterwards, with the parts that others own. */
  readonly result: CrdSpec;
  /** An apply cannot switch a webhook off while an injector owns its bundle. It takes a merge patch. */
  readonly dropsWebhook: boolean;
}

function isCertificate(bundle: string | null | undefined): bundle is string {
  try {
    return Boolean(new X509Certificate(Buffer.from(bundle ?? '', 'base64')));
  } catch {
    return false;
  }
}

function withBundle(conversion: CrdConversion, caBundle: string | undefined): CrdConversion {
  const { webhook } = conversion;
  return { ...conversion, webhook: { ...webhook, clientConfig: { ...webhook?.clientConfig, caBundle } } };
}

const bundleOf = (spec: CrdSpec | undefined): string | undefined =>
  spec?.conversion?.webhook?.clientConfig?.caBundle ?? undefined;

export function fitToLive(chart: CrdSpec, live: LiveCrd | undefined, templated: boolean): TargetSpec {
  // Left out, a legacy `true` would survive the apply, and then reject any schema that has a default.
  const spec = live?.spec.preserveUnknownFields
    ? { ...chart, preserveUnknownFields: chart.preserveUnknownFields ?? false }
    : chart;

  if (spec.conversion && hasWebhook(spec)) {
    const [shipped, current] = [bundleOf(spec), bundleOf(live?.spec)];
    const injected =
      live !== undefined && isInjected(live.metadata, 'conversion', 'webhook', 'clientConfig', 'caBundle');
    // A template may generate a new certificate on each render, so ours need not be the one that Helm will apply.
    const bundle = isCertificate(shipped) && !(current && (injected || templated)) ? shipped : current;
    return {
      applied: { ...spec, conversion: withBundle(spec.conversion, injected && current ? undefined : bundle) },
      result: { ...spec, conversion: withBundle(spec.conversion, bundle) },
      dropsWebhook: false,
    };
  }
  if (!live || !hasWebhook(live.spec)) return { applied: spec, result: spec, dropsWebhook: false };
  // Some operators add their webhook at run time to a CRD whose chart says nothing about conversion.
  return !spec.conversion && isInjected(live.metadata, 'conversion', 'strategy')
    ? { applied: spec, result: { ...spec, conversion: live.spec.conversion }, dropsWebhook: false }
    : { applied: spec, result: spec, dropsWebhook: true };
}

/** The versions that the live CRD serves and the chart's copy does not. */
export function retiredVersions(chart: CrdSpec, live: CrdSpec): string[] {
  return servedVersions(live).filter((name) => !servedVersions(chart).includes(name));
}

/** The chart's spec with retired versions still served, and still converted, so that Helm can upgrade and roll back. */
export function stillServing(chart: CrdSpec, live: LiveCrd): CrdSpec {
  const retired = retiredVersions(chart, live.spec);
  const dropped = live.spec.versions.filter(
    ({ name }) => retired.includes(name) && !chart.versions.some((version) => version.name === name),
  );
  return {
    ...chart,
    ...(fitToLive(chart, live, false).dropsWebhook && { conversion: live.spec.conversion }),
    versions: [
      ...chart.versions.map((version) => (retired.includes(version.name) ? { ...version, served: true } : version)),
      ...dropped.map((version) => ({ ...version, storage: false })),
    ],
  };
}
