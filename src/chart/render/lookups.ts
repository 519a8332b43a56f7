import type { Chart } from '../load.ts';
import { chartsOf } from './rendered.ts';

// Finds the templates that ask the cluster for a CRD with Helm's `lookup`, which `helm template` cannot answer.

const ARGUMENT = String.raw`("[^"]*"|\([^()]*\)|[^\s(){}|]+)`;
const LOOKUP = new RegExp(String.raw`\blookup\s+${ARGUMENT}\s+${ARGUMENT}\s+${ARGUMENT}\s+${ARGUMENT}`, 'g');
const DEFINE = /\{\{-?\s*define\s+"([^"]+)"/;
const INCLUDE = /\b(?:include|template)\s+"([^"]+)"/g;

/** Tells whether the text looks this CRD up. A name that is computed or empty may be that of any CRD. */
function looksUpCrd(text: string, crd: string): boolean {
  return [...text.matchAll(LOOKUP)].some(([, apiVersion = '', kind = '', , name = '']) => {
    const isForCrds = apiVersion.includes('apiextensions.k8s.io') || kind.includes('CustomResourceDefinition');
    const isLiteral = /^".+"$/.test(name);
    return isForCrds && (!isLiteral || name === `"${crd}"`);
  });
}

/**
 * Tells whether the template in a file, or a named template that it uses, looks a CRD up in the cluster. The file is
 * named from its own chart's root, because Helm's output has a subchart's alias in place of its folder.
 */
export function lookupFinder(root: Chart): (file: string, crd: string) => boolean {
  const templates = [...chartsOf(root)].flatMap((chart) => chart.templates);
  if (!templates.some(({ data }) => data.includes('lookup'))) return () => false;
  const namedTemplates = new Map<string, string>();
  for (const { data } of templates.filter((file) => file.data.includes('define'))) {
    const parts = data.toString().split(DEFINE);
    for (let i = 1; i < parts.length; i += 2) namedTemplates.set(parts[i] ?? '', parts[i + 1] ?? '');
  }

  return (file, crd) => {
    const texts = new Set(templates.filter(({ name }) => name === file).map(({ data }) => data.toString()));
    for (const text of texts) {
      if (looksUpCrd(text, crd)) return true;
      for (const [, name = ''] of text.matchAll(INCLUDE)) texts.add(namedTemplates.get(name) ?? '');
    }
    return false;
  };
}
