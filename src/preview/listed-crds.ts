// `flux-crds list` collects a chart's CRDs without a cluster. If a -f file has a HelmRelease, its settings stand in for
// the flags that are not given.
import type { Exclusion } from '../chart/exclusion.ts';
import { readConfig } from '../flux/annotations.ts';
import { helmNamesOf } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { assumedCapabilities, Collector, type CollectedCrds, type LoadedChart } from '../observe/collector.ts';
import { bareRelease, selectRelease } from './release-file.ts';
import { readUserFiles, valuesWithoutCluster, type ValuesFlags } from './user-files.ts';

interface ListRequest extends ValuesFlags {
  readonly helmBinary: string;
  readonly releaseName?: string;
  readonly namespace?: string;
  readonly kubeVersion?: string;
  readonly templates?: boolean;
  readonly exclusion: Exclusion | undefined;
  readonly warn: (message: string) => void;
}

/** Gives the release the names of the flags. A flag that repeats the HelmRelease's own name or namespace only selects it. */
function withNames({ releaseName, namespace }: ListRequest, release: HelmRelease): HelmRelease {
  const { metadata, spec } = release;
  const { helmName, helmNamespace } = helmNamesOf(release);
  const nameOverride = releaseName === metadata.name ? undefined : releaseName;
  const namespaceOverride = metadata.namespace && namespace !== metadata.namespace ? namespace : undefined;
  const targetNamespace = namespaceOverride || helmNamespace || namespace || 'default';
  return { ...release, spec: { ...spec, releaseName: nameOverride || helmName, targetNamespace } };
}

export async function listCrds(loaded: LoadedChart, request: ListRequest): Promise<CollectedCrds> {
  const { releaseName: name, namespace, warn } = request;
  const files = await readUserFiles(request);
  const file = selectRelease(files.objects, { name, namespace, chart: loaded.identity.name });
  const values = await valuesWithoutCluster(files, file, warn);
  const release = withNames(request, file ?? bareRelease('', 'release-name'));
  const own = readConfig(release);
  own.problems.forEach(warn);
  const templates = (request.templates ?? own.templates === 'serve') ? 'serve' : 'ignore';
  const config = { ...own, templates, exclusion: request.exclusion ?? own.exclusion } as const;
  return new Collector(request).collectCrds({ ...loaded, release, values, config }, (addedApis) =>
    Promise.resolve({ capabilities: assumedCapabilities(request, addedApis) }),
  );
}
