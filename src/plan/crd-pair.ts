import { compare, SAME, type Comparison } from '../crd/compare.ts';
import { hasWebhook, servedVersions } from '../crd/versions.ts';
import { expectationFor } from '../crd/expectation.ts';
import { hasRunTimeConversion } from '../crd/field-owners.ts';
import { baseDigest, stampOf } from '../crd/marks.ts';
import { fitToLive } from '../crd/target-spec.ts';
import type { CrdSpec, LiveCrd } from '../crd/types.ts';
import { allVersionsStaying, keepAll, narrow, widen } from '../crd/widen.ts';
import type { Content, Difference, Shape } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';

export interface ChartCrd {
  readonly name: string;
  readonly spec: CrdSpec;
  readonly digest: string;
  readonly templated: boolean;
}

/** The chart's copy as it is wanted in the end, against the live CRD. */
export interface CrdPair {
  readonly copy: ChartCrd;
  readonly live: LiveCrd | undefined;
  readonly diffToChart: Comparison;
}

/** Only a new copy of a CRD may change a conversion that was set at run time. */
function keepsConversion({ digest, templated }: ChartCrd, live: LiveCrd, intent: Intent): boolean {
  const written = stampOf(live.metadata)?.digest;
  if (templated) return false;
  if (written === digest && hasWebhook(live.spec)) return true;
  return (baseDigest(written ?? '') === digest || !helmWillAct(intent)) && hasRunTimeConversion(live.metadata);
}

export function pairOf(shipped: ChartCrd, live: LiveCrd | undefined, intent: Intent): CrdPair {
  if (!live) return { copy: shipped, live, diffToChart: SAME };
  const keeps = keepsConversion(shipped, live, intent);
  const copy = keeps ? { ...shipped, spec: { ...shipped.spec, conversion: live.spec.conversion } } : shipped;
  // A value that an enum drops is not erased, so it is looked for only when it is the last thing left to decide.
  const diffToChart = compare(live, fitToLive(copy.spec, live, copy.templated).result, intent.kind === 'narrowing');
  return { copy, live, diffToChart };
}

export const differenceOf = ({ inspections, validations, ...rest }: Comparison): Difference => ({
  ...rest,
  mayLoseData: inspections.length > 0,
  stricter: validations.length > 0,
});

function specFor(
  { copy, live, diffToChart }: CrdPair,
  shape: Shape,
  earlier: CrdSpec | undefined,
): { spec: CrdSpec; onlyUnserves?: boolean } {
  if (!live || shape.kind === 'chart') return copy;
  if (shape.kind === 'narrow') return narrow(copy.spec, live, shape);
  // Most upgrades take nothing away, and need no second walk through the schema.
  if (shape.kind === 'wide' && !shape.holdStorage && !diffToChart.narrows && !earlier) return copy;
  const restored = earlier
    ? widen(live.spec, { ...live, spec: earlier }, { keep: keepAll, versions: [], holdStorage: false })
    : live.spec;
  if (shape.kind === 'put-back') return { spec: restored };
  const widening = { keep: keepAll, versions: allVersionsStaying(live.spec), holdStorage: shape.holdStorage };
  return { spec: widen(copy.spec, { ...live, spec: restored }, widening) };
}

/** What a write in this shape sends. `earlier` is the CRD as it was before someone else took paths out of it. */
export function contentOf(fitted: CrdPair, shape: Shape, earlier?: CrdSpec): Content {
  const { copy, live, diffToChart } = fitted;
  const { spec, onlyUnserves = false } = specFor(fitted, shape, earlier);
  const { applied, result, dropsWebhook } = fitToLive(spec, live, copy.templated);
  const isWidened = spec !== copy.spec;
  const { same, changes } = live && isWidened ? compare(live, result) : diffToChart;
  return {
    shape,
    isWidened,
    onlyUnserves,
    same: live !== undefined && same,
    changes,
    retiring: servedVersions(spec).filter((name) => !servedVersions(copy.spec).includes(name)),
    spec: JSON.stringify(applied),
    dropsWebhook,
    expectation: expectationFor(copy.name, applied, changes),
  };
}
