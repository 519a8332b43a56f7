import { ESLint } from 'eslint';
import { expect, test } from 'vitest';
import { ROOT } from '../testing/process.ts';
import tseslint from 'typescript-eslint';

const linter = new ESLint({ cwd: ROOT, overrideConfig: tseslint.configs.disableTypeChecked });

test.for([
  ['sidecar/gate/x.ts', "import '../../cli/run.ts';", false],
  ['plan/rules/x.ts', "import { a } from './../../../src/flux/api.ts';", false],
  ['plan/rules/x.ts', "import type { A } from '../../flux/api.ts';", true],
  ['report/x.ts', "export * from '../kube/client.ts';", false],
  ['cli/plan.ts', "await import('../sidecar/sidecar.ts');", false],
  ['cli/run/command.ts', "import '../../sidecar/sidecar.ts';", true],
  ['json.ts', "import './kube/client.ts';", false],
  ['crd/x.ts', "import '../json.ts';", true],
  ['plan/x.ts', "import '../inventory/claims.ts';", true],
  ['inventory/x.ts', "import '../plan/plan.ts';", false],
  ['report/x.ts', "import '../observe/observe.ts';", false],
  ['preview/x.ts', "import '../cli/terminal.ts';", false],
  ['kube/x.ts', "import '../crd/schema.ts';", false],
])('in %s the linter takes %s: %s', async ([file, code, allowed]) => {
  const [{ messages, fatalErrorCount }] = await linter.lintText(code, { filePath: `src/${file}` });
  expect([fatalErrorCount, messages.some(({ ruleId }) => ruleId === 'structure/imports')]).toEqual([0, !allowed]);
});
