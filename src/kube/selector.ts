import { InputError } from '../errors.ts';
import { own } from '../json.ts';

export type Selector = (labels: Readonly<Record<string, string>> | undefined) => boolean;

const KEY = String.raw`([\w./-]+)`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const EQUALITY = new RegExp(String.raw`^${KEY}\s*(==|=|!=)\s*([\w.-]*)$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([\w.,\s-]*)\)$`);

function parseRequirement(text: string): Selector {
  const [, negated, present] = PRESENCE.exec(text) ?? [];
  if (present) return (labels) => (own(labels, present) === undefined) === (negated === '!');
  const [, key, operator, list = ''] = EQUALITY.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  if (!key) throw new InputError(`${JSON.stringify(text)} is not a valid part of a label selector`);
  const values: (string | undefined)[] = list.split(',').map((value) => value.trim());
  return (labels) => values.includes(own(labels, key)) !== (operator === '!=' || operator === 'notin');
}

/** Parses a Kubernetes label selector. The empty one matches everything. */
export function parseSelector(text: string): Selector {
  const requirements =
    text.trim() === '' ? [] : text.split(/,(?![^(]*\))/).map((part) => parseRequirement(part.trim()));
  return (labels) => requirements.every((matches) => matches(labels));
}
