import { printable } from './terminal.ts';

const WIDTH = 24;
const REDRAW_MS = 100;

/** A progress bar on standard error, which is drawn only on a terminal. */
export class Progress {
  #drawnAt = 0;

  show(label: string, done: number, total: number): void {
    if (!process.stderr.isTTY || (done < total && Date.now() - this.#drawnAt < REDRAW_MS)) return;
    this.#drawnAt = Date.now();
    const bar = '#'.repeat(Math.round(WIDTH * Math.min(done / Math.max(total, 1), 1))).padEnd(WIDTH);
    const line = `[${bar}] ${done}/${total} ${printable(label)}`;
    this.clear();
    process.stderr.write(line.slice(0, (process.stderr.columns || 80) - 1));
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  }
}
