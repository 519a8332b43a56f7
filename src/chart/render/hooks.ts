// Decides whether a rendered Helm hook may apply CRDs. A hook's program cannot be read, so a mention of CRDs counts.
import { InputError } from '../../errors.ts';
import { asObject, asString, isObject, type Json, type JsonObject } from '../../json.ts';
import { parseYamlMap, type YamlDocument } from '../yaml.ts';

export const HOOK_ANNOTATION = 'helm.sh/hook';

/** Lists the events on which an object runs as a hook. Helm ignores letter case and spaces there. */
export const hookEventsIn = (annotations: Json | undefined): string[] =>
  asString(asObject(annotations)[HOOK_ANNOTATION])
    .toLowerCase()
    .match(/[^\s,]+/g) ?? [];

export const isInstallOrUpgrade = (event: string): boolean => /-(install|upgrade)$/.test(event);

const MENTIONS_CRDS = /crds?\b|customresourcedefinition/i;
const KINDS_THAT_ACT: readonly Json[] = ['Job', 'Pod', 'ClusterRole'];
/** Charts fill these fields, and all below them, with the names of the chart, the release and the namespace. */
const NAMING_FIELD = /^(metadata|name|namespace|selector|labelSelector)$|Names?$/;
const SCRIPT_COMMENT = /^\s*#.*$/gm;

/** Tests the text alone, so that most documents need no parsing. */
export const isHookThatMentionsCrds = ({ data }: YamlDocument): boolean =>
  data.includes(HOOK_ANNOTATION) && MENTIONS_CRDS.test(data.toString());

function actsOnInstallOrUpgrade({ kind = null, metadata }: JsonObject): boolean {
  return KINDS_THAT_ACT.includes(kind) && hookEventsIn(asObject(metadata).annotations).some(isInstallOrUpgrade);
}

function mentionsCrds(node: Json, ownNames: readonly string[], isName = false): boolean {
  if (Array.isArray(node)) return node.some((item) => mentionsCrds(item, ownNames, isName));
  if (isObject(node))
    return Object.entries(node).some(([key, value]) =>
      mentionsCrds([key, value], ownNames, isName || NAMING_FIELD.test(key)),
    );
  if (typeof node !== 'string') return false;
  const text = node.replace(SCRIPT_COMMENT, '');
  return MENTIONS_CRDS.test(isName ? ownNames.reduce((rest, name) => rest.replaceAll(name, ' '), text) : text);
}

/** A comment does not count as a mention of CRDs, and neither does one of `ownNames` within a label or a name. */
export function mayWriteCrds(document: YamlDocument, ownNames: readonly string[]): boolean {
  if (!isHookThatMentionsCrds(document)) return false;
  const misleading = ownNames.filter((name) => MENTIONS_CRDS.test(name)).sort((a, b) => b.length - a.length);
  try {
    const object = parseYamlMap(document);
    return actsOnInstallOrUpgrade(object) && mentionsCrds(object, misleading);
  } catch (error) {
    // A hook that is too large for our parser may do anything.
    if (error instanceof InputError) return true;
    throw error;
  }
}
