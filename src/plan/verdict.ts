import type { Loss } from '../crd/losses.ts';

export type { Loss };

export type Refusal =
  | { readonly kind: 'loss'; readonly loss: Loss }
  | { readonly kind: 'stored-version'; readonly version: string }
  | { readonly kind: 'none-served' }
  | { readonly kind: 'rejected' | 'conversion' | 'unchecked'; readonly message: string };

export type SkipCause =
  | 'policy'
  | 'owner'
  | 'older'
  | 'helm'
  | 'checked'
  | 'post-renderer'
  | 'lookup'
  | 'bundle'
  | 'terminating'
  | 'stuck'
  | 'contested';

/** What is to happen to one CRD. */
export type Verdict =
  | { readonly action: 'create' | 'upgrade' | 'relabel'; readonly drift: boolean; readonly losses: readonly Loss[] }
  | { readonly action: 'unchanged' }
  | { readonly action: 'skip'; readonly why: SkipCause }
  | { readonly action: 'refuse'; readonly holds: boolean; readonly refusals: readonly Refusal[] }
  | { readonly action: 'unchecked'; readonly holds: boolean; readonly failure: string };

export const UNCHANGED: Verdict = { action: 'unchanged' };
export const skip = (why: SkipCause): Verdict => ({ action: 'skip', why });

export const isWrite = (verdict: Verdict): verdict is Extract<Verdict, { drift: boolean }> => 'drift' in verdict;
export const isObjection = (verdict: Verdict): verdict is Extract<Verdict, { holds: boolean }> => 'holds' in verdict;
export const isSkip = (verdict: Verdict, ...causes: SkipCause[]): boolean =>
  verdict.action === 'skip' && causes.includes(verdict.why);
