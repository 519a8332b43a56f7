import { globSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** The other folders of src/ that each may import. CONTRIBUTING.md has the reasons. */
const below = ['chart', 'crd', 'validate', 'kube', 'flux', 'repo', 'plan', 'observe', 'apply', 'migrate', 'report'];
const allowed = {
  chart: [],
  crd: [],
  kube: [],
  validate: ['crd'],
  flux: ['chart', 'kube', 'validate'],
  repo: ['chart', 'flux'],
  inventory: ['chart', 'crd', 'kube', 'flux'],
  plan: ['crd', 'inventory', 'type chart', 'type kube', 'type flux'],
  observe: ['chart', 'crd', 'validate', 'kube', 'flux', 'inventory', 'plan', 'audit'],
  apply: ['crd', 'kube', 'plan'],
  migrate: ['crd', 'kube', 'flux', 'plan', 'observe', 'apply'],
  audit: ['crd', 'kube', 'flux', 'inventory', 'type chart', 'type plan'],
  diff: ['chart', 'crd', 'validate', 'kube', 'flux', 'repo', 'inventory', 'plan', 'observe', 'report'],
  preview: [...below, 'inventory'],
  report: ['crd', 'flux', 'inventory', 'plan', 'audit'],
  sidecar: [...below, 'inventory'],
  cli: [...below, 'inventory', 'audit', 'diff', 'preview'],
  'cli/run/command.ts': [...below, 'sidecar'],
};

/** Resolves each relative import, so that no spelling of a path gets round the table. */
function checkImports({ filename, report }) {
  const inSource = (path) => relative(join(import.meta.dirname, 'src'), path).split(sep);
  const folderOf = (path) => (inSource(path).length > 1 ? inSource(path)[0] : undefined);
  const own = folderOf(filename);
  const may = allowed[inSource(filename).join('/')] ?? allowed[own] ?? [];
  const check = (node) => {
    const path = node.source?.value;
    const other = path?.startsWith('.') ? folderOf(resolve(dirname(filename), path)) : undefined;
    if (other === undefined || other === own || other === '..' || may.includes(other)) return;
    if ((node.importKind ?? node.exportKind) === 'type' && may.includes(`type ${other}`)) return;
    report({ node, message: `src/${own ?? '*.ts'} may not import src/${other}` });
  };
  return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration, TSImportType': check };
}

/** A static import or re-export of a relative path that is still there once the types are stripped. */
const VALUE_IMPORT = /^(?:import|export) (?!type )(?:[^;'=]* from )?'(\.[^']+)';/gm;

/** The files that each file of src/ imports, read once for the whole run. */
const importsByFile = new Map(
  globSync(join(import.meta.dirname, 'src/**/*.ts')).map((file) => [
    file,
    [...readFileSync(file, 'utf8').matchAll(VALUE_IMPORT)].map(([, path]) => resolve(dirname(file), path)),
  ]),
);

/** Returns the files through which `file` comes to import `target`, or undefined if it does not. */
function importChain(file, target, seen = new Set()) {
  if (seen.has(file)) return undefined;
  seen.add(file);
  for (const next of importsByFile.get(file) ?? []) {
    const rest = next === target ? [next] : importChain(next, target, seen);
    if (rest) return [file, ...rest];
  }
  return undefined;
}

function checkCircles({ filename, report }) {
  const circle = importChain(filename, filename)?.map((file) => relative(import.meta.dirname, file));
  return circle ? { Program: (node) => report({ node, message: `Import circle: ${circle.join(' > ')}` }) } : {};
}

export default defineConfig({ ignores: ['dist', '.tools'] }, js.configs.recommended, tseslint.configs.recommended, {
  files: ['src/**/*.ts'],
  ignores: ['**/*.test.ts'],
  extends: [tseslint.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  plugins: { structure: { rules: { imports: { create: checkImports }, circles: { create: checkCircles } } } },
  rules: {
    'structure/imports': 'error',
    'structure/circles': 'error',
    '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    '@typescript-eslint/no-confusing-void-expression': [
      'error',
      { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
    ],
    '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    complexity: ['error', 25],
    'max-depth': ['error', 4],
    'max-params': ['error', 5],
  },
});
