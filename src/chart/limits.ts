import { InputError } from '../errors.ts';

const MiB = 1024 * 1024;

// These are Helm's own limits (helm: pkg/chart/loader/archive/archive.go). Our total also counts packed subcharts.
export const MAX_FILE_BYTES = 5 * MiB;
export const MAX_CHART_BYTES = 100 * MiB;

// Helm has none of the limits below. We need them so that no chart takes the memory or time that all releases share.
export const MAX_FILES = 50_000;
export const MAX_FILE_NAMES = 8 * MiB;
export const MAX_SUBCHART_DEPTH = 20;
const MAX_SUBCHARTS = 2000;
export const MAX_DEPENDENCY_TEXT = MiB;
export const MAX_YAML_DEPTH = 200;
export const MAX_YAML_NODES = 500_000;
export const MAX_YAML_TEXT = 16 * MiB;
export const MAX_YAML_DOCUMENTS = 10_000;
export const MAX_MERGED_VALUES = 2_000_000;
export const MAX_CRD_BYTES = 48 * MiB;
export const MAX_CRD_METADATA = 8 * MiB;

export function mebibytes(bytes: number): string {
  return `${bytes / MiB} MiB`;
}

/** Adds an amount to a total, and refuses the file that takes the total over its limit. */
export type Meter = (amount: number, file: string) => void;

export function meter(limit: number, complaint: string): Meter {
  let total = 0;
  return (amount, file) => {
    if ((total += amount) > limit) throw new InputError(`${file}: ${complaint}`);
  };
}

export const subchartMeter = (): Meter =>
  meter(MAX_SUBCHARTS, `takes the chart over the limit of ${MAX_SUBCHARTS} subcharts, counting aliases`);
