import { messageOf } from '../errors.ts';
import { withoutCredentials } from '../urls.ts';
import { GapError } from './sources/tree.ts';
import { UnknowableError } from './unknown.ts';

const MAX_MESSAGE_LENGTH = 4096;

/** Says why a part of a checkout could not be read or known. */
export interface ReadProblem {
  /** Names the part, as in `Kustomization flux-system/apps`. */
  readonly subject: string;
  readonly message: string;
  /** True if Flux or this machine fails on the part. False if only the cluster or another source has the answer. */
  readonly isError: boolean;
  /** The same problem in OLD does not excuse this one, as when a source that the change needs answers with an error. */
  readonly isNeverOldFault?: boolean;
}

/** Identifies a fault in OLD and in NEW. The names of files are left out, because a renamed file has the same fault. */
export const faultKeyOf = ({ subject, message }: ReadProblem): string =>
  `${subject} ${message.replace(/(?<![^\s'"])[^\s'":]+\.(ya?ml|json)\b/g, '')}`;

export const readProblemOf = (subject: string, error: unknown): ReadProblem => ({
  subject,
  ...(error instanceof GapError && { isNeverOldFault: true }),
  message: withoutCredentials(messageOf(error).slice(0, MAX_MESSAGE_LENGTH)),
  isError: error instanceof GapError ? error.gaps.some(({ isError }) => isError) : !(error instanceof UnknowableError),
});
