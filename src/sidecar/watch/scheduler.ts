import PQueue from 'p-queue';
import type { Logger } from 'pino';
import { messageOf } from '../../errors.ts';
import { backoffMs } from '../pacing.ts';

/** Work that takes longer is probably waiting for a slow server, and should not keep other releases waiting too. */
const SLOW_MS = 5000;

/**
 * A work queue of release keys. A key is queued at most once, and is never reconciled twice at the same time. Each slow
 * reconcile lets one more start, up to twice `concurrency` in all.
 */
export class Scheduler {
  readonly #queue: PQueue;
  readonly #concurrency: number;
  readonly #slow = new Set<string>();
  readonly #work: (key: string) => Promise<void>;
  readonly #log: Logger;
  readonly #states = new Map<string, 'queued' | 'running' | 'again'>();
  readonly #timers = new Map<string, { timer: NodeJS.Timeout; due: number }>();
  readonly #failures = new Map<string, number>();
  #stopped = false;

  constructor(concurrency: number, work: (key: string) => Promise<void>, log: Logger) {
    this.#queue = new PQueue({ concurrency });
    this.#concurrency = concurrency;
    this.#work = work;
    this.#log = log;
  }

  get depth(): number {
    return this.#queue.size;
  }

  /** How many releases are queued or being reconciled. */
  get busy(): number {
    return this.#states.size;
  }

  /**
   * Queues the release. A routine reconcile, as at startup, comes after those of releases to which something has
   * happened.
   */
  now(key: string, urgency: 'urgent' | 'routine' = 'urgent'): void {
    const state = this.#states.get(key);
    const priority = urgency === 'urgent' ? 1 : 0;
    if (this.#stopped) return;
    if (state === 'running') this.#states.set(key, 'again');
    if (state === 'queued' && priority > 0) this.#queue.setPriority(key, priority);
    if (state !== undefined) return;
    this.#states.set(key, 'queued');
    void this.#queue.add(() => this.#run(key), { id: key, priority });
  }

  /** Queues the release after a delay. If a delay is already running for it, the earlier time wins. */
  later(key: string, delayMs: number): void {
    const pending = this.#timers.get(key);
    const due = Date.now() + delayMs;
    if (pending && pending.due <= due) return;
    clearTimeout(pending?.timer);
    const timer = setTimeout(() => {
      this.#timers.delete(key);
      this.now(key);
    }, delayMs);
    this.#timers.set(key, { timer: timer.unref(), due });
  }

  stop(): void {
    this.#stopped = true;
    this.#queue.clear();
  }

  #setSlow(key: string, isSlow: boolean): void {
    if (isSlow) this.#slow.add(key);
    else this.#slow.delete(key);
    this.#queue.concurrency = this.#concurrency + Math.min(this.#slow.size, this.#concurrency);
  }

  async #run(key: string): Promise<void> {
    this.#states.set(key, 'running');
    const slowTimer = setTimeout(() => this.#setSlow(key, true), SLOW_MS);
    try {
      await this.#work(key);
      this.#failures.delete(key);
    } catch (error) {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.#log.error({ release: key, error: messageOf(error) }, 'reconciliation failed, retrying');
      this.later(key, backoffMs(failures, 10_000));
    }
    clearTimeout(slowTimer);
    this.#setSlow(key, false);
    const again = this.#states.get(key) === 'again';
    this.#states.delete(key);
    if (again) this.now(key);
  }
}
