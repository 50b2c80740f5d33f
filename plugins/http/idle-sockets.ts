import type { Agent } from 'node:http';
import type { Socket } from 'node:net';

/**
 * A request that crosses the server's closing of an idle socket fails just like one that ran and was cut, so it
 * cannot be sent again. Hence a socket is dropped when it has been idle this long, well before servers drop it.
 */
const IDLE_MS = 1000;

/** Makes an agent drop its idle sockets. Its own `timeout` would set a timer afresh at each read and write. */
export function dropIdleSockets(agent: Agent): Agent {
  const timers = new WeakMap<Socket, NodeJS.Timeout>();
  const isIdle = (socket: Socket): boolean => Object.values(agent.freeSockets).some((free) => free?.includes(socket));
  return agent.on('free', (socket: Socket) => {
    if (timers.get(socket)?.refresh()) return;
    const timer = setTimeout(() => isIdle(socket) && socket.destroy(), IDLE_MS).unref();
    timers.set(socket, timer);
    // The agent would hand out an ended socket until it is destroyed.
    socket.once('end', () => socket.destroy()).once('close', () => clearTimeout(timer));
  });
}

/** Resolves once the event loop has polled its sockets, and so knows which of them the server has closed. */
export const socketsPolled = (): Promise<void> => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
