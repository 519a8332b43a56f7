const MiB = 1024 * 1024;

/** Helm's own limits (helm: pkg/chart/loader/archive/archive.go). Here the total also counts packed subcharts. */
export const MAX_FILE_BYTES = 5 * MiB;
export const MAX_CHART_BYTES = 100 * MiB;

/** Helm has no such limits. They keep one chart from taking the memory or the time that every release shares. */
export const MAX_FILES = 50_000;
export const MAX_SUBCHART_DEPTH = 20;
export const MAX_SUBCHARTS = 2000;
export const MAX_YAML_DEPTH = 200;
export const MAX_YAML_NODES = 500_000;
export const MAX_YAML_TEXT = 16 * MiB;
export const MAX_YAML_DOCUMENTS = 10_000;
export const MAX_MERGED_VALUES = 2_000_000;
export const MAX_CRD_BYTES = 48 * MiB;

export function mebibytes(bytes: number): string {
  return `${bytes / MiB} MiB`;
}
