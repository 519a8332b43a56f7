import { compare, hasWebhook, SAME, type Comparison } from '../crd/compare.ts';
import { hasRunTimeConversion } from '../crd/field-owners.ts';
import { stampOf } from '../crd/marks.ts';
import { fitToLive, stillServing, type TargetSpec } from '../crd/target-spec.ts';
import type { CrdSpec, LiveCrd } from '../crd/types.ts';
import { helmWillAct, type Intent } from './intent.ts';

export interface Copy {
  readonly spec: CrdSpec;
  readonly digest: string;
  readonly templated: boolean;
}

/** What a write of the chart's copy would send, and how that compares with the live CRD. */
export interface Fit {
  readonly target: TargetSpec;
  readonly final: Comparison;
  readonly next: Comparison;
  readonly retiring: readonly string[];
}

/** Only a new copy of a CRD may change a conversion that was set at run time. */
function keepsConversion({ digest, templated }: Copy, live: LiveCrd, intent: Intent): boolean {
  const written = stampOf(live.metadata)?.digest;
  if (templated) return false;
  if (written === digest && hasWebhook(live.spec)) return true;
  return (written?.split('+')[0] === digest || !helmWillAct(intent)) && hasRunTimeConversion(live.metadata);
}

export function fit(copy: Copy, live: LiveCrd | undefined, intent: Intent): Fit {
  const { spec, templated } = copy;
  if (!live) return { target: fitToLive(spec, live, templated), final: SAME, next: SAME, retiring: [] };
  const wanted = keepsConversion(copy, live, intent) ? { ...spec, conversion: live.spec.conversion } : spec;
  const target = fitToLive(wanted, live, templated);
  const final = compare(live, target.result);

  const mayRollBack = intent.policy === 'CreateReplace' && intent.kind !== 'install' && intent.kind !== 'narrowing';
  const wide = mayRollBack ? stillServing(wanted, live) : undefined;
  if (!wide) return { target, final, next: final, retiring: [] };
  const interim = fitToLive(wide.spec, live, templated);
  return { target: interim, final, next: compare(live, interim.result), retiring: wide.retiring };
}
