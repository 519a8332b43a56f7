// `make test` tries each behaviour once, and `make test-full` runs the tests that have the tag `full`.
import { describe, test } from 'vitest';

/** The options of a test or a `describe` that only `make test-full` runs. */
export const FULL = { tags: ['full'] };

const split =
  (define) =>
  (cases, { everyday = 1 } = {}) =>
  (title, body) => {
    define.for(cases.slice(0, everyday))(title, body);
    define.for(cases.slice(everyday))(title, FULL, body);
  };

/** Like `test.for`, but `make test` runs only the first case, or the first `everyday` ones. */
export const testVariants = split(test);

/** The same for `describe.for`. */
export const describeVariants = split(describe);
