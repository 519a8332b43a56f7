// Expands a ResourceSet into the objects that the Flux Operator would apply (its internal/builder/resourceset.go).
import { dump } from 'js-yaml';
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { labelOf } from '../../flux/references.ts';
import { asArray, asObject, asString, isObject, type Json, type JsonObject } from '../../json.ts';
import { withCommonMetadata } from '../kustomize/after-build.ts';
import { OPERATOR_GROUP, repoObject, type ObjectIndex, type RepoObject } from '../objects.ts';
import { UnknowableError, unknownPaths, unknownVariablesIn } from '../unknown.ts';
import { branchesOn } from './go-template.ts';
import { inputSetsOf } from './inputs.ts';
import type { TemplateEvaluator } from './templates.ts';

/** The operator turns an item of `resources` into YAML first. `nindent` relies on the layout, which is Go's. */
const asTemplate = (resource: Json): string =>
  dump(JSON.parse(JSON.stringify(resource)), { lineWidth: -1, noArrayIndent: true, noRefs: true });

const templatesOf = (step: JsonObject): string[] => [
  ...asArray(step.resources).map(asTemplate),
  asString(step.resourcesTemplate),
];

function objectsIn(text: string, file: string): JsonObject[] {
  return splitDocuments(Buffer.from(text), `${file}, once expanded`)
    .map((document) => parseYamlMap(document))
    .flatMap((body) => (asString(body.kind).endsWith('List') && body.items ? asArray(body.items) : [body]))
    .filter(isObject)
    .filter(({ kind, metadata }) => kind && asObject(metadata).name);
}

const annotationsOf = (body: JsonObject): JsonObject => asObject(asObject(body.metadata).annotations);

/** A ConfigMap or Secret may take its data from another. If the checkout lacks that one, it lacks the copy too. */
function withCopiedData(body: JsonObject, objectIndex: ObjectIndex): JsonObject[] {
  const original = asString(annotationsOf(body)[`${OPERATOR_GROUP}/copyFrom`]);
  if (original === '' || body.apiVersion !== 'v1') return [body];
  const [namespace = '', name = ''] = original.split('/');
  const found = objectIndex.find({ kind: asString(body.kind), namespace, name });
  return found ? [{ ...body, data: found.body.data ?? {}, stringData: found.body.stringData ?? {} }] : [];
}

/** Providers, and the originals of copied data, are looked up in `objectIndex`. */
export async function expandResourceSet(
  resourceSet: RepoObject,
  objectIndex: ObjectIndex,
  evaluator: TemplateEvaluator,
): Promise<RepoObject[]> {
  const { spec, file, appliedThrough } = resourceSet;
  const inputs = inputSetsOf(resourceSet, objectIndex);
  const templates = [spec, ...asArray(spec.steps).map(asObject)].flatMap(templatesOf);
  const unknownKeys = unknownPaths(inputs).map((path) => path.replaceAll('[]', '').split('.').at(-1) ?? '');
  if (templates.some((template) => branchesOn(template, unknownKeys)))
    throw new UnknowableError(`what it applies depends on ${unknownVariablesIn(inputs).join(', ')}`);

  const texts = (await evaluator.evaluate(templates, inputs)).flat();
  const objects = [...new Set(texts)]
    .flatMap((text) => objectsIn(text, file))
    .filter((body) => annotationsOf(body)[`${OPERATOR_GROUP}/reconcile`] !== 'disabled')
    .flatMap((body) => withCopiedData(withCommonMetadata(body, spec.commonMetadata), objectIndex))
    .map((body) => repoObject(body, file, [...appliedThrough, labelOf(resourceSet)]));
  // Of several objects with one name, the operator keeps the first.
  const byName = Map.groupBy(objects, (object) => `${object.group} ${labelOf(object)}`);
  return [...byName.values()].flatMap((copies) => copies.slice(0, 1));
}
