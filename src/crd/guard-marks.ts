// The annotations that the guard reads and writes on CRDs. docs/architecture.md has their format.
import type { Marks } from './types.ts';

/** The fields that the guard has kept in a CRD although its last writer left them out, with a space between two. */
export const KEPT_FIELDS = 'flux-crds/kept-fields';
/** Names the annotation with which the guard has switched Flux's pruning off, so that it can take that off again. */
export const KEPT_BY = 'flux-crds/kept-by';

export const keptFieldsOf = ({ annotations }: Marks): string[] => annotations?.[KEPT_FIELDS]?.split(' ') ?? [];

export const hasKeptFields = (crd: Marks | undefined): boolean => keptFieldsOf(crd ?? {}).length > 0;
