import { InputError } from '../errors.ts';
import { isObject, type Json, type JsonObject } from '../json.ts';
import { parseVersion } from './versions.ts';

export interface Dependency {
  name: string;
  readonly version: string;
  readonly alias: string;
  readonly condition: string;
  readonly tags: readonly string[];
}

export interface Metadata {
  readonly name: string;
  readonly version: string;
  /** Undefined is not the same as empty: without the list, Helm disables no subchart at any depth below this chart. */
  dependencies: Dependency[] | undefined;
}

/** Go matches a struct's fields in any letter case. */
function lowerKeys(map: JsonObject): Partial<Record<string, Json>> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key.toLowerCase(), value]));
}

/** Reads Chart.yaml with requirements.yaml laid over it, and checks what Helm checks of the fields that we use. */
export function readMetadata(chartYaml: JsonObject, requirements: JsonObject, file: string): Metadata {
  const fail = (cause: string): never => {
    throw new InputError(`${file}: ${cause}`);
  };
  const text = (value: Json | undefined, field: string): string => {
    if (value === undefined || value === null) return '';
    if (typeof value === 'object') return fail(`${field} must be text`);
    return String(value).replace(/\s/g, ' ');
  };
  const list = (value: Json | undefined, field: string): Json[] | undefined => {
    if (value === undefined || value === null) return undefined;
    return Array.isArray(value) ? value : fail(`${field} must be a list`);
  };

  const base = lowerKeys(chartYaml);
  const fields = { ...base, ...lowerKeys(requirements) };
  const name = text(fields.name, 'name');
  const version = text(fields.version, 'version');
  if (name === '' || name.includes('/')) fail('name is missing or holds a slash');
  if (!parseVersion(version)) fail(`version ${JSON.stringify(version)} is not a semantic version`);

  const declared = list(base.dependencies, 'dependencies');
  const dependencies = list(fields.dependencies, 'dependencies')?.map((entry, i): Dependency => {
    // Go decodes requirements.yaml into the entries that Chart.yaml has filled, so their other fields stay.
    const earlier = declared?.[i];
    const own = isObject(entry) ? lowerKeys(entry) : fail('each dependency must be a map');
    const dependency = { ...(isObject(earlier) && lowerKeys(earlier)), ...own };
    return {
      name: text(dependency.name, "a dependency's name"),
      version: text(dependency.version, "a dependency's version"),
      alias: text(dependency.alias, "a dependency's alias"),
      condition: text(dependency.condition, "a dependency's condition"),
      tags: list(dependency.tags, "a dependency's tags")?.map((tag) => text(tag, 'a tag')) ?? [],
    };
  });

  const seen = new Set<string>();
  for (const { name: dependency, alias } of dependencies ?? []) {
    if (!/^[\w-]*$/.test(alias)) fail(`the alias of dependency ${dependency} may hold only letters, digits, - and _`);
    if (seen.has(alias || dependency)) fail(`more than one dependency has the name or alias ${alias || dependency}`);
    seen.add(alias || dependency);
  }
  return { name, version, dependencies };
}
