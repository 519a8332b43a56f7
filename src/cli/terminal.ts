/** Replaces control characters, so that text from a chart cannot move the cursor or forge a line. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, '?');

export function print(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function warn(message: string): void {
  process.stderr.write(`flux-crds: ${printable(message)}\n`);
}

/** Returns one line for each row, with the columns aligned. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('   ')
      .trimEnd(),
  );
}
