import { rmSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { chart, writeFolder } from '../../testing/charts.ts';
import { run, scratch } from '../../testing/process.ts';
import { setValues } from './strvals.ts';

const base = { text: 'x', map: { a: 1 }, list: [1, { a: 1 }, [2]] };
const folder = writeFolder(scratch(), {
  ...chart('c', '1.0.0', { templates: ['json: {{ toJson .Values }}'] }).files,
  'base.json': JSON.stringify(base),
});
afterAll(() => rmSync(folder, { recursive: true }));

test.for([
  'a=1,b=true,c=FALSE,d=007,e=-3,f=1.5,g=0,h=,i=yes,j=99999999999999999999',
  'map.b.c=1,map.a=2,',
  'a={x,2,true},b={},c=x}',
  String.raw`a\.b=c\,d,e=f=g,h=\{x`,
  'list[1].b=2,list[2][1]=3,list[5]=4,new[1][0].k=v',
  'list[0].k=v',
  'map.n=null',
  'text.a=1',
  'map[0]=1',
  'list[-1]=1',
  'list[70000]=1',
  'list[0]x=1',
  'a=1,b',
  'a={1,2',
  `${'k.'.repeat(31)}k=1`,
])('--set %s means what it means to the real helm', async (expression) => {
  const helm = await run('helm', ['template', folder, '-f', `${folder}/base.json`, `--set=${expression}`]);
  const values = structuredClone(base);
  const apply = () => (setValues(values, expression, 'typed'), values);
  if (helm.code === 0) expect(apply()).toEqual(JSON.parse(/^json: (.*)/m.exec(helm.stdout)[1]));
  else expect(apply).toThrow();
});
