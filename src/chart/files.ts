import { InputError } from '../errors.ts';
import { MAX_CHART_BYTES, MAX_FILE_BYTES, MAX_FILES, mebibytes } from './limits.ts';
import { YamlTally } from './yaml.ts';

/** A file of a chart, named from the chart's root. `data` is empty if the file has no bearing on CRDs. */
export interface ChartFile {
  readonly name: string;
  readonly data: Buffer;
}

const BOM = Buffer.from('\uFEFF');

export function chartFile(name: string, data: Buffer): ChartFile {
  return { name, data: data.subarray(0, BOM.length).equals(BOM) ? data.subarray(BOM.length) : data };
}

export function isNeeded(name: string): boolean {
  return /^(charts\/[^/]+\/)*((Chart|values|requirements)\.yaml$|crds\/|templates\/|charts\/[^/]+\.tgz$)/.test(name);
}

/** Counts the files of a chart and of all its subcharts against the limits, before they are read. */
export class SizeBudget {
  readonly yaml = new YamlTally();
  #bytes = 0;
  #files = 0;

  spend(name: string, bytes: number): void {
    this.#bytes += bytes;
    if (bytes > MAX_FILE_BYTES)
      throw new InputError(`${name}: over Helm's limit of ${mebibytes(MAX_FILE_BYTES)} for one file`);
    if (this.#bytes >= MAX_CHART_BYTES) {
      throw new InputError(`${name}: takes the chart over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
    }
    if (++this.#files > MAX_FILES)
      throw new InputError(`${name}: takes the chart over the limit of ${MAX_FILES} files`);
  }
}
