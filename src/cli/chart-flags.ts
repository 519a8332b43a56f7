// Reads the chart argument and the --exclude flag, which `list`, `plan` and `diff` share.
import { missingDependencies } from '../chart/dependencies.ts';
import { parseExclusion, type Exclusion } from '../chart/exclusion.ts';
import { loadArchive, loadPath } from '../chart/load.ts';
import { InputError } from '../errors.ts';
import { plainIdentity } from '../flux/release.ts';
import type { JsonObject } from '../json.ts';
import type { LoadedChart } from '../observe/collector.ts';
import { selectRelease } from '../preview/release-file.ts';
import { type ValuesFlags, readUserFiles, valuesWithoutCluster } from '../preview/user-files.ts';
import { isOci, withoutCredentials } from '../urls.ts';
import { warn } from './terminal.ts';

export interface PullFlags {
  readonly helmBinary: string;
  readonly version?: string;
  readonly plainHttp?: boolean;
}

export interface ChartFlags extends PullFlags, ValuesFlags {
  readonly releaseName?: string;
  readonly namespace?: string;
  readonly exclude?: readonly string[];
  readonly templates?: boolean;
}

/** Loads an archive, a folder or an oci:// reference. */
export async function chartFromArgument(argument: string, flags: PullFlags): Promise<LoadedChart> {
  const label = withoutCredentials(argument);
  if (!isOci(argument) && /^\w+:\/\//.test(argument))
    throw new InputError(`${label} is not an archive, a folder or an oci:// reference; download it with helm pull`);
  if (!isOci(argument) && flags.version !== undefined) throw new InputError('--version needs an oci:// reference');
  // The code for registries is loaded only when it is needed, so that `list` starts fast.
  const origin = isOci(argument)
    ? await (await import('../repo/pull/oci-artifact.ts')).pullOciReference(argument, flags.version, flags.plainHttp)
    : argument;
  const chart = await (typeof origin === 'string' ? loadPath(origin) : loadArchive(origin, label));
  const missing = missingDependencies(chart);
  if (missing.length > 0)
    throw new InputError(
      `${label}: charts/ lacks ${missing.join(', ')}, which Chart.yaml lists; run helm dependency build`,
    );
  return { origin, chart, identity: plainIdentity(chart.metadata) };
}

/** Reads the values of `-f` and `--set`, for a command that has no cluster and no release. */
export async function valuesFromFlags(flags: ValuesFlags): Promise<JsonObject> {
  const files = await readUserFiles(flags);
  return valuesWithoutCluster(files, selectRelease(files.objects, {}), warn);
}

export function exclusionFromFlags({ exclude = [] }: Pick<ChartFlags, 'exclude'>): Exclusion {
  const exclusion = parseExclusion(exclude.join(','));
  if (exclusion.invalid.length > 0) throw new InputError(`--exclude: ${exclusion.invalid.join(', ')} can match no CRD`);
  return exclusion;
}
