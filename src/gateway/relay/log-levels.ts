import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { Subscription } from 'rxjs';
import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';

const SET_LEVEL_WAIT_MS = 1000;

/** Sends `logging/setLevel` to servers of protocol 2025-11-25 and earlier, which have one level for a whole connection. */
export class LogLevels {
  #level: LoggingLevel | undefined;
  #connections: Subscription | undefined;
  #sent: Promise<void> = Promise.resolve();

  constructor(private readonly provider: McpProvider) {}

  /** Resolves when the running servers have the level. A server that starts later gets it when it is ready. */
  request(wanted: LoggingLevel, { forwardsLogs }: ClientSession): Promise<void> {
    // With several clients, servers send every log, and the gateway filters them for each client.
    const level = forwardsLogs ? 'debug' : wanted;
    if (level === this.#level) return this.#sent;
    this.#level = level;
    this.close();
    let wereReady = new Set<string>();
    this.#connections = this.provider.servers$.subscribe((statuses) => {
      const ready = statuses.filter(({ state }) => state === 'ready').map(({ name }) => name);
      const requests = ready.filter((name) => !wereReady.has(name)).map((name) => this.#send(name).catch(ignore));
      wereReady = new Set(ready);
      if (requests.length > 0) this.#sent = settledWithin(Promise.all(requests), SET_LEVEL_WAIT_MS);
    });
    return this.#sent;
  }

  close(): void {
    this.#connections?.unsubscribe();
  }

  async #send(server: string): Promise<void> {
    const { capabilities, protocolVersion = '' } = this.provider.servers({ server })[0] ?? {};
    if (capabilities?.logging && protocolVersion < FIRST_STATELESS_VERSION)
      await this.provider.request(server, 'logging/setLevel', { level: this.#level });
  }
}
