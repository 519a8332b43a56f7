// A list request names a number of objects, but memory and time depend on the objects' size and on conversion
// webhooks. These functions choose the number for each page from what happened to the page before it.

export interface PageSize {
  /** The `limit` of the next request. */
  readonly limit: number;
  /** A page of this list has failed, so later pages grow more slowly. */
  readonly hasFailed: boolean;
}

export interface PageCost {
  readonly objects: number;
  readonly bytes: number;
  readonly tookMs: number;
}

export const FIRST_PAGE: PageSize = { limit: 20, hasFailed: false };

const MAX_LIMIT = 500;
/** A page that took this long is not followed by a larger one, which might time out. */
const SLOW_PAGE_MS = 5000;

const MIB = 1024 * 1024;
const BYTES_FOR_ALL_LISTS = 16 * MIB;
const MOST_BYTES_FOR_ONE_LIST = 4 * MIB;
const LEAST_BYTES_FOR_ONE_LIST = MIB / 4;

/** Returns the size at which a page of several objects is abandoned. Lists that run together share one allowance. */
export function maxPageBytes(listsInProgress: number): number {
  const share = Math.floor(BYTES_FOR_ALL_LISTS / listsInProgress);
  return Math.max(LEAST_BYTES_FOR_ONE_LIST, Math.min(share, MOST_BYTES_FOR_ONE_LIST));
}

export const afterFailure = ({ limit }: PageSize): PageSize => ({
  limit: Math.max(1, Math.floor(limit / 2)),
  hasFailed: true,
});

/** The next page aims at a quarter of `maxBytes`, which leaves room for objects that are larger than the last ones. */
export function afterSuccess({ limit, hasFailed }: PageSize, cost: PageCost, maxBytes: number): PageSize {
  const growth = hasFailed ? 1.25 : 2;
  const grown = cost.tookMs > SLOW_PAGE_MS ? limit : Math.ceil(limit * growth);
  const bytesPerObject = cost.bytes / Math.max(cost.objects, 1);
  const fitting = Math.floor(maxBytes / 4 / bytesPerObject);
  return { limit: Math.max(1, Math.min(grown, fitting, MAX_LIMIT)), hasFailed };
}
