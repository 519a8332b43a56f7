import { expect, test } from 'vitest';
import { matchesArgument } from './command.ts';
import { statusTable } from './table.ts';

const crd = (name, more = {}) => ({
  name,
  owner: { kind: 'HelmRelease', name: 'monitoring/kube-prometheus-stack' },
  chart: 'kube-prometheus-stack@88.5.3+1a2b3c4d5e6f',
  versions: { served: ['v1'], stored: ['v1'] },
  objects: 3,
  state: 'ok',
  ...more,
});
const LONG = 'virtualmcpcompositetooldefinitions.toolhive.stacklok.dev';
const CRDS = [
  crd(LONG, {
    state: 'not-rendered',
    objects: 123_456,
    versions: { served: ['v1beta1', 'v1'], stored: ['v1alpha1', 'v1'] },
  }),
  crd('probes.monitoring.coreos.com', { owner: { kind: 'Kustomization', name: 'flux-system/crds' }, chart: null }),
  crd('widgets.example.com', { owner: null, objects: null }),
];
const linesOf = (columns) => statusTable(CRDS, columns).map((line) => (line.word ? line.start + line.word : line));
const cellsOf = (columns, row) => linesOf(columns)[row].split(/ {2,}/);

test('a wide terminal gets every cell whole', () => {
  expect(cellsOf(250, 1)).toEqual([
    LONG,
    'HelmRelease/monitoring/kube-prometheus-stack',
    'kube-prometheus-stack@88.5.3+1a2b3c4d5e6f',
    'v1beta1,v1*,(v1alpha1)*',
    '123456',
    'not-rendered',
  ]);
});

test.for([80, 100, 120, 160])('the table fits %i columns, and a shortened name still finds its CRD', (columns) => {
  expect(linesOf(columns).filter(({ length }) => length > columns)).toEqual([]);
  const [name, ...others] = cellsOf(columns, 1);
  expect([matchesArgument(LONG, name), ...others.slice(-2)]).toEqual([true, '123456', 'not-rendered']);
});

test('the other columns are shortened before the names', () => {
  expect(cellsOf(120, 1)[0]).toBe(LONG);
  expect(cellsOf(120, 2).slice(1, 3)).toEqual(['ks:crds', '-']);
  expect(cellsOf(80, 3)).toEqual(['widgets.example.com', '-', '88.5.3', 'v1', '-', 'ok']);
});
