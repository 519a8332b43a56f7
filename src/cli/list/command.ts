// `flux-crds list` prints the CRDs that a chart ships with the given values, and why each is included or skipped. The
// command needs no cluster.
import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { selectCrds, shippedInCrds, type ChartObject } from '../../chart/collect.ts';
import { ManifestReader } from '../../chart/manifests.ts';
import { Renderer } from '../../chart/render/render.ts';
import { readConfig } from '../../flux/annotations.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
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

const describeStatus = ({ status, reason }: ChartObject): string =>
  `${status === 'included' ? 'included' : 'skipped'}: ${reason}`;

/** The names that the templates see. A flag that repeats the HelmRelease's own name or namespace only selects it. */
function namesForRender(
  { releaseName, namespace }: ListFlags,
  release: HelmRelease | undefined,
): { releaseName: string; namespace: string } {
  const own = release?.metadata;
  const helm = release && helmNamesOf(release);
  const nameOverride = releaseName === own?.name ? undefined : releaseName;
  const namespaceOverride = own?.namespace && namespace !== own.namespace ? namespace : undefined;
  return {
    releaseName: nameOverride || helm?.helmName || 'release-name',
    namespace: namespaceOverride || helm?.helmNamespace || namespace || 'default',
  };
}

/** If a values file is a HelmRelease, its settings stand in for the flags that are not given. */
async function readChartObjects(
  path: string,
  flags: ListFlags,
): Promise<{ objects: ChartObject[]; templates: boolean }> {
  const { chart, origin } = await chartFromArgument(path, flags);
  const { releaseName, namespace, kubeVersion } = flags;
  const userValues = await readValuesFlags(flags, { name: releaseName, namespace, chart: chart.metadata.name });
  const values = await userValues.values();
  const config = userValues.release && readConfig(userValues.release);
  config?.problems.forEach(warn);
  const input = {
    origin,
    ...namesForRender(flags, userValues.release),
    values,
    isUpgrade: false,
    capabilities: kubeVersion === undefined ? undefined : { kubeVersion, apiVersions: [] },
  };
  const reader = new ManifestReader();
  const templates = flags.templates ?? config?.templates === 'serve';
  const rendered = templates ? (await new Renderer(flags, reader).render(chart, input)).crds : [];
  const exclusion = config && !flags.exclude ? config.exclusion : exclusionFromFlags(flags);
  return { objects: selectCrds([...rendered, ...(await shippedInCrds(chart, values, reader))], exclusion), templates };
}

export async function list(path: string, flags: ListFlags): Promise<void> {
  const { objects, templates } = await readChartObjects(path, flags);
  objects.sort(({ manifest: a }, { manifest: b }) => (a.name < b.name ? -1 : Number(a.name > b.name)));

  if (flags.output === 'table') {
    if (objects.length === 0) {
      warn(templates ? 'the chart has no CRDs' : 'the chart has nothing in crds/; for templated CRDs add --templates');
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
