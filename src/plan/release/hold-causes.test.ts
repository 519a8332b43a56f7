import { expect, test } from 'vitest';
import { holdCausesOf } from './hold-causes.ts';

const refused = (name, refusals, holds = true) => ({ name, verdict: { action: 'refuse', holds, refusals } });
const stored = (version) => ({ kind: 'stored-version', version });
const LOSS = { kind: 'loss', loss: {} };
const migrating = (crd, first, obstacles) => ({ migration: { crd }, first, obstacles });

test.for([
  ['two losses in one CRD', { crds: [refused('a', [LOSS, LOSS])] }, [], ['loss: a']],
  ['a refusal that holds nothing', { crds: [refused('a', [LOSS], false), refused('b', [LOSS])] }, [], ['loss: b']],
  [
    'stored versions',
    { crds: [refused('b', [stored('v1'), stored('v2')]), refused('a', [stored('v1')])] },
    [],
    ['stored-version v1: a b', 'stored-version v2: b'],
  ],
  ['a failed check', { crds: [{ name: 'a', verdict: { action: 'unchecked', holds: true } }] }, [], ['unchecked: a']],
  [
    "helm-controller's own CRD handling",
    { needingNativeSkip: [{ name: 'a', holds: true }, { name: 'b' }] },
    [],
    ['overwritten-by-flux: a'],
  ],
  ['a reinstall', { uninstallCause: 'reinstall', uninstall: { unprotected: ['a'] } }, [], ['uninstall: a']],
  ['a remediation', { uninstallCause: 'remediation', remediation: { unprotected: ['a'] } }, [], ['uninstall: a']],
  ['an uninstall that is only warned of', { uninstall: { unprotected: ['a'] } }, [], []],
  [
    'migrations',
    { kind: 'steps' },
    [migrating('a', true, [LOSS]), migrating('b', true, []), migrating('c', false, [LOSS])],
    ['migration: a'],
  ],
])('the causes of a hold with %s', ([, plan, migrations, expected]) => {
  const causes = holdCausesOf({ kind: 'hold', crds: [], needingNativeSkip: [], ...plan }, migrations);
  const inShort = ({ kind, version, crds }) => `${version ? `${kind} ${version}` : kind}: ${crds.join(' ')}`;
  expect(causes.map(inShort)).toEqual(expected);
});
