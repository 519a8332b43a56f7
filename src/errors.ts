// The errors that callers tell apart, mainly to decide whether trying again can help.
/** Input that is wrong as it stands. Trying again cannot help, and the message is safe to show. */
export class InputError extends Error {}

/** An artifact does not match its digest. Its server may yet be repaired, so the download is tried again. */
export class DigestMismatch extends InputError {}

/** A fault that is expected to pass, such as a server that is restarting. */
export class TransientError extends Error {}

/** The API server stayed silent for longer than the request allows. */
export class TimeoutError extends TransientError {}

/** The API server's answer was abandoned, because it is larger than the request allows. */
export class TooLargeError extends Error {}

/** The API server answered, and the answer was not a success. */
export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterSeconds: number;
  /** A 410 for an expired list may carry this token, with which the list continues among the objects as they are now. */
  continuation?: string;

  constructor(status: number, message: string, retryAfterSeconds = 0) {
    super(message);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Turns a 403 into undefined. This is the `catch` handler for a read that the caller can do without. */
export function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}

/**
 * Tells whether trying again may help. A 500 does not count, because the API server also answers so for a faulty
 * request and for a conversion webhook that is down.
 */
export function isTransient(error: unknown): boolean {
  return error instanceof TransientError || hasStatus(error, 401, 429, 502, 503, 504);
}

/** The API server could not convert an object, because the CRD's conversion webhook failed or was out of reach. */
export function isConversionFailure(error: unknown): error is ApiError {
  return hasStatus(error, 500) && error.message.includes('conversion webhook');
}

/** The API server, a permission or an admission policy does not allow the write. */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 403, 413, 422) || (hasStatus(error, 500) && error.message.includes('calling webhook'));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
