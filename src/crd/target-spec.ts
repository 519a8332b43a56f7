import { X509Certificate } from 'node:crypto';
import { hasWebhook } from './versions.ts';
import { isInjected } from './field-owners.ts';
import type { CrdConversion, CrdSpec, LiveCrd } from './types.ts';

// Fits a chart's spec to the live CRD, so that a write keeps the CA bundle or the webhook that others have injected.

/** The spec of a write, and its effect on the live CRD. */
export interface TargetSpec {
  /** The spec to apply. */
  readonly applied: CrdSpec;
  /** The spec that the CRD holds afterwards, with the parts that others own. */
  readonly result: CrdSpec;
  /** The write switches the webhook off. An apply cannot while an injector owns the bundle, so a merge patch does. */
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

/** Tells whether the CA bundle is no certificate. The API server takes that only until the CRD is established. */
export function hasPlaceholderBundle(spec: CrdSpec): boolean {
  const bundle = bundleOf(spec) ?? '';
  return hasWebhook(spec) && Buffer.from(bundle, 'base64').length > 0 && !isCertificate(bundle);
}

/** Tells whether an apply of the chart's copy fails, because it drops a webhook of which someone else owns a part. */
export const leavesInjectedBundle = (chart: CrdSpec, live: LiveCrd): boolean =>
  fitToLive(chart, live, true).dropsWebhook && isInjected(live.metadata, 'conversion', 'webhook');

export function fitToLive(chart: CrdSpec, live: LiveCrd | undefined, templated: boolean): TargetSpec {
  // If the apply left `preserveUnknownFields` out, a live `true` would survive, and reject any schema with a default.
  const spec = live?.spec.preserveUnknownFields
    ? { ...chart, preserveUnknownFields: chart.preserveUnknownFields ?? false }
    : chart;

  if (spec.conversion && hasWebhook(spec)) {
    const shipped = bundleOf(spec);
    const current = bundleOf(live?.spec);
    const injected =
      live !== undefined && isInjected(live.metadata, 'conversion', 'webhook', 'clientConfig', 'caBundle');
    // A template may generate a new certificate on each render, so ours need not be the one that Helm will apply.
    const keepsCurrent = Boolean(current) && (injected || templated);
    const bundle = isCertificate(shipped) && !keepsCurrent ? shipped : current;
    return {
      applied: { ...spec, conversion: withBundle(spec.conversion, injected && current ? undefined : bundle) },
      result: { ...spec, conversion: withBundle(spec.conversion, bundle) },
      dropsWebhook: false,
    };
  }
  if (!live || !hasWebhook(live.spec)) return { applied: spec, result: spec, dropsWebhook: false };
  // Some operators add their webhook at run time to a CRD whose chart has none.
  return isInjected(live.metadata, 'conversion', 'strategy')
    ? {
        applied: { ...spec, conversion: undefined },
        result: { ...spec, conversion: live.spec.conversion },
        dropsWebhook: false,
      }
    : { applied: spec, result: spec, dropsWebhook: true };
}
