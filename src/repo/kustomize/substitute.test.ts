import { expect, test } from 'vitest';
import { run } from '../../../testing/process.ts';
import { afterBuild } from './after-build.ts';
import { substitute } from './substitute.ts';
import { restoreVariables } from '../unknown.ts';

const env = { V: 'v1.20.3-rc.1', WORD: 'helloWorld', PATHS: 'a/b/c', EMPTY: '' };
const variables = (name) => (name === 'HIDDEN' ? undefined : (env[name] ?? null));

test('substitutes as flux envsubst does', async () => {
  const text = `\${V} $V $$ $\${V} $$\${V} a\\b \\\\ \${NONE}. \${NONE:=a b} \${EMPTY:-x} \${NONE=y} \${V:=z} \${NONE:+p} \${V:?q}
    \${NONE:=\${WORD}-\${NONE:=deep}} \${NONE:=} \${#WORD} \${WORD^} \${WORD^^} \${WORD,,} \${WORD,} \${WORD:5} \${WORD:2:3} \${WORD:50}
    \${V#v} \${V#*.} \${V##*.} \${V%.*} \${V%%.*} \${V%%-*} \${V#x} \${V/./_} \${V//./_} \${V//./} \${V/#v/w} \${V/%1/2}
    \${PATHS//\\//-} \${PATHS#*/} \${PATHS##*/} \${PATHS%/*} \${PATHS#*} \${PATHS##*} \${NONE:={"a":1}} é`;
  const { stdout, stderr } = await run('flux', ['envsubst'], { input: text, env });
  expect([substitute(text, variables), '']).toEqual([stdout.trimEnd(), stderr]);
});

test.for(['${', '${}', '${a b}', '${a.b}', '${V', '${V:=x', '${V-x}', '${V/x}', '${A:='.repeat(100_000)])(
  'refuses what Flux refuses (%#)',
  (text) => expect(() => substitute(text, variables)).toThrow('no valid substitution'),
);

test.for(['${HIDDEN}', '${HIDDEN:=1.0}', '${HIDDEN^^}', '${NONE:=${HIDDEN}}'])('%s stays unknown', (text) => {
  expect(restoreVariables(substitute(text, variables))).toBe('${HIDDEN}');
});

const built = (text, isStrict) =>
  afterBuild({ text: `key: x${text}`, body: {}, file: 'a.yaml' }, variables, {}, isStrict);
const faultsOf = (text) => built(text, true).faults;

test('without strict substitution, a variable that is not set is empty', () => {
  expect(built('${NONE}y', false)).toMatchObject({ body: { key: 'xy' }, faults: [] });
});

test.for(['${NONE}', '${#NONE}', '${NONE^^}', '${NONE:1}', '${NONE/a/b}', '${NONE%x}', '${V:=${NONE}}'])(
  '%s is refused, because the variable is not set',
  (text) => expect(faultsOf(text)).toEqual([expect.stringContaining('a.yaml: the variable ${NONE} is not set')]),
);

test('a variable that is empty, escaped or has a default need not be set', () => {
  const text = '${EMPTY}$${NONE} $NONE ${NONE:=}${NONE:-a}${NONE=b}';
  expect([substitute(text, variables), faultsOf(text)]).toEqual(['${NONE} $NONE ab', []]);
});
