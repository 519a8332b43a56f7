import { expect, test } from 'vitest';
import { yaml } from '../../../testing/charts.ts';
import { mayWriteCrds } from './hooks.ts';

const annotations = { 'helm.sh/hook': 'pre-upgrade' };
const job = ({ name = 'migrate', labels = {}, container = {}, pod = {} } = {}) => ({
  kind: 'Job',
  metadata: { name, labels, annotations },
  spec: { template: { metadata: { labels }, spec: { ...pod, containers: [{ name: 'main', ...container }] } } },
});
const APPLIES = { container: { args: ['apply', '-f', '/crds'] } };
const role = (resources) => ({
  kind: 'ClusterRole',
  metadata: { name: 'app-crds', annotations },
  rules: [{ resources }],
});

test.for([
  ["Helm's comment", `# Source: app-crds/templates/job.yaml\n${yaml(job())}`, false],
  ['another comment', `${yaml(job())}other: 1 # This runs after the CRDs.\n`, false],
  ['a comment in a script', job({ container: { args: ['set -e\n# The CRDs are there by now.\nmigrate'] } }), false],
  ["the chart's name in a name", job({ name: 'app-crds-migrate', pod: { serviceAccountName: 'app-crds' } }), false],
  ["the chart's name in a label", job({ labels: { 'helm.sh/chart': 'app-crds-1.0.0' } }), false],
  ["the release's name", job({ labels: { instance: 'crds' } }), false, 'crds'],
  ['a name that says more', job({ name: 'app-crds-upgrade-crds' }), true],
  ["an argument, even one that equals the release's name", job(APPLIES), true, 'crds'],
  ['a role that grants CRDs', role(['customresourcedefinitions']), true],
  ['a role that does not', role(['secrets']), false],
  [
    'an event in capitals',
    { ...job(APPLIES), metadata: { annotations: { 'helm.sh/hook': 'test, Pre-Upgrade ' } } },
    true,
  ],
  ['a test', { ...job(APPLIES), metadata: { annotations: { 'helm.sh/hook': 'test' } } }, false],
  [
    'a Job that only a comment calls a hook',
    `# helm.sh/hook: pre-install\n${yaml({ ...job(APPLIES), metadata: {} })}`,
    false,
  ],
])('%s', ([, document, expected, release = 'app']) => {
  const data = Buffer.from(yaml(document));
  expect(mayWriteCrds({ file: 'job.yaml', line: 0, data }, [release, 'shop', 'app-crds'])).toBe(expected);
});
