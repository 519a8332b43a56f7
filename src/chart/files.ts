import { InputError } from '../errors.ts';
import {
  MAX_CHART_BYTES,
  MAX_FILE_BYTES,
  MAX_FILE_NAMES,
  MAX_FILES,
  mebibytes,
  meter,
  subchartMeter,
} from './limits.ts';
import { Turns } from './turns.ts';
import { YamlTally } from './yaml.ts';

// The files that a chart is loaded from: which of them are needed, and how much of them is allowed.

/** A file of a chart, named from the chart's root. `data` is empty if the file has no bearing on CRDs. */
export interface ChartFile {
  readonly name: string;
  readonly data: Buffer;
}

const BOM = Buffer.from('\uFEFF');

export const CRD_KIND = 'CustomResourceDefinition';

/** A tar holds the files, and each file's headers and padding. */
const MAX_TAR_BYTES = MAX_CHART_BYTES + MAX_FILES * 2048;

/** Drops a leading byte order mark, as Helm does. Any file may hold a CRD that a template reads through `.Files`. */
export function chartFile(name: string, data: Buffer): ChartFile {
  if (!isNeeded(name) && !data.includes(CRD_KIND)) return { name, data: Buffer.alloc(0) };
  return { name, data: data.subarray(0, BOM.length).equals(BOM) ? data.subarray(BOM.length) : data };
}

/** Tells whether Helm gives a file a meaning that bears on CRDs. */
function isNeeded(name: string): boolean {
  return /^(charts\/[^/]+\/)*((Chart|values|requirements)\.yaml$|crds\/|templates\/|charts\/[^/]+\.tgz$)/.test(name);
}

/** Counts the files of a chart and of all its subcharts against the limits, before they are read. */
export class SizeBudget {
  readonly yaml = new YamlTally();
  readonly turns = new Turns();
  readonly subcharts = subchartMeter();
  #tarBytes = 0;
  readonly #bytes = meter(MAX_CHART_BYTES - 1, `takes the chart over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
  readonly #files = meter(MAX_FILES, `takes the chart over the limit of ${MAX_FILES} files`);
  readonly #names = meter(
    MAX_FILE_NAMES,
    `takes the chart over the limit of ${mebibytes(MAX_FILE_NAMES)} of file names`,
  );

  spend(name: string, bytes: number): void {
    this.#names(name.length, name.slice(0, 200));
    if (bytes > MAX_FILE_BYTES)
      throw new InputError(`${name}: over Helm's limit of ${mebibytes(MAX_FILE_BYTES)} for one file`);
    this.#bytes(bytes, name);
    this.#files(1, name);
  }

  /** Counts what the archives unpack to, headers and padding included. */
  spendUnpacked(bytes: number): void {
    this.#tarBytes += bytes;
    if (this.#tarBytes > MAX_TAR_BYTES)
      throw new InputError(`unpacks to more than Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
  }
}
