// `flux-crds list` prints the CRDs that a chart ships with the given values, and why each is included or skipped. The
// command needs no cluster.
import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import type { ChartObject } from '../../chart/collect.ts';
import { isExactInteger, type ExactInteger } from '../../json.ts';
import { chartFromArgument, exclusionFromFlags, type ChartFlags } from '../chart-flags.ts';
import { print, printJson, table, warn } from '../terminal.ts';
import { InputError } from '../../errors.ts';
import { listCrds } from '../../preview/listed-crds.ts';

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

function jsonOf({ manifest: { name, kind }, chart, file, templated, status, reason }: ChartObject): object {
  return { name, kind, chart, file, templated, status, reason };
}

/** These formats leave the skipped objects out, so a warning names each that no value or flag has switched off. */
function printIncluded(objects: readonly ChartObject[], format: 'name' | 'yaml'): void {
  for (const object of objects) {
    const { file, manifest, status } = object;
    if (status === 'included' && format === 'name') print([manifest.name]);
    else if (status === 'included') process.stdout.write(toYaml(object));
    else if (['other-kind', 'conflicting', 'unsupported'].includes(status))
      warn(`${file}: ${manifest.name} is ${describeStatus(object)}`);
  }
}

export async function list(path: string, flags: ListFlags): Promise<void> {
  const request = { ...flags, exclusion: flags.exclude && exclusionFromFlags(flags), warn };
  const { renderFailure, mayTemplate, ...collected } = await listCrds(await chartFromArgument(path, flags), request);
  if (renderFailure) throw new InputError(renderFailure.message);
  const objects = collected.objects.toSorted(({ manifest: a }, { manifest: b }) =>
    a.name < b.name ? -1 : Number(a.name > b.name),
  );
  const rows = objects.map((object) => [object.manifest.name, object.chart, describeStatus(object)]);
  if (flags.output === 'json') printJson(objects.map(jsonOf));
  else if (flags.output !== 'table') printIncluded(objects, flags.output);
  else if (rows.length > 0) print(table([['NAME', 'CHART', 'STATUS'], ...rows]));
  else
    warn(mayTemplate ? 'the chart has no CRDs' : 'the chart has nothing in crds/; for templated CRDs add --templates');
}
