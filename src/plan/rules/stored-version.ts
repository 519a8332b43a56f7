import { refusalHolds, type Rule } from '../subject.ts';

/** The API server rejects this too, so `crds.force` cannot lift it. */
export const storedVersion: Rule = (crd, intent) => {
  const removed = crd.live?.final.storedVersionsRemoved ?? [];
  const refusals = removed.map((version) => ({ kind: 'stored-version', version }) as const);
  return refusals.length > 0 ? { action: 'refuse', holds: refusalHolds(crd, intent), refusals } : undefined;
};
