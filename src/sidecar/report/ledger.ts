import type { Logger } from 'pino';
import * as z from 'zod/mini';
import { FIELD_MANAGER } from '../../crd/field-owners.ts';
import { messageOf } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { releaseLogger } from '../../flux/events.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { hasStatus } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';

/** Events expire, so what has been said of a release is kept on it. A release with nothing to note has no annotation. */
export const STATE_ANNOTATION = 'flux-crds/state';
const REQUESTED_AT = 'reconcile.fluxcd.io/requestedAt';

const State = z.object({
  /** The ids of the standing reports. */
  said: z._default(z.array(z.string()), []),
  /** helm-controller was turned away at the gate, and is yet to be woken. */
  held: z._default(z.boolean(), false),
  bypassed: z._default(z.boolean(), false),
});
export type State = z.infer<typeof State>;

export const EMPTY_STATE: State = { said: [], held: false, bypassed: false };

export function stateOf({ metadata }: HelmRelease): State {
  const text = metadata.annotations?.[STATE_ANNOTATION];
  try {
    return text === undefined ? EMPTY_STATE : State.parse(JSON.parse(text));
  } catch {
    return EMPTY_STATE; // Someone has edited it. At worst a warning is said once more.
  }
}

function encode({ said, held, bypassed }: State): string | null {
  const text = JSON.stringify({
    said: said.length > 0 ? [...new Set(said)].sort() : undefined,
    held: held || undefined,
    bypassed: bypassed || undefined,
  });
  return text === '{}' ? null : text;
}

/** Writes the only two things that are ever written to a HelmRelease, both of them annotations. */
export class Ledger {
  readonly #api: FluxApi;
  readonly #log: Logger;

  constructor(api: FluxApi, log: Logger) {
    this.#api = api;
    this.#log = log;
  }

  /**
   * Stores the next state, and wakes helm-controller in the same write if asked. Returns the state that it replaced.
   * The write is tied to the resourceVersion, so of two replicas only one finds a report to be new.
   */
  async update(release: HelmRelease, next: (before: State) => State, wake: boolean): Promise<State> {
    for (
      let current: HelmRelease | undefined = release, conflicts = 0;
      current?.metadata.uid === release.metadata.uid;
      conflicts++
    ) {
      const before = stateOf(current);
      const text = encode(next(before));
      const changed = text !== (current.metadata.annotations?.[STATE_ANNOTATION] ?? null);
      try {
        if (changed || wake) await this.#annotate(current, changed ? { [STATE_ANNOTATION]: text } : undefined, wake);
        return before;
      } catch (error) {
        if (hasStatus(error, 403, 404)) {
          releaseLogger(this.#log, release.metadata).error(
            { error: messageOf(error) },
            'cannot annotate the HelmRelease',
          );
          return before;
        }
        if (!hasStatus(error, 409) || conflicts === 5) throw error;
        current = await this.#api.release(keyOf(release.metadata));
      }
    }
    return next(EMPTY_STATE); // The release is gone, so nothing about it is news.
  }

  async wake(release: HelmRelease): Promise<void> {
    await this.#annotate(release, undefined, true);
  }

  async #annotate({ metadata }: HelmRelease, state: object | undefined, wake: boolean): Promise<void> {
    const annotations = { ...state, ...(wake && { [REQUESTED_AT]: new Date().toISOString() }) };
    const patch = { metadata: { annotations, resourceVersion: state && metadata.resourceVersion } };
    await this.#api.client.mergePatch(
      await this.#api.releasePath(metadata.namespace, metadata.name),
      patch,
      FIELD_MANAGER,
    );
    if (wake) releaseLogger(this.#log, metadata).info('asked helm-controller to reconcile');
  }
}
