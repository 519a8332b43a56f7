import { Optional } from '@marcbachmann/cel-js';
import { Opaque } from '../../cel/values.ts';
import type { Library } from '../../cel/cel.ts';
import { own } from '../../json.ts';
import { regexFor } from '../../regex.ts';
import {
  FORMATS,
  isDns1035Label,
  isLabelValue,
  isLongName,
  isQualifiedName,
  isShortName,
  type Format,
} from './formats.ts';

const prefixOf =
  (format: Format): Format =>
  (text) =>
    format(text.replace(/.-$/, 'a'));

const NAMED: Readonly<Record<string, Format>> = {
  dns1123Label: isShortName,
  dns1123Subdomain: isLongName,
  dns1035Label: isDns1035Label,
  dns1123LabelPrefix: prefixOf(isShortName),
  dns1123SubdomainPrefix: prefixOf(isLongName),
  dns1035LabelPrefix: prefixOf(isDns1035Label),
  qualifiedName: isQualifiedName,
  labelValue: isLabelValue,
  uri: FORMATS.uri,
  uuid: FORMATS.uuid,
  byte: FORMATS.byte,
  date: FORMATS.date,
  datetime: FORMATS.datetime,
};

class NamedFormat extends Opaque {
  readonly identity: string;

  constructor(name: string) {
    super();
    this.identity = name;
  }
}

function findAll(text: string, pattern: string, limit = -1n): string[] {
  const matcher = regexFor(pattern, text).matcher(text);
  const found: string[] = [];
  let end = -1;
  while (found.length !== Number(limit) && matcher.find()) {
    // Go leaves out an empty match that touches the one before it.
    if (matcher.end() > end) found.push(matcher.group() ?? '');
    end = matcher.end();
    regexFor(pattern, text.slice(end));
  }
  return found;
}

/** Kubernetes' libraries for patterns and named formats. */
export const TEXT: Library = {
  types: { NamedFormat },
  functions: {
    'string.find(string)': (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
    'string.findAll(string)': findAll,
    'string.findAll(string, int)': findAll,

    ...Object.fromEntries(Object.keys(NAMED).map((name) => [`@format.${name}()`, () => new NamedFormat(name)])),
    '@format.named(string)': (name: string) => Optional.of(own(NAMED, name) && new NamedFormat(name)),
    'NamedFormat.validate(string)': ({ identity }: NamedFormat, text: string) =>
      NAMED[identity]?.(text) ? Optional.none() : Optional.of([`must be a valid ${identity}`]),
  },
};
