import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

/** It may be this release's operator that clears the finalizers, so waiting for the CRD to go could last for ever. */
export const terminating: Rule = ({ live }) =>
  live?.metadata.deletionTimestamp ? skip(live.stuck ? 'stuck' : 'terminating') : undefined;
