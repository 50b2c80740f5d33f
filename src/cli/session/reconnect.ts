import type { ServerStatus } from '../../index.js';
import { backoffMs, ignore } from '../../support/async/waiting.js';
import type { ManagedServers } from './operations.js';

const FIRST_RETRY_MS = 1000;
const MAX_PAUSE_MS = 120_000;

/**
 * A manager reconnects only for a call. This connects the servers that are down and `isWanted`, with growing pauses,
 * until the returned function is called. Its timer keeps the process running when every server is down.
 */
export function keepConnected(
  session: ManagedServers,
  isWanted: (status: ServerStatus) => boolean = () => true,
): () => void {
  const retries = new Map<string, { failures: number; dueAt: number }>();
  const timer = setInterval(() => {
    for (const status of session.statuses) {
      const { name, state } = status;
      const { failures, dueAt } = retries.get(name) ?? { failures: 0, dueAt: 0 };
      if (state === 'ready') retries.delete(name);
      if (state === 'ready' || state === 'connecting' || performance.now() < dueAt || !isWanted(status)) continue;
      const pauseMs = backoffMs(failures + 1, FIRST_RETRY_MS, MAX_PAUSE_MS);
      retries.set(name, { failures: failures + 1, dueAt: performance.now() + pauseMs });
      session.manager.getClient(name).connect().catch(ignore);
    }
  }, FIRST_RETRY_MS);
  return () => clearInterval(timer);
}
