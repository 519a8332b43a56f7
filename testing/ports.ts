// Ports for servers that listen later, or that stop and come back. Nothing else in the tests may take one meanwhile.
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { listen } from './process.ts';

/** These ports lie below those that the system gives to outgoing connections and to servers that ask for port 0. */
const FIRST_PORT = 12_000;
const PORT_COUNT = 20_000;

/**
 * Returns a free TCP port that no other call gets while this process lives, even in another worker of vitest. The
 * function claims the number by binding the same UDP port, which leaves the TCP port free for the server.
 */
export async function freePort() {
  for (;;) {
    const port = FIRST_PORT + randomInt(PORT_COUNT);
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
