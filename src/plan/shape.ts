import { helmReleaseOf } from '../crd/marks.ts';
import type { Need, OwnObjects, Shape } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import type { Subject } from './subject.ts';
import type { Refusal } from './verdict.ts';

// Widen first, narrow last: which form of a CRD a write sends.

/** Whether what only the earlier release needed may go now. It never does after an adoption or a step back. */
export function isNarrowing({ templated, live, move }: Subject, intent: Intent): boolean {
  if (!live || live.hidden) return false;
  if (templated) return live.lettingGo === true && !intent.helmIsBusy;
  return intent.kind === 'narrowing' && (move === 'forward' || move === 'pending');
}

/** What stands in the way of narrowing all the way. */
export function keptBy(crd: Subject, intent: Intent): Refusal[] {
  const { objects, conversion } = crd;
  if (!isNarrowing(crd, intent)) return [];
  const kept: Refusal[] = conversion?.failure ? [{ kind: 'conversion', message: conversion.failure }] : [];
  if (!objects || intent.forced) return kept;
  if ('failure' in objects) return [...kept, { kind: 'unchecked', message: objects.failure }];
  return [...kept, ...objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]))];
}

function narrowShape(crd: Subject, intent: Intent): Shape | Need {
  const { live, objects, conversion } = crd;
  if (live?.final.suspect && !objects) return { need: 'objects', own: 'count' };
  if (live?.final.newStorage && !conversion) return { need: 'conversion' };
  const used = keptBy(crd, intent).flatMap((kept) =>
    kept.kind === 'loss' ? [kept.loss.path] : kept.kind === 'unchecked' ? ['any field'] : [],
  );
  return { kind: 'narrow', used, fence: !intent.forced, holdStorage: conversion?.failure !== undefined };
}

function upgradeShape({ live, move, rendered, wideRejected }: Subject, intent: Intent): Shape | Need {
  const { narrows, newStorage } = live?.final ?? {};
  if (move === 'pending' && !helmWillAct(intent)) return { kind: 'wide', holdStorage: newStorage !== undefined };
  if (!narrows && !newStorage) return { kind: 'wide', holdStorage: false };
  // Whoever applies the chart's copy after us would undo the wide form, or conflict with it.
  if (move === 'forward' && (wideRejected || intent.nativeApplies)) return { kind: 'chart' };
  if (!rendered) return { need: 'rendered' };
  if (move === 'forward' && rendered.hookMayWrite) return { kind: 'chart' };
  // The webhook may not be up when Helm writes the chart's object, which then must need no conversion.
  return { kind: 'wide', holdStorage: newStorage !== undefined && !rendered.versions.includes(newStorage) };
}

export function shapeOf(crd: Subject, intent: Intent): Shape | Need {
  const { live, templated, move } = crd;
  if (!live) return { kind: 'chart' };
  if (isNarrowing(crd, intent)) return narrowShape(crd, intent);
  if (templated && live.hidden) return { kind: 'put-back' };
  if (templated && crd.wideRejected) return { kind: 'chart' };
  // A rollback could not remove a version that has been the storage version.
  if (templated)
    return { kind: 'wide', holdStorage: intent.kind !== 'install' && helmReleaseOf(live.metadata) !== undefined };
  if (move === 'forward' || move === 'pending') return upgradeShape(crd, intent);
  // Nothing narrows after an adoption or a step back, so what is forced goes now.
  return intent.forced ? { kind: 'chart' } : { kind: 'wide', holdStorage: false };
}

/** That only the release's own objects use a field lifts a hold. Where the field really goes, they must drop it too. */
export function ownObjectsFor(crd: Subject, shape: Shape): OwnObjects {
  if (shape.kind === 'narrow') return 'count';
  return shape.kind === 'wide' && !crd.templated ? 'exempt' : 'exempt-if-dropped';
}
