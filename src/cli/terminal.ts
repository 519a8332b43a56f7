import { styleText } from 'node:util';

/** The width that reports and tables keep to, unless a terminal has more. */
export const COLUMNS = 80;

/** A line that ends in a coloured word. */
export interface ColoredLine {
  readonly start: string;
  readonly word: string;
  readonly color: 'red' | 'yellow' | 'green';
}

export type Line = string | ColoredLine;

/** Replaces control characters, so that text from a chart cannot move the cursor or forge a line. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, '?');

function render(line: Line): string {
  if (typeof line === 'string') return printable(line);
  const word = printable(line.word);
  const hasColor = process.stdout.isTTY && !process.env.NO_COLOR;
  return printable(line.start) + (hasColor ? styleText(line.color, word, { validateStream: false }) : word);
}

export function print(lines: readonly Line[]): void {
  process.stdout.write(lines.map((line) => `${render(line)}\n`).join(''));
}

export const printJson = (value: unknown): void => print(JSON.stringify(value, null, 2).split('\n'));

export function warn(message: string): void {
  process.stderr.write(`flux-crds: ${printable(message)}\n`);
}

/** Cuts a list off after `max` lines, and says how many were left out. */
export const capped = (lines: readonly string[], max = 25): readonly string[] =>
  lines.length > max ? [...lines.slice(0, max), `and ${lines.length - max} more (-o json has all)`] : lines;

export const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

/** Returns one line for each row, with the columns aligned. */
export function table(rows: readonly (readonly string[])[], gap = '   '): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join(gap)
      .trimEnd(),
  );
}

/** Breaks text between words. The first line starts with `start`, and the others with `indent`. */
export function wrap(start: string, text: string, indent = ' '.repeat(start.length)): string[] {
  // `key: value` stays on one line, so that it can be copied into a manifest.
  const [first = '', ...words] = text.match(/\S+\.\S+: \S{1,20}(?=\s|$)|\S+/g) ?? [];
  const lines: string[] = [];
  let line = start + first;
  for (const word of words) {
    const fits = line.length + 1 + word.length <= COLUMNS;
    if (!fits) lines.push(line);
    line = fits ? `${line} ${word}` : indent + word;
  }
  return [...lines, line];
}
