/** Input that is wrong as it stands. Trying again cannot help, and the message is safe to show. */
export class InputError extends Error {}

/** A fault that is expected to pass, such as a server that is restarting. */
export class TransientError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
