import { FAILSAFE_SCHEMA, Type } from 'js-yaml';

/** A plain `<<` becomes a key that starts with this. YAML text cannot hold a NUL, so no other key can look like it. */
export const MERGE_KEY = '\0<<';

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

function readInteger(text: string): number | bigint | undefined {
  const [, sign, digits] = (/^[-+\d]/.test(text) && INTEGER.exec(text.replaceAll('_', ''))) || [];
  if (digits === undefined) return undefined;
  const literal = digits.replace(/^0(?=\d)/, '0o');
  if (Number(literal) > 2 ** 64) return undefined; // BigInt takes seconds over millions of digits.
  const magnitude = BigInt(literal);
  const value = sign === '-' ? -magnitude : magnitude;
  if (value < -(2n ** 63n) || value >= 2n ** 64n) return undefined;
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function readFloat(text: string): number | undefined {
  if (!/^[-+.\d]/.test(text)) return undefined;
  if (NOT_FINITE.test(text)) return NaN;
  const plain = text.replaceAll('_', '');
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

function scalar(name: string, read: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });
}

let merges = 0;

/** Resolves plain scalars as go-yaml v2 does (resolve.go). Timestamps stay text, and unknown tags are ignored. */
export const HELM_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', (text) => (/^(|~|null|Null|NULL)$/.test(text) ? null : undefined)),
    scalar('bool', (text) => TRUE.test(text) || (FALSE.test(text) ? false : undefined)),
    scalar('int', readInteger),
    scalar('float', readFloat),
    // js-yaml's own merge tag would let an earlier key beat the merge. The keys are numbered, as a map may merge twice.
    scalar('go-merge', (text) => (text === '<<' ? `${MERGE_KEY}${merges++}` : undefined)),
  ],
  explicit: [
    scalar('binary', (text) => Buffer.from(text, 'base64').toString()),
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
  ],
});
