import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { Subscription } from 'rxjs';
import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type { ClientManager } from '../../index.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';

const SET_LEVEL_WAIT_MS = 1000;

/** Passes a client's log level on to handshake-era servers, which keep one level for their whole connection. */
export class LogLevels {
  readonly #manager: ClientManager;
  #level: LoggingLevel | undefined;
  #connections: Subscription | undefined;
  #told: Promise<void> = Promise.resolve();

  constructor(manager: ClientManager) {
    this.#manager = manager;
  }

  /** Resolves when the running servers have been told. Those that start later are told then. */
  want(wanted: LoggingLevel, { hearsAllLogs }: ClientSession): Promise<void> {
    // Servers that have other clients send everything, and the gateway filters it for each.
    const level = hearsAllLogs ? wanted : 'debug';
    if (level === this.#level) return this.#told;
    this.#level = level;
    this.close();
    let wereReady = new Set<string>();
    this.#connections = this.#manager.servers$.subscribe((statuses) => {
      const ready = statuses.filter(({ state }) => state === 'ready').map(({ name }) => name);
      const requests = ready.filter((name) => !wereReady.has(name)).map((name) => this.#tell(name).catch(ignore));
      wereReady = new Set(ready);
      if (requests.length > 0) this.#told = settledWithin(Promise.all(requests), SET_LEVEL_WAIT_MS);
    });
    return this.#told;
  }

  close(): void {
    this.#connections?.unsubscribe();
  }

  async #tell(server: string): Promise<void> {
    const { capabilities, protocolVersion = '' } = this.#manager.getClient(server);
    if (capabilities?.logging && protocolVersion < FIRST_STATELESS_VERSION)
      await this.#manager.request(server, 'logging/setLevel', { level: this.#level });
  }
}
