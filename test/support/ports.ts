import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** Below the ports that the system hands out by itself, to outgoing connections and to `listen(0)`. */
const [FIRST_PORT, LAST_PORT] = [15_000, 30_000];

const isListening = (socket) => once(socket, 'listening').then(Boolean, () => false);

/**
 * A free TCP port on loopback that no other test gets until this one ends, even while nothing listens on it.
 * The reservation is the UDP port of the same number, which the system gives to one process at a time.
 */
export async function reservePort() {
  for (let attempt = 0; attempt < 100; attempt++) {
    // At random, so that a client which outlives its test is unlikely to reach the next test's server.
    const port = randomInt(FIRST_PORT, LAST_PORT);
    const reservation = createSocket('udp4').bind(port, '127.0.0.1');
    if (await isListening(reservation)) {
      const probe = createServer().listen(port, '127.0.0.1');
      if (await isListening(probe)) {
        await once(probe.close(), 'close');
        onTestFinished(() => void reservation.close());
        return port;
      }
    }
    reservation.close();
  }
  throw new Error(`Found no free port between ${FIRST_PORT} and ${LAST_PORT}.`);
}
