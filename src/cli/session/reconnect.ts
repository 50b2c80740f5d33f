import type { ClientManager, McpProvider, ServerDetails } from '../../index.js';
import { backoffMs, ignore } from '../../support/async/waiting.js';

/** `whenListed` leaves an idle server stopped if its tools are known, as after a new login. `updateTools` starts it. */
export type ConnectingProvider = McpProvider & Pick<ClientManager, 'updateTools'>;

const FIRST_RETRY_MS = 1000;
const MAX_PAUSE_MS = 120_000;

/**
 * A manager reconnects only for a call. This connects the servers that are down and `isWanted`, with growing pauses,
 * until the returned function is called. Its timer keeps the process running when every server is down.
 */
export function keepConnected(
  provider: ConnectingProvider,
  isWanted: (server: ServerDetails) => boolean = () => true,
): () => void {
  const retries = new Map<string, { failures: number; dueAt: number }>();
  const timer = setInterval(() => {
    for (const server of provider.servers()) {
      const { name, state } = server;
      const { failures, dueAt } = retries.get(name) ?? { failures: 0, dueAt: 0 };
      if (state === 'ready') retries.delete(name);
      if (state === 'ready' || state === 'connecting' || performance.now() < dueAt || !isWanted(server)) continue;
      const pauseMs = backoffMs(failures + 1, FIRST_RETRY_MS, MAX_PAUSE_MS);
      retries.set(name, { failures: failures + 1, dueAt: performance.now() + pauseMs });
      (state === 'failed' ? provider.whenListed({ server: name }) : provider.updateTools(name)).catch(ignore);
    }
  }, FIRST_RETRY_MS);
  return () => clearInterval(timer);
}
