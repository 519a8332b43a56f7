// Reads both values of each default that changes. A plan holds no values, because it also feeds the sidecar's events.
import { formatChangePath, type Change } from '../crd/diff.ts';
import { childOf, ITEMS, itemsOf, otherKeysOf, rootSchema, VALUES } from '../crd/schema.ts';
import type { CrdSpec, Schema } from '../crd/types.ts';
import { versionOf } from '../crd/versions.ts';
import type { Json } from '../json.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import type { DefaultView } from './types.ts';

function defaultAt(spec: CrdSpec, { version, path }: Change): Json {
  const declared = versionOf(spec, version);
  let schema: Schema | undefined = declared && rootSchema({ ...spec, preserveUnknownFields: false }, declared);
  for (const step of path) {
    if (!schema) break;
    if (step === ITEMS) schema = itemsOf(schema);
    else schema = step === VALUES ? otherKeysOf(schema) : childOf(schema, step);
  }
  return schema?.default ?? null;
}

export function changedDefaults({ live, copy, diffToChart }: CrdPair): DefaultView[] {
  if (!live) return [];
  return diffToChart.changes
    .filter(({ kind }) => kind === 'default' || kind === 'default-removed')
    .map((change) => ({
      path: formatChangePath(change),
      from: defaultAt(live.spec, change),
      to: defaultAt(copy.spec, change),
    }));
}
