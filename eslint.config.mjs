import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** The folders of src/ that each folder must not import. docs/architecture.md has the reasons. */
const forbidden = {
  chart: ['crd', 'kube', 'flux', 'sidecar', 'cli'],
  crd: ['chart', 'kube', 'flux', 'sidecar', 'cli'],
  kube: ['chart', 'crd', 'flux', 'sidecar', 'cli'],
  flux: ['crd', 'sidecar', 'cli'],
  sidecar: ['cli'],
};

export default defineConfig(
  { ignores: ['dist', '.tools'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    files: ['src/**/*.ts'],
    ignores: ['**/*.test.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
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
  },
  Object.entries(forbidden).map(([folder, others]) => ({
    files: [`src/${folder}/**/*.ts`],
    ignores: ['**/*.test.ts'],
    rules: { 'no-restricted-imports': ['error', { patterns: others.map((other) => `../${other}/*`) }] },
  })),
);
