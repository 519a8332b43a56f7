// `flux-crds list` prints the CRDs that a chart ships with the given values, and why each is included or skipped. The
// command needs no cluster.
import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import type { ChartObject } from '../../chart/collect.ts';
import { readConfig } from '../../flux/annotations.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { isExactInteger, type ExactInteger } from '../../json.ts';
import { assumedCapabilities, Collector, type ReleaseChart } from '../../observe/collector.ts';
import { chartFromArgument, exclusionFromFlags, type ChartFlags } from '../chart-flags.ts';
import { print, table, warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';
import { InputError } from '../../errors.ts';
import { bareRelease } from '../plan/likely-release.ts';

export interface ListFlags extends ChartFlags {
  readonly kubeVersion?: string;
  readonly output: 'table' | 'name' | 'yaml' | 'json';
}

/** Writes 64-bit integers exactly, and quotes all text that kubectl would read as something else. */
const KUBECTL_SCHEMA = DEFAULT_SCHEMA.extend({
  implicit: [
    new Type('!exact', {
      kind: 'scalar',
      resolve: () => false,
      predicate: isExactInteger,
      represent: (value) => (value as ExactInteger).rawJSON,
    }),
    new Type('!ambiguous', { kind: 'scalar', resolve: (text: string) => /^[-+.\d][\w.+-]*$/.test(text) }),
  ],
});

function toYaml({ manifest }: ChartObject): string {
  const { apiVersion, kind, name, labels, annotations } = manifest;
  const unlessEmpty = (map: object): object | undefined => (Object.keys(map).length > 0 ? map : undefined);
  const metadata = { name, labels: unlessEmpty(labels), annotations: unlessEmpty(annotations) };
  return `---\n${dump({ apiVersion, kind, metadata, spec: manifest.readSpec() }, { schema: KUBECTL_SCHEMA, lineWidth: -1, noRefs: true })}`;
}

const describeStatus = ({ status, reason }: ChartObject): string =>
  `${status === 'included' ? 'included' : 'skipped'}: ${reason}`;

/** Gives the release the names of the flags. A flag that repeats the HelmRelease's own name or namespace only selects it. */
function withNamesFromFlags({ releaseName, namespace }: ListFlags, release: HelmRelease): HelmRelease {
  const { metadata, spec } = release;
  const { helmName, helmNamespace } = helmNamesOf(release);
  const nameOverride = releaseName === metadata.name ? undefined : releaseName;
  const namespaceOverride = metadata.namespace && namespace !== metadata.namespace ? namespace : undefined;
  const targetNamespace = namespaceOverride || helmNamespace || namespace || 'default';
  return { ...release, spec: { ...spec, releaseName: nameOverride || helmName, targetNamespace } };
}

/** If a values file is a HelmRelease, its settings stand in for the flags that are not given. */
async function chartFromFlags(path: string, flags: ListFlags): Promise<ReleaseChart> {
  const loaded = await chartFromArgument(path, flags);
  const selector = { name: flags.releaseName, namespace: flags.namespace, chart: loaded.identity.name };
  const userValues = await readValuesFlags(flags, selector);
  const values = await userValues.values();
  const release = withNamesFromFlags(flags, userValues.release ?? bareRelease('', 'release-name'));
  const config = readConfig(release);
  config.problems.forEach(warn);
  const templates = (flags.templates ?? config.templates === 'serve') ? 'serve' : 'ignore';
  const exclusion = flags.exclude ? exclusionFromFlags(flags) : config.exclusion;
  return { ...loaded, release, values, config: { ...config, templates, exclusion } };
}

export async function list(path: string, flags: ListFlags): Promise<void> {
  const collected = await new Collector(flags).collectCrds(await chartFromFlags(path, flags), (addedApis) =>
    Promise.resolve({ capabilities: assumedCapabilities(flags, addedApis) }),
  );
  const { renderFailure, mayTemplate } = collected;
  if (renderFailure) throw new InputError(renderFailure.message);
  const objects = collected.objects.toSorted(({ manifest: a }, { manifest: b }) =>
    a.name < b.name ? -1 : Number(a.name > b.name),
  );

  if (flags.output === 'table') {
    if (objects.length === 0) {
      warn(
        mayTemplate ? 'the chart has no CRDs' : 'the chart has nothing in crds/; for templated CRDs add --templates',
      );
      return;
    }
    print(
      table([
        ['NAME', 'CHART', 'STATUS'],
        ...objects.map((object) => [object.manifest.name, object.chart, describeStatus(object)]),
      ]),
    );
    return;
  }
  if (flags.output === 'json') {
    const items = objects.map(({ manifest: { name, kind }, chart: owner, file, templated, status, reason }) => ({
      name,
      kind,
      chart: owner,
      file,
      templated,
      status,
      reason,
    }));
    print(JSON.stringify(items, null, 2).split('\n'));
    return;
  }
  const unexpectedlySkipped = objects.filter(
    ({ status }) => status === 'other-kind' || status === 'conflicting' || status === 'unsupported',
  );
  for (const object of unexpectedlySkipped) {
    warn(`${object.file}: ${object.manifest.name} is ${describeStatus(object)}`);
  }
  const included = objects.filter(({ status }) => status === 'included');
  if (flags.output === 'name') print(included.map(({ manifest }) => manifest.name));
  else for (const object of included) process.stdout.write(toYaml(object));
}
