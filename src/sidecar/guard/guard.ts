// The guard is a mutating admission webhook that sees each update and each deletion of a CRD which Flux manages, whoever
// asks for it, and makes the CRD keep what its objects need. This file starts it.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../../errors.ts';
import { GuardContext, type GuardParts } from './context.ts';
import type { Credentials } from './credentials.ts';
import { Deletions } from './deletions.ts';
import { PROBE_ANNOTATION } from './manifests.ts';
import { Registration } from './registration.ts';
import { guardServer, type Admission, type AdmissionRequest } from './server.ts';
import { Updates } from './updates.ts';

export interface Address {
  readonly host: string | undefined;
  readonly port: number;
}

export interface GuardOptions extends GuardParts {
  readonly address: Address;
  /** The namespace of the guard's Secret and Service. */
  readonly namespace: string;
  /** The only namespace that helm-controller watches, if there is one. */
  readonly watchNamespace: string | undefined;
  readonly podName: string | undefined;
  readonly onChange: () => void;
  readonly signal: AbortSignal;
}

export class Guard {
  readonly #context: GuardContext;
  readonly #registration: Promise<Registration | undefined>;
  #started: Registration | undefined;

  constructor(options: GuardOptions) {
    this.#context = new GuardContext(options);
    // The gate must work without the guard, as when another process on the node has the port.
    this.#registration = this.#start(options).catch((error: unknown) => {
      options.log.error({ error: messageOf(error) }, 'the guard is off');
      return undefined;
    });
  }

  get isUp(): boolean {
    return this.#started?.isUp ?? false;
  }

  get busy(): number {
    return this.#context.busy;
  }

  /** Like `isUp`, but waits for the end of the guard's start. */
  async works(): Promise<boolean> {
    await (
      await this.#registration
    )?.settled;
    return this.isUp;
  }

  async #start(options: GuardOptions): Promise<Registration> {
    const { address, namespace, watchNamespace, podName, api, log, signal } = options;
    const updates = new Updates(this.#context);
    const deletions = new Deletions(this.#context);
    const admit = async (request: AdmissionRequest, stage: string): Promise<Admission> => {
      const { desired, isDryRun } = request;
      if (!desired) return deletions.admit(request);
      if (!isDryRun || desired.metadata.annotations?.[PROBE_ANNOTATION] === undefined)
        return updates.admit({ ...request, desired });
      return {
        allowed: true,
        patch: [{ op: 'add', path: '/metadata/annotations', value: { [PROBE_ANNOTATION]: stage } }],
      };
    };

    let credentials: Credentials | undefined;
    const server = guardServer({ secret: () => credentials?.token, admit, log });
    await once(server.listen({ ...address, signal }), 'listening');
    const { port } = server.address() as AddressInfo;
    log.info({ guardPort: port }, 'the guard is listening');
    return (this.#started = new Registration({
      ...options,
      client: api.client,
      endpoint: {
        namespace: watchNamespace ?? namespace,
        isConfined: watchNamespace !== undefined,
        port,
        host: podName ? undefined : address.host,
      },
      onCredentials: (next) => {
        if (next.cert !== credentials?.cert) server.setSecureContext(next);
        credentials = next;
      },
    }));
  }
}
