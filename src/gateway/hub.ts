import type { Logger } from 'winston';
import { messageOf } from '../contracts/errors.js';
import type { ClientManager } from '../index.js';
import { oneLine } from '../support/text.js';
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
  readonly listings: Listings;
  readonly relay: Relay;

  constructor(
    readonly manager: ClientManager,
    readonly logger: Logger,
    readonly isSearch: boolean,
  ) {
    this.listings = new Listings(manager);
    this.relay = new Relay(logger);
  }

  /** For a client's own faults, such as a bad message or a dropped stream, which the operator cannot mend. */
  readonly note = (error: unknown): void => {
    this.logger.debug(`Gateway: ${oneLine(messageOf(error))}`);
  };

  close(): void {
    this.relay.close();
  }
}
