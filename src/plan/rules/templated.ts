// The rules that leave a CRD to Helm, which applies a templated one whatever the sidecar decides.
import type { Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** Helm or a hook may apply an excluded CRD all the same. Its objects are read only so that a warning can name the loss. */
export const excluded: Rule = ({ live, objects }) =>
  live?.diffToChart.mayLoseData && !objects ? { need: 'objects', own: 'exempt-if-dropped' } : skip('checked');

/**
 * Helm corrects the drift of a CRD that it has applied. The exception is a CRD that was being deleted: Helm counts it
 * as applied, and never creates it again.
 */
export const appliedByHelm: Rule = ({ live, wasTerminating }, { templatesLeftToHelm }) => {
  if (!templatesLeftToHelm || (!live && wasTerminating)) return undefined;
  return live?.diffToChart.same ? UNCHANGED : skip('helm');
};

/**
 * Only `crds.templates: "true"` serves a templated CRD ahead of Helm, unless Helm could not apply it by itself. A second
 * copy is never written.
 */
export const leftToHelm: Rule = ({ live, appliedBy, wasTerminating }, { servesTemplates }) => {
  const helmNeedsHelp = live ? live.bundleBlocksHelm : wasTerminating;
  if (!appliedBy && (servesTemplates || helmNeedsHelp)) return undefined;
  return live?.diffToChart.same ? UNCHANGED : skip('checked');
};

/**
 * The template's `lookup` finds nothing when the sidecar renders it, and finds the live CRD when Helm does. So the
 * sidecar's copy says nothing about what Helm will apply.
 */
export const lookedUp: Rule = (crd) => {
  if (!crd.lookedUp || !crd.live) return undefined;
  return crd.live.diffToChart.same ? UNCHANGED : skip('lookup');
};

/** If the sidecar established the CRD first, the API server would reject Helm's copy for its placeholder `caBundle`. */
export const placeholderBundle: Rule = (crd) =>
  crd.placeholderBundle && (!crd.live || crd.live.unserved) ? skip('bundle') : undefined;

export const postRenderer: Rule = ({ postRendered }) => (postRendered ? skip('post-renderer') : undefined);

/** An uninstall waits until its CRDs are gone, so creating one again would keep Helm waiting until its timeout. */
export const uninstalling: Rule = ({ live }, { helmIsUninstalling }) =>
  helmIsUninstalling && (!live || live.metadata.deletionTimestamp) ? skip('helm') : undefined;
