import type { Logger } from 'winston';
import type { McpClient } from '../contracts/client.js';
import { messageOf } from '../contracts/errors.js';
import type { ClientManager } from '../index.js';
import { oneLine } from '../support/text.js';
import { Links } from './links.js';
import { Listings } from './listings.js';
import { Relay } from './relay.js';

/** One way in to the gateway. */
export interface Endpoint {
  readonly url?: string;
  readonly closed: Promise<void>;
  close(): Promise<void>;
}

/** What all of a gateway's clients share. */
export class Hub {
  readonly links = new Links();
  readonly listings: Listings;
  readonly relay: Relay;

  constructor(
    readonly manager: ClientManager,
    readonly logger: Logger,
    readonly isSearch: boolean,
  ) {
    this.listings = new Listings(manager);
    this.relay = new Relay(manager.calls$, logger);
  }

  /** For a client's own faults, such as a bad message or a dropped stream, which the operator cannot mend. */
  readonly note = (error: unknown): void => {
    this.logger.debug(`Gateway: ${oneLine(messageOf(error))}`);
  };

  /** The server that lists a resource or a template for it, or else the one that last linked to it. */
  ownerOf(uri: string): McpClient | undefined {
    const linker = this.links.serverOf(uri);
    return (
      this.manager.getResourceClient(uri) ?? (linker === undefined ? undefined : this.manager.getClients().get(linker))
    );
  }

  close(): void {
    this.relay.close();
    this.listings.close();
  }
}
