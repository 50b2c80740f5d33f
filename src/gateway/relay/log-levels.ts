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
  /** The servers that are ready and were sent the level. */
  #told = new Set<string>();
  /** The servers of the toolsets that asked for logs, or `undefined` once a request has asked for those of all. */
  #wanted: Set<string> | undefined = new Set();

  constructor(private readonly provider: McpProvider) {}

  /** Resolves when the running servers of `asker` have the level. A server that starts later gets it when it is ready. */
  request(wanted: LoggingLevel, { forwardsLogs }: ClientSession, asker: McpProvider): Promise<void> {
    // With several clients, servers send every log, and the gateway filters them for each client.
    const level = forwardsLogs ? 'debug' : wanted;
    const countBefore = this.#wanted?.size;
    if (asker === this.provider) this.#wanted = undefined;
    else for (const { name } of asker.servers()) this.#wanted?.add(name);
    if (level !== this.#level) this.#told.clear();
    else if (this.#wanted?.size === countBefore) return this.#sent;
    this.#level = level;
    this.close();
    this.#connections = this.provider.servers$.subscribe((statuses) => {
      const ready = statuses.flatMap(({ name, state }) =>
        state === 'ready' && this.#wanted?.has(name) !== false ? [name] : [],
      );
      const requests = ready.filter((name) => !this.#told.has(name)).map((name) => this.#send(name).catch(ignore));
      this.#told = new Set(ready);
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
