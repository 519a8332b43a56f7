const GRACE_MS = 500;

/**
 * Lets the process end by itself, and ends it if abandoned work still keeps it alive after its output is written.
 *
 * `process.exit` straight after heavy work can hang for good, above all under `keepHeapSmall`: Node waits for V8's
 * compiler thread, which waits for the main thread to collect garbage (nodejs/node#54918).
 */
export function exitOncePrinted(code: number): void {
  process.exitCode = code;
  process.stdout.write('', () => setTimeout(() => process.exit(), GRACE_MS).unref());
}
