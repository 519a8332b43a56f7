import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

/** An uninstall waits until its CRDs are gone, so one that we created again would keep Helm waiting until its timeout. */
export const uninstalling: Rule = ({ live }, { helmIsUninstalling }) =>
  helmIsUninstalling && (!live || live.metadata.deletionTimestamp) ? skip('helm') : undefined;
