// Kubernetes' CEL functions for finding patterns in strings, and for named formats such as `dns1123Label`.
import { Optional } from '@marcbachmann/cel-js';
import { Opaque } from './values.ts';
import type { Library } from './cel.ts';
import { own } from '../../json.ts';
import { regexFor } from '../regex.ts';
import {
  FORMATS,
  isDns1035Label,
  isLabelValue,
  isDns1123Subdomain,
  isQualifiedName,
  isDns1123Label,
  type Format,
} from '../formats.ts';

/** A prefix of a name, as in `generateName`, may end in a dash. */
const prefixOf =
  (format: Format): Format =>
  (text) =>
    format(text.replace(/.-$/, 'a'));

const NAMED_FORMATS: Readonly<Record<string, Format>> = {
  dns1123Label: isDns1123Label,
  dns1123Subdomain: isDns1123Subdomain,
  dns1035Label: isDns1035Label,
  dns1123LabelPrefix: prefixOf(isDns1123Label),
  dns1123SubdomainPrefix: prefixOf(isDns1123Subdomain),
  dns1035LabelPrefix: prefixOf(isDns1035Label),
  qualifiedName: isQualifiedName,
  labelValue: isLabelValue,
  uri: FORMATS.uri,
  uuid: FORMATS.uuid,
  byte: FORMATS.byte,
  date: FORMATS.date,
  datetime: FORMATS.datetime,
};

class NamedFormat extends Opaque<string> {}

function findAll(text: string, pattern: string, limit = -1n): string[] {
  const matcher = regexFor(pattern, text).matcher(text);
  const found: string[] = [];
  let end = -1;
  while (found.length !== Number(limit) && matcher.find()) {
    // Go leaves out an empty match that touches the one before it.
    if (matcher.end() > end) found.push(matcher.group() ?? '');
    end = matcher.end();
    // This call only charges the next search to the budget.
    regexFor(pattern, text.slice(end));
  }
  return found;
}

export const TEXT: Library = {
  types: { NamedFormat },
  functions: {
    'string.find(string)': (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
    'string.findAll(string)': findAll,
    'string.findAll(string, int)': findAll,

    ...Object.fromEntries(Object.keys(NAMED_FORMATS).map((name) => [`@format.${name}()`, () => new NamedFormat(name)])),
    '@format.named(string)': (name: string) => Optional.of(own(NAMED_FORMATS, name) && new NamedFormat(name)),
    'NamedFormat.validate(string)': ({ identity }: NamedFormat, text: string) =>
      NAMED_FORMATS[identity]?.(text) ? Optional.none() : Optional.of([`must be a valid ${identity}`]),
  },
};
