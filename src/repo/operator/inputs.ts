// Combines a ResourceSet's own inputs with those of its ResourceSetInputProviders, as the Flux Operator does in its
// package internal/inputs.
import { deflateSync } from 'node:zlib';
import { InputError } from '../../errors.ts';
import { labelOf } from '../../flux/references.ts';
import { asArray, asObject, asString, own, type Json, type JsonObject } from '../../json.ts';
import { metadataOf, type ObjectIndex, type RepoObject } from '../objects.ts';
import { placeholderFor, UnknowableError } from '../unknown.ts';

const PROVIDER = 'ResourceSetInputProvider';
const MAX_INPUT_SETS = 10_000;

function matchesSelector(provider: RepoObject, selector: Json | undefined): boolean {
  const labels = asObject(metadataOf(provider).labels);
  const { matchLabels, matchExpressions } = asObject(selector);
  const fitsExpression = ({ key, operator, values }: JsonObject): boolean => {
    const value = own(labels, asString(key));
    if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
    return asArray(values).some((listed) => listed === value) === (operator === 'In');
  };
  return (
    Object.entries(asObject(matchLabels)).every(([key, value]) => own(labels, key) === value) &&
    asArray(matchExpressions).map(asObject).every(fitsExpression)
  );
}

/** `reference` is an item of `spec.inputsFrom`. */
const selects = ({ name, selector }: JsonObject, provider: RepoObject): boolean =>
  name ? name === provider.name : matchesSelector(provider, selector);

/** The providers in the checkout that `spec.inputsFrom` selects, sorted by name. */
export function providersOf({ namespace, spec }: RepoObject, objectIndex: ObjectIndex): RepoObject[] {
  const references = asArray(spec.inputsFrom).map(asObject);
  const isSelected = (provider: RepoObject): boolean => references.some((reference) => selects(reference, provider));
  return objectIndex
    .ofKind(PROVIDER)
    .filter((provider) => provider.namespace === namespace && isSelected(provider))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The operator derives a provider's `id` from its uid, which only the cluster knows. */
function exportedInputs(provider: RepoObject): JsonObject[] {
  const { type, defaultValues } = provider.spec;
  if (type !== 'Static')
    throw new UnknowableError(`its inputs come from ${labelOf(provider)}, which has the type ${asString(type)}`);
  return [{ ...asObject(defaultValues), id: placeholderFor(`id_of_${keyOf(provider)}`) }];
}

function withProvider({ body, kind, name, namespace }: RepoObject, inputs: readonly JsonObject[]): JsonObject[] {
  const provider = { apiVersion: asString(body.apiVersion), kind, name, namespace };
  return inputs.map((input) => ({ ...input, provider }));
}

/** Under `Permute`, a template finds a provider's inputs under this key. */
const keyOf = ({ name }: RepoObject): string => (name.toLowerCase().match(/[a-z\d]+/g) ?? []).join('_');

/** A zlib stream ends with the Adler-32 checksum of its content. */
const adler32 = (text: string): number => deflateSync(text).subarray(-4).readUInt32BE();

type InputsOfProvider = readonly [provider: RepoObject, inputs: readonly JsonObject[]];

function permute(all: readonly InputsOfProvider[]): JsonObject[] {
  let permutations = all.length > 0 ? [{ inputs: {} as JsonObject, choices: [] as string[] }] : [];
  for (const [provider, sets] of all) {
    const key = keyOf(provider);
    permutations = permutations.flatMap(({ inputs, choices }) =>
      sets.map((set, i) => ({ inputs: { ...inputs, [key]: set }, choices: [...choices, `${key}=${i}`] })),
    );
  }
  return permutations.map(({ inputs, choices }) => ({ ...inputs, id: String(adler32(choices.join('/'))) }));
}

/** Returns the sets of inputs, for each of which every template is evaluated once. */
export function inputSetsOf(resourceSet: RepoObject, objectIndex: ObjectIndex): JsonObject[] {
  const { spec, namespace } = resourceSet;
  const providers = providersOf(resourceSet, objectIndex);
  const references = asArray(spec.inputsFrom).map(asObject);
  const unmatched = references.find((reference) => !providers.some((provider) => selects(reference, provider)));
  if (unmatched?.name)
    throw new UnknowableError(
      `${labelOf({ kind: PROVIDER, namespace, name: asString(unmatched.name) })} is not in the checkout`,
    );
  if (unmatched) throw new UnknowableError(`the checkout has no ${PROVIDER} that its selector matches`);
  const ownInputs = asArray(spec.inputs).map(asObject);
  // Only the ResourceSet's own list can be longer than one, so this bounds the permutations too.
  if (ownInputs.length > MAX_INPUT_SETS) throw new InputError(`it has more than ${MAX_INPUT_SETS} sets of inputs`);
  const all: InputsOfProvider[] = [
    [resourceSet, withProvider(resourceSet, ownInputs)],
    ...providers.map((provider) => [provider, withProvider(provider, exportedInputs(provider))] as const),
  ];
  const { name: strategy, includeEmptyProviders } = asObject(spec.inputStrategy);
  const sets =
    strategy === 'Permute'
      ? permute(all.filter(([, inputs]) => includeEmptyProviders === true || inputs.length > 0))
      : all.flatMap(([, inputs]) => inputs);
  // A ResourceSet that asks for no inputs is evaluated once.
  return sets.length === 0 && references.length === 0 ? [{}] : sets;
}
