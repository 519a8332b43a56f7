import { expect, test } from 'vitest';
import { ITEMS, VALUES } from './schema.ts';
import { writersOf } from './value-writers.ts';

const labels = { 'kustomize.toolkit.fluxcd.io/name': 'apps', 'kustomize.toolkit.fluxcd.io/namespace': 'flux-system' };
const entry = (manager, spec) => ({ manager, fieldsV1: { 'f:spec': spec } });
const git = (spec) => entry('kustomize-controller', spec);
const operator = (spec) => entry('operator', spec);
const [APPS, OPERATOR] = ['Kustomization flux-system/apps', 'field manager "operator"'];
const COLOUR = { 'f:colour': {} };
const port = (name, fields) => ({ 'f:ports': { [`k:{"name":"${name}"}`]: { '.': {}, ...fields } } });

test.for([
  ['a Kustomization', [git(COLOUR)], ['colour'], true, [APPS]],
  ['an operator, on an object from Git', [git({ 'f:size': {} }), operator(COLOUR)], ['colour'], false, [OPERATOR]],
  ['both, with one value', [git(COLOUR), operator(COLOUR)], ['colour'], true, [APPS]],
  ['an operator, below an empty spec from Git', [git({}), operator(COLOUR)], ['colour'], false, [OPERATOR]],
  ['each a part', [git({ 'f:a': COLOUR }), operator({ 'f:a': { 'f:b': {} } })], ['a'], false, [OPERATOR]],
  ['Git, in an atomic list', [git({ 'f:ports': {} })], ['ports', ITEMS, 'colour'], true, [APPS]],
  [
    'each in an item of its own',
    [git(port('a', COLOUR)), operator(port('b', COLOUR))],
    ['ports', ITEMS, 'colour'],
    false,
    [OPERATOR],
  ],
  ['Git, in a map', [git({ 'f:map': { 'f:key': COLOUR } })], ['map', VALUES, 'colour'], true, [APPS]],
  ['Git, under the name of another version', [git({ 'f:color': {} })], ['colour'], true, [APPS]],
  ['nobody', [], ['colour'], false, []],
])('a value that is set by %s', ([, managedFields, path, appliedByFlux, writers]) =>
  expect(writersOf({ labels, managedFields }, ['spec', ...path])).toEqual({ appliedByFlux, writers }),
);
