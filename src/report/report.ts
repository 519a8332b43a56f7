import type { Reason } from '../flux/events.ts';
import { digestOf } from '../json.ts';

const MAX_MESSAGE_CHARS = 8000;

export interface Report {
  readonly reason: Reason;
  readonly message: string;
  /** The same for as long as the state is, although counts in the message may move. */
  readonly id: string;
  /** It is why the release is held. */
  readonly holds?: boolean;
}

export function report(
  reason: Reason,
  message: string,
  { holds = false, state = message }: { holds?: boolean; state?: unknown } = {},
): Report {
  const text = message.length > MAX_MESSAGE_CHARS ? `${message.slice(0, MAX_MESSAGE_CHARS)}...` : message;
  return { reason, message: text, holds, id: digestOf([reason, state, holds]).slice(0, 8) };
}

export const unlessEmpty = (items: readonly unknown[], make: () => Report): Report[] =>
  items.length > 0 ? [make()] : [];
