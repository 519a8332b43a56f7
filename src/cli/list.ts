import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { selectCrds, shippedInCrds, type Entry } from '../chart/collect.ts';
import { ManifestReader } from '../chart/manifests.ts';
import { Renderer } from '../chart/render.ts';
import { isExactInteger, type ExactInteger } from '../json.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags, type ChartFlags } from './chart-flags.ts';
import { print, table, warn } from './terminal.ts';

export interface ListFlags extends ChartFlags {
  readonly releaseName: string;
  readonly namespace: string;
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

function toYaml({ manifest }: Entry): string {
  const { apiVersion, kind, name, labels, annotations } = manifest;
  const unlessEmpty = (map: object): object | undefined => (Object.keys(map).length > 0 ? map : undefined);
  const metadata = { name, labels: unlessEmpty(labels), annotations: unlessEmpty(annotations) };
  return `---\n${dump({ apiVersion, kind, metadata, spec: manifest.readSpec() }, { schema: KUBECTL_SCHEMA, lineWidth: -1, noRefs: true })}`;
}

const verdictOf = ({ status, reason }: Entry): string => `${status === 'included' ? 'included' : 'skipped'}: ${reason}`;

export async function list(path: string, flags: ListFlags): Promise<void> {
  const { chart, origin } = await chartFromArgument(path, flags);
  const values = await valuesFromFlags(flags);
  const reader = new ManifestReader();
  const capabilities =
    flags.kubeVersion === undefined ? undefined : { kubeVersion: flags.kubeVersion, apiVersions: [] };
  const input = {
    origin,
    releaseName: flags.releaseName,
    namespace: flags.namespace,
    values,
    isUpgrade: false,
    capabilities,
  };
  const rendered = flags.templates ? (await new Renderer(flags, reader).render(chart, input)).crds : [];
  const entries = selectCrds([...rendered, ...(await shippedInCrds(chart, values, reader))], exclusionFromFlags(flags));
  entries.sort(({ manifest: a }, { manifest: b }) => (a.name < b.name ? -1 : Number(a.name > b.name)));

  if (flags.output === 'table') {
    if (entries.length === 0) {
      warn(
        flags.templates
          ? 'the chart has no CRDs'
          : 'the chart has nothing in crds/; for templated CRDs add --templates',
      );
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
