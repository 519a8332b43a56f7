// Ports for servers that listen later, or that stop and come back. Nothing else in the tests may take one meanwhile.
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { listen } from './process.ts';

/** These ports lie below those that the system gives to outgoing connections and to servers that ask for port 0. */
const [FIRST_PORT, LAST_PORT] = [12_000, 32_000];

/**
 * Returns a TCP port that is free, and that no other call gets while this process lives. The claim is a UDP socket with
 * the same number, which the other workers of vitest cannot bind too, and which is in no TCP server's way.
 */
export async function freePort() {
  for (;;) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind(port, '127.0.0.1'), 'listening');
      const trial = createServer();
      await listen(trial, '127.0.0.1', port);
      await once(trial.close(), 'close');
      return port;
    } catch (error) {
      claim.close();
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}
