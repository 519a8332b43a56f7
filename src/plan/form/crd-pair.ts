// Pairs the chart's copy of a CRD with the live CRD, and builds the spec that a write sends.
import { compare, SAME, type Comparison } from '../../crd/compare.ts';
import { hasWebhook, servedVersions } from '../../crd/versions.ts';
import { expectationFor } from '../../crd/expectation.ts';
import { hasRunTimeConversion } from '../../crd/field-owners.ts';
import { baseDigest, stampOf } from '../../crd/marks.ts';
import { fitToLive } from '../../crd/target-spec.ts';
import type { CrdSpec, LiveCrd } from '../../crd/types.ts';
import { allVersionsStaying, keepAll, narrow, widen } from '../../crd/widen.ts';
import type { WriteContent, Difference, WriteShape } from '../facts.ts';
import { helmWillAct, type Intent } from '../intent.ts';
import { withAdditionsOf } from '../../crd/sharing.ts';

export interface ChartCrd {
  readonly name: string;
  readonly spec: CrdSpec;
  readonly digest: string;
  readonly templated: boolean;
}

export interface CrdPair {
  readonly copy: ChartCrd;
  readonly live: LiveCrd | undefined;
  /** From the live CRD to the chart's copy, which is what the CRD is to become in the end. */
  readonly diffToChart: Comparison;
}

/**
 * Whether the live `spec.conversion` is kept. An operator or a CA injector may have set it at run time, and only a new
 * copy of the CRD may change it then.
 */
function keepsConversion({ digest, templated }: ChartCrd, live: LiveCrd, intent: Intent): boolean {
  const writtenDigest = stampOf(live.metadata)?.digest;
  if (templated) return false;
  if (writtenDigest === digest && hasWebhook(live.spec)) return true;
  return (baseDigest(writtenDigest ?? '') === digest || !helmWillAct(intent)) && hasRunTimeConversion(live.metadata);
}

export function pairOf(shipped: ChartCrd, live: LiveCrd | undefined, intent: Intent): CrdPair {
  if (!live) return { copy: shipped, live, diffToChart: SAME };
  const keepsLiveConversion = keepsConversion(shipped, live, intent);
  const copy = keepsLiveConversion
    ? { ...shipped, spec: { ...shipped.spec, conversion: live.spec.conversion } }
    : shipped;
  // The API server does not erase a value that an enum drops, so objects are searched for such values only at
  // narrowing.
  const diffToChart = compare(live, fitToLive(copy.spec, live, copy.templated).result, intent.kind === 'narrowing');
  return { copy, live, diffToChart };
}

export const differenceOf = ({ inspections, validations, ...rest }: Comparison): Difference => ({
  ...rest,
  mayLoseData: inspections.length > 0,
  stricter: validations.length > 0,
});

function specFor({ copy, live, diffToChart }: CrdPair, shape: WriteShape): { spec: CrdSpec; onlyUnserves?: boolean } {
  if (!live || shape.kind === 'chart') return copy;
  if (shape.kind === 'shared') return { spec: withAdditionsOf(copy.spec, live) };
  if (shape.kind === 'narrow') return narrow(copy.spec, live, shape);
  // Most upgrades take nothing away, and need no second walk through the schema.
  if (!shape.holdStorage && !diffToChart.narrows) return copy;
  const widening = { keep: keepAll, versions: allVersionsStaying(live.spec), holdStorage: shape.holdStorage };
  return { spec: widen(copy.spec, live, widening) };
}

/** Builds what a write in this shape sends. */
export function contentOf(pair: CrdPair, shape: WriteShape): WriteContent {
  const { copy, live, diffToChart } = pair;
  const { spec, onlyUnserves = false } = specFor(pair, shape);
  const { applied, result, dropsWebhook } = fitToLive(spec, live, copy.templated);
  const isWidened = spec !== copy.spec;
  const { same, changes } = live && isWidened ? compare(live, result) : diffToChart;
  return {
    shape,
    isWidened,
    onlyUnserves,
    same: live !== undefined && same,
    changes,
    retiring: servedVersions(spec).filter(
      (name) => shape.kind !== 'shared' && !servedVersions(copy.spec).includes(name),
    ),
    spec: JSON.stringify(applied),
    dropsWebhook,
    expectation: expectationFor(copy.name, applied, changes),
  };
}
