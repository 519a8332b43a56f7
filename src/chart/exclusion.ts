import picomatch from 'picomatch';

/** CRD names or globs, as `crds.exclude` and `--exclude` take them. */
export interface Exclusion {
  /** The entries that cannot match any CRD's name. */
  readonly invalid: readonly string[];
  /** Returns the first entry that matches. */
  match(name: string): string | undefined;
}

/** With so few wildcards, no name makes the matcher backtrack for long. */
const MAX_WILDCARDS = 4;

export function parseExclusion(text: string): Exclusion {
  // Quotes, brackets and dashes are what remains of a YAML or JSON list that was written inside the string.
  const entries = text
    .toLowerCase()
    .replace(/^\s*\[(.*)\]\s*$/s, '$1')
    .split(/[\s,"']+/)
    .filter((entry) => entry !== '' && entry !== '-');
  const isValid = (entry: string): boolean =>
    /^[a-z\d.*?[\]-]{1,253}$/.test(entry) && /[.*]/.test(entry) && entry.split(/\*+/).length <= MAX_WILDCARDS + 1;
  const matchers = entries.filter(isValid).map((entry) => ({ entry, test: picomatch(entry.replace(/\*+/g, '*')) }));
  return {
    invalid: entries.filter((entry) => !isValid(entry)),
    match: (name) => matchers.find(({ test }) => test(name))?.entry,
  };
}
