// Reads what `diff` tells of a changed CRD beyond its plan, such as both values of each default that changes. A plan
// holds no values, because it also feeds the sidecar's events.
import { formatChangePath, type Change } from '../../crd/diff.ts';
import { childOf, ITEMS, itemsOf, otherKeysOf, rootSchema, VALUES } from '../../crd/schema.ts';
import type { CrdSpec, Schema } from '../../crd/types.ts';
import { versionOf } from '../../crd/versions.ts';
import type { Json } from '../../json.ts';
import type { CrdPair } from '../../plan/form/crd-pair.ts';
import { withPaths } from '../../plan/plan.ts';
import { describeChanges } from '../../report/wording.ts';
import type { CrdChangeView } from '../types.ts';

const GROUPS: Partial<Record<Change['kind'], 'defaults' | 'removals'>> = {
  default: 'defaults',
  'default-removed': 'defaults',
  removed: 'removals',
  unserved: 'removals',
};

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

export function detailsOf(pair: CrdPair | undefined): Pick<CrdChangeView, 'defaults' | 'retired' | 'stricter'> {
  if (!pair?.live) return { defaults: [], retired: [], stricter: [] };
  const { live, copy, diffToChart } = pair;
  const {
    defaults = [],
    removals = [],
    others = [],
  } = Object.groupBy(diffToChart.changes, ({ kind }) => GROUPS[kind] ?? 'others');
  return {
    defaults: defaults.map((change) => ({
      path: formatChangePath(change),
      from: defaultAt(live.spec, change),
      to: defaultAt(copy.spec, change),
    })),
    retired: [...new Set(removals.filter(({ path }) => path.length === 0).map(({ version }) => version))],
    stricter: describeChanges(withPaths(others)),
  };
}
