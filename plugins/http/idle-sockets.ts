import type { Agent } from 'node:http';
import type { Socket } from 'node:net';

/**
 * A request sent just as the server closes an idle socket fails like one that ran and lost its response, so it cannot
 * be retried. Sockets are therefore dropped after this much idle time, well before servers drop them.
 */
const IDLE_MS = 1000;

/** Makes an agent drop its idle sockets. Its own `timeout` option would restart a timer at each read and write. */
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
