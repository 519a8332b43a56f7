import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { selectCrds, shippedInCrds, type ChartObject } from '../../chart/collect.ts';
import { ManifestReader } from '../../chart/manifests.ts';
import { Renderer } from '../../chart/render/render.ts';
import { readConfig } from '../../flux/annotations.ts';
import { helmNamesOf } from '../../flux/release.ts';
import { isExactInteger, type ExactInteger } from '../../json.ts';
import { chartFromArgument, exclusionFromFlags, type ChartFlags } from '../chart-flags.ts';
import { print, table, warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';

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

const verdictOf = ({ status, reason }: ChartObject): string =>
  `${status === 'included' ? 'included' : 'skipped'}: ${reason}`;

/** A HelmRelease among the values files stands in for the flags that are not given. */
async function entriesOf(path: string, flags: ListFlags): Promise<{ entries: ChartObject[]; templates: boolean }> {
  const { chart, origin } = await chartFromArgument(path, flags);
  const { releaseName, namespace, kubeVersion } = flags;
  const given = await readValuesFlags(flags, { name: releaseName, namespace, chart: chart.metadata.name });
  const values = await given.values();
  const [config, names] = given.release ? [readConfig(given.release), helmNamesOf(given.release)] : [];
  config?.problems.forEach(warn);
  // A flag that repeats the HelmRelease's own name or namespace has only chosen it.
  const { name: ownName, namespace: ownNamespace } = given.release?.metadata ?? {};
  const input = {
    origin,
    releaseName: (releaseName !== ownName && releaseName) || names?.helmName || 'release-name',
    namespace:
      (ownNamespace && namespace !== ownNamespace && namespace) || names?.helmNamespace || namespace || 'default',
    values,
    isUpgrade: false,
    capabilities: kubeVersion === undefined ? undefined : { kubeVersion, apiVersions: [] },
  };
  const reader = new ManifestReader();
  const templates = flags.templates ?? config?.templates === 'serve';
  const rendered = templates ? (await new Renderer(flags, reader).render(chart, input)).crds : [];
  const exclusion = config && !flags.exclude ? config.exclusion : exclusionFromFlags(flags);
  return { entries: selectCrds([...rendered, ...(await shippedInCrds(chart, values, reader))], exclusion), templates };
}

export async function list(path: string, flags: ListFlags): Promise<void> {
  const { entries, templates } = await entriesOf(path, flags);
  entries.sort(({ manifest: a }, { manifest: b }) => (a.name < b.name ? -1 : Number(a.name > b.name)));

  if (flags.output === 'table') {
    if (entries.length === 0) {
      warn(templates ? 'the chart has no CRDs' : 'the chart has nothing in crds/; for templated CRDs add --templates');
      return;
    }
    print(
      table([
        ['NAME', 'CHART', 'STATUS'],
        ...entries.map((entry) => [entry.manifest.name, entry.chart, verdictOf(entry)]),
      ]),
    );
    return;
  }
  if (flags.output === 'json') {
    const items = entries.map(({ manifest: { name, kind }, chart: owner, file, templated, status, reason }) => ({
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
  for (const entry of entries.filter(
    ({ status }) => status === 'other-kind' || status === 'conflicting' || status === 'unsupported',
  )) {
    warn(`${entry.file}: ${entry.manifest.name} is ${verdictOf(entry)}`);
  }
  const included = entries.filter(({ status }) => status === 'included');
  if (flags.output === 'name') print(included.map(({ manifest }) => manifest.name));
  else for (const entry of included) process.stdout.write(toYaml(entry));
}
