import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { missingDependencies } from '../chart/dependencies.ts';
import { parseExclusion, type Exclusion } from '../chart/exclusion.ts';
import { loadPath, type Chart } from '../chart/load.ts';
import { setValues } from '../chart/strvals.ts';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { InputError, messageOf } from '../errors.ts';
import type { JsonObject } from '../json.ts';

export interface ChartFlags {
  readonly values?: readonly string[];
  readonly set?: readonly string[];
  readonly exclude?: readonly string[];
  readonly templates?: boolean;
  readonly helmBinary: string;
}

export async function chartFromPath(path: string): Promise<Chart> {
  const chart = await loadPath(path);
  const missing = missingDependencies(chart);
  if (missing.length > 0)
    throw new InputError(
      `${path}: charts/ lacks ${missing.join(', ')}, which Chart.yaml lists; run helm dependency build`,
    );
  return chart;
}

/** Lays `-f` and then `--set` over `base`, as Helm does. */
export async function valuesFromFlags(flags: ChartFlags, base: JsonObject = {}): Promise<JsonObject> {
  let values = base;
  for (const file of flags.values ?? []) {
    values = mergeValues(
      values,
      parseValuesFile(file === '-' ? await buffer(process.stdin) : await readFile(file), file),
    );
  }
  for (const expression of flags.set ?? []) {
    try {
      setValues(values, expression, 'typed');
    } catch (error) {
      throw new InputError(`--set ${expression.split('=')[0] ?? ''}: ${messageOf(error)}`);
    }
  }
  return values;
}

export function exclusionFromFlags({ exclude = [] }: ChartFlags): Exclusion {
  const exclusion = parseExclusion(exclude.join(','));
  if (exclusion.invalid.length > 0) throw new InputError(`--exclude: ${exclusion.invalid.join(', ')} can match no CRD`);
  return exclusion;
}
