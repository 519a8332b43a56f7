import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { ROOT } from '../testing/process.ts';
import { CRD_STATES } from './audit/states.ts';
import { EXIT } from './cli/exit-codes.ts';
import { buildProgram } from './cli/program.ts';
import { ANNOTATIONS } from './flux/annotations.ts';
import { REASONS } from './flux/events.ts';
import { Metrics } from './sidecar/metrics.ts';
import { FINDING_KINDS } from './report/audit.ts';
import { RELEASE_STATES } from './report/outcome.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

/** The text under each heading. */
const sections = (path) =>
  Object.fromEntries(
    [...read(path).matchAll(/^#+ (.*)\n([^]*?)(?=^#+ |$(?![^]))/gm)].map(([, heading, text]) => [heading, text.trim()]),
  );

/** The cells of the first table, without its head and without backticks. */
const rows = (text) =>
  /(^\|.*\n?)+/m
    .exec(text)[0]
    .trim()
    .split('\n')
    .slice(2)
    .map((line) =>
      line
        .replaceAll('`', '')
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );

const reference = sections('docs/reference.md');
const pages = Object.assign({}, ...globSync('docs/*.md', { cwd: ROOT }).map(sections));
const metrics = new Metrics(() => undefined, true).registry.getMetricsAsArray();

test.for(buildProgram().commands.map((command) => [command.name(), command.options]))(
  'the flags of %s and their defaults are as documented',
  ([name, options]) => {
    const shared = rows(reference['Shared flags']).filter((cells) => cells[3].split(', ').includes(name));
    const documented = [...rows(pages[`flux-crds ${name}`]), ...shared].map(([flag, fallback, meaning]) => [
      flag,
      fallback,
      /^Also (-\w)\./.exec(meaning)?.[1],
    ]);
    const actual = options.map(({ long, defaultValue = '', short }) => [long, String(defaultValue), short]);
    expect(documented.sort()).toEqual(actual.sort());
  },
);

test('each event reason has an entry, with its type', () => {
  const entries = Object.entries(sections('docs/events.md')).slice(1);
  expect(Object.fromEntries(entries.map(([reason, text]) => [reason, text.split('.')[0]]))).toEqual(REASONS);
});

test('the annotations, states and exit codes are as documented', () => {
  expect(rows(reference.Annotations).map(([name]) => name)).toEqual(ANNOTATIONS);
  expect(rows(reference['Release states']).map(([name]) => name)).toEqual(RELEASE_STATES);
  expect(Object.fromEntries(rows(read('docs/plan.md')).map(([code, result]) => [result, Number(code)]))).toEqual(EXIT);
});

test('the findings and the states of a CRD are as documented, the worst first', () => {
  expect(rows(sections('docs/audit.md').Findings).map(([kind]) => kind)).toEqual(Object.keys(FINDING_KINDS));
  expect(rows(sections('docs/status.md').States).flatMap(([states]) => states.split(', '))).toEqual(CRD_STATES);
});

test('the metrics and their labels are as documented, and the alerts use no others', () => {
  const actual = metrics.map(({ name, labelNames }) => [name, labelNames.join(', ')]);
  const documented = rows(reference.Metrics).map(([name, labels]) => [name, labels]);
  expect(documented.sort()).toEqual(actual.sort());
  const used = read('config/monitoring/alerts.yaml').match(/flux_crds_\w+/g);
  expect(metrics.map(({ name }) => name)).toEqual(expect.arrayContaining(used));
});

test('the alerts are as documented', () => {
  const { rules } = load(read('config/monitoring/alerts.yaml')).spec.groups[0];
  expect(rows(sections('docs/monitoring.md').Alerts).map((cells) => cells.slice(0, 3))).toEqual(
    rules.map((rule) => [rule.alert, rule.labels.severity, rule.for]),
  );
});

test('each kustomize component is documented', () => {
  const documented = rows(sections('docs/install.md').Components).map(([name]) => `${name}/kustomization.yaml`);
  expect(documented.sort()).toEqual(globSync('kustomize/*/kustomization.yaml', { cwd: ROOT }).sort());
});

test('the pages that source and manifests name exist', () => {
  const files = globSync(['{src,config,kustomize,.github}/**/*.{ts,yaml}', '*.{mjs,yml}'], { cwd: ROOT });
  const named = files.flatMap((file) => read(file).match(/\bdocs\/[\w-]+\.md/g) ?? []);
  expect(named).toContain('docs/architecture.md');
  expect(named.filter((page) => !existsSync(join(ROOT, page)))).toEqual([]);
});

test.for(globSync(['*.md', 'docs/*.md'], { cwd: ROOT }))('the links in %s lead somewhere', (page) => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = [...read(page).matchAll(/\]\((?!https:)([^#)]*)#?([^)]*)\)/g)].filter(([, file, anchor]) => {
    const target = file ? join(dirname(page), file) : page;
    if (!existsSync(join(ROOT, target))) return true;
    return anchor && !Object.keys(sections(target)).map(anchorOf).includes(anchor);
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
