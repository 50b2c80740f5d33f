import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { onAbort } from '../../support/async/waiting.js';

const closings = new WeakMap<Socket, AbortSignal>();

export function closeOf(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => (response.destroyed ? resolve() : response.once('close', resolve)));
}

/** Node never closes a response that waits behind another on a lost connection, so its work would be kept for good. */
export function closeWithConnection(response: ServerResponse): void {
  if (response.socket !== null || response.destroyed) return;
  const stopWatching = onAbort(closingOf(response.req.socket), () => response.destroy().emit('close'));
  response.once('socket', stopWatching);
}

function closingOf(socket: Socket): AbortSignal {
  if (socket.destroyed) return AbortSignal.abort();
  if (!closings.has(socket)) {
    const closing = new AbortController();
    closings.set(socket, closing.signal);
    socket.once('close', () => closing.abort());
  }
  return closings.get(socket)!;
}
