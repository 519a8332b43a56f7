import { expect, test } from 'vitest';
import { isReadyBy } from './ready-expression.ts';

const self = { metadata: { name: 'app', labels: { 'app/version': 'V1.2.3' } }, spec: { values: { replicas: 2 } } };
const dep = {
  metadata: { name: 'db', generation: 3, labels: { 'app/version': 'v1.2.9', tiers: 'a,b' } },
  status: {
    observedGeneration: 3,
    conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: '2025-01-01T00:00:00Z' }],
  },
};

// An expression that cannot be evaluated is ready, so each is also tried negated.
test.for([
  "dep.status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
  'dep.metadata.generation == dep.status.observedGeneration && self.spec.values.replicas > 1.5',
  "dep.metadata.labels['app/version'].split('.')[1] == self.metadata.labels['app/version'].split('.')[1]",
  "self.metadata.labels['app/version'].lowerAscii().replace('v', '').substring(0, 3) == '1.2'",
  "dep.metadata.name.charAt(0).upperAscii() == 'D' && dep.metadata.name.reverse() == 'bd' && ' a '.trim() == 'a'",
  "dep.metadata.name.indexOf('b') == 1 && dep.metadata.name.lastIndexOf('x') == -1",
  "'%s-%d'.format([dep.metadata.name, dep.metadata.generation]) == ['db', '3'].join('-')",
  `strings.quote(dep.metadata.name) == '"db"'`,
  "dep.metadata.labels['app/version'].matches('(?i)^V\\\\d')",
  "sets.contains(dep.metadata.labels.tiers.split(','), ['b']) && !sets.intersects(['a'], ['b'])",
  "sets.equivalent(dep.metadata.labels.tiers.split(','), ['b', 'a'])",
  "base64.encode(bytes(dep.metadata.name)) == 'ZGI=' && string(base64.decode('ZGI=')) == 'db'",
  "dep.?spec.?suspend.orValue(false) == false && dep.metadata.labels[?'tiers'].hasValue()",
  'has(dep.status.conditions[0].type) && !has(dep.spec)',
  "timestamp(dep.status.conditions[0].lastTransitionTime) + duration('1h') > timestamp('2025-01-01T00:30:00Z')",
])('%s', (expression) => {
  expect([isReadyBy(expression, self, dep), isReadyBy(`!(${expression})`, self, dep)]).toEqual([true, false]);
});

test.for([
  ['a missing field', 'dep.spec.suspend == false', false],
  ['a result that is no boolean', 'dep.metadata.name', false],
  ['a function that we lack', 'json.encode(dep.metadata) == "x"', true],
  ['syntax that we lack', '[?dep.?spec].size() == 1', true],
  ['a format that we lack', "'%s'.format([[1]]) == 'x'", true],
  ['too much work', 'lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, true))) && false', true],
])('%s: %s is ready: %s', ([, expression, ready]) => {
  expect(isReadyBy(expression, self, dep)).toBe(ready);
});
