// The guard is a mutating admission webhook that sees each update and each deletion of a CRD which Flux manages, whoever
// asks for it, and makes the CRD keep what its objects need. This file starts the guard, and keeps it registered.
import { pause } from '../../concurrency.ts';
import { hasStatus, InputError, messageOf } from '../../errors.ts';
import { backoffMs } from '../pacing.ts';
import { GuardContext, type GuardOptions } from './context.ts';
import { Deletions } from './deletions.ts';
import { PROBE_ANNOTATION } from './manifests.ts';
import { RECHECK_MS, Registration } from './registration.ts';
import { startServer, type Admit } from './server.ts';
import { Updates } from './updates.ts';

export interface Address {
  readonly host: string | undefined;
  readonly port: number;
}

/** A Service leads to a pod only once the pod is ready, so a guard that cannot be reached is not reported sooner. */
const STARTUP_MS = 30_000;

/** Tells deletions, updates and the sidecar's own probe apart. */
function admitWith(context: GuardContext): Admit {
  const updates = new Updates(context);
  const deletions = new Deletions(context);
  return async (request, stage) => {
    const { desired, isDryRun } = request;
    if (!desired) return deletions.admit(request);
    const isProbe = isDryRun && desired.metadata.annotations?.[PROBE_ANNOTATION] !== undefined;
    if (!isProbe) return updates.admit({ ...request, desired });
    const value = { [PROBE_ANNOTATION]: stage };
    return { allowed: true, patch: [{ op: 'add', path: '/metadata/annotations', value }] };
  };
}

export class Guard {
  isUp = false;
  readonly #options: GuardOptions;
  /** Settles once the guard is up, or has been reported as off. */
  readonly #started = Promise.withResolvers<undefined>();

  constructor(options: GuardOptions) {
    this.#options = options;
    // The gate must work without the guard, as when another process on the node has the port.
    void startServer(options, admitWith(new GuardContext(options)))
      .then((server) => this.#keepRegistered(new Registration(options, server)))
      .catch((error: unknown) => options.log.error({ error: messageOf(error) }, 'the guard is off'))
      .finally(() => this.#started.resolve(undefined));
  }

  /** Like `isUp`, but waits for the end of the guard's start. */
  async works(): Promise<boolean> {
    await this.#started.promise;
    return this.isUp;
  }

  async #keepRegistered(registration: Registration): Promise<void> {
    const { podName, log, signal } = this.#options;
    const start = Date.now();
    let reported: string | undefined;
    for (let failures = 0; !signal.aborted;) {
      try {
        const pauseMs = await registration.renew();
        if (!this.isUp) log.info('the guard is up');
        [failures, reported] = [0, undefined];
        this.#setUp(true);
        await pause(pauseMs, signal, registration.changed.signal);
      } catch (error) {
        const lacksGrant = error instanceof InputError || hasStatus(error, 403);
        const awaitsService = podName && !this.isUp && !lacksGrant && Date.now() - start <= STARTUP_MS;
        // Of two pods that write the Secret at once, one gets a 409 and only has to read it again.
        if (!awaitsService && !hasStatus(error, 409)) {
          const cause = messageOf(error) + (lacksGrant ? '. config/rbac/sidecar.yaml has the grants' : '');
          if (cause !== reported) log.error({ error: cause }, 'the guard is off');
          reported = cause;
          this.#setUp(false);
        }
        await pause(backoffMs(failures++, RECHECK_MS), signal);
      }
    }
  }

  #setUp(isUp: boolean): void {
    const hasChanged = isUp !== this.isUp;
    this.isUp = isUp;
    this.#started.resolve(undefined);
    if (hasChanged) this.#options.onChange();
  }
}
