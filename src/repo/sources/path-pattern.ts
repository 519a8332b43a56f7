// Expands an ArtifactGenerator's `spec.pathPattern` into one set of artifacts for each folder that matches.
// This mirrors fluxcd/source-watcher: internal/controller/artifactgenerator_pathpattern.go.
import { RE2JS } from 're2js';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, digestOf, type JsonObject } from '../../json.ts';
import { fixedFolderOf, splitAlias } from './artifact-generator.ts';
import { dependingOn, type Gap, type Tree } from './tree.ts';
import { once } from '../../concurrency.ts';

const CAPTURE = /\{([A-Za-z_]\w*)\}/g;
const LABEL_VALUE = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const MAX_PATTERN_LENGTH = 1024;

/** Compiles a text with captures. RE2 takes linear time, however many captures follow each other. */
function expressionOf(pattern: string): RE2JS {
  const literals = pattern.split(CAPTURE).filter((_, i) => i % 2 === 0);
  if (pattern.length > MAX_PATTERN_LENGTH || /[{}]/.test(literals.join('')))
    throw new InputError(`${pattern.slice(0, 100)} is not a valid pattern`);
  return RE2JS.compile(literals.map((literal) => RE2JS.quote(literal)).join('([^/]+)'));
}

function fillIn(template: string, captures: ReadonlyMap<string, string>): string {
  return template.replace(/\{([^{}]*)\}|[{}]/g, (whole, name?: string) => {
    const value = captures.get(name ?? '');
    if (value === undefined) throw new InputError(`pathPattern does not capture ${whole}`);
    return value;
  });
}

/** Returns the captured values of each folder that matches. `pattern` is the part after the source's alias. */
function matchFolders(pattern: string, source: Tree): Map<string, string>[] {
  const names = [...pattern.matchAll(CAPTURE)].map(([, name = '']) => name);
  if (new Set(names).size < names.length) throw new InputError('pathPattern captures a name twice');
  const expression = expressionOf(pattern);
  const folders = pattern
    .split('/')
    .reduce(
      (parents) => parents.flatMap((parent) => source.list(parent)).filter((path) => source.isFolder(path)),
      [''],
    );
  return folders.flatMap((folder) => {
    const matcher = expression.matcher(folder);
    return matcher.matches() ? new Map(names.map((name, i) => [name, matcher.group(i + 1) ?? ''])) : [];
  });
}

/** Returns the items of `spec.artifacts` for each matching folder. A name gets the captured values in lower case. */
function expandPathPattern(pattern: string, artifacts: readonly JsonObject[], source: Tree): JsonObject[] {
  const expanded = matchFolders(pattern, source).flatMap((captures) => {
    const invalid = [...captures.values()].find((value) => !LABEL_VALUE.test(value));
    if (invalid !== undefined) throw new InputError(`pathPattern captures ${invalid}, which cannot be a label's value`);
    const lowerCased = new Map([...captures].map(([name, value]) => [name, value.toLowerCase()]));
    return artifacts.map((artifact) => ({
      name: fillIn(asString(artifact.name), lowerCased),
      copy: asArray(artifact.copy)
        .map(asObject)
        .map((copy) => ({
          ...copy,
          from: fillIn(asString(copy.from), captures),
          to: fillIn(asString(copy.to), captures),
        })),
    }));
  });
  for (const [name, namesakes] of Map.groupBy(expanded, (artifact) => artifact.name))
    if (namesakes.length > 1) throw new InputError(`pathPattern gives several folders the artifact ${name}`);
  return expanded;
}

/** The artifacts that a generator makes of a source's folders, by a digest of the generator's spec. */
const expansions = new WeakMap<Tree, Map<string, JsonObject[]>>();

/**
 * Finds the artifact of that name among those that a generator with this `spec` makes. If there is none, `gaps` holds
 * the gaps in which its pathPattern might match further folders.
 */
export function findArtifact(
  spec: JsonObject,
  name: string,
  sourceOf: (alias: string) => Tree,
): { artifact?: JsonObject; gaps: Gap[] } {
  const templates = asArray(spec.artifacts).map(asObject);
  if (!spec.pathPattern) return { artifact: templates.find((artifact) => artifact.name === name), gaps: [] };
  // The pattern's source may itself be a generated artifact, so it is read only for a name that can come from here.
  if (!templates.some((template) => expressionOf(asString(template.name)).matches(name))) return { gaps: [] };
  const { alias, path } = splitAlias(asString(spec.pathPattern));
  const source = sourceOf(alias);
  const bySpec = expansions.get(source) ?? new Map<string, JsonObject[]>();
  expansions.set(source, bySpec);
  const artifacts = once(bySpec, digestOf(spec), () => expandPathPattern(path, templates, source));
  const gaps = source.gapsTouching(fixedFolderOf(path, /\{/));
  return {
    artifact: artifacts.find((artifact) => artifact.name === name),
    gaps: gaps.map((gap) => ({ ...dependingOn(gap, [spec.pathPattern, templates]), folder: '' })),
  };
}
