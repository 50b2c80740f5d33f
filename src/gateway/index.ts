import type { Logger } from 'winston';
import type { ServerRequestHandlers } from '../contracts/handlers.js';
import type { ClientManager } from '../index.js';
import type { HttpOptions } from './http.js';
import { Hub } from './hub.js';

export interface GatewayOptions {
  /** Offer the Server Manager's tools in place of the servers' own. */
  readonly search?: boolean;
  /** Serve Streamable HTTP. Without it, the gateway serves this process's stdin and stdout. */
  readonly http?: HttpOptions;
  readonly logger: Logger;
}

export interface Gateway {
  /** The endpoint, over HTTP. */
  readonly url?: string;
  /** Resolves when stdin has ended or `close` has finished. */
  readonly closed: Promise<void>;
  /** Ends every session and cancels its calls. The manager stays open. */
  close(): Promise<void>;
}

/**
 * Options for the manager behind a gateway. They tell servers that questions are welcome. Each call brings its own
 * handler, so this one gets only a question that belongs to no call, which there is nobody to ask.
 */
export const gatewayHandlers: ServerRequestHandlers = { onElicitation: () => ({ action: 'cancel' }) };

/** Serves all of a manager's servers as one, to clients of either protocol era. They may still be starting. */
export async function serveGateway(manager: ClientManager, options: GatewayOptions): Promise<Gateway> {
  const hub = new Hub(manager, options.logger, options.search ?? false);
  const endpoint = options.http
    ? await (await import('./http.js')).serveHttp(hub, options.http)
    : (await import('./stdio.js')).serveStandardStreams(hub);
  const closed = endpoint.closed.then(() => hub.close());
  return {
    ...endpoint,
    closed,
    async close() {
      await endpoint.close();
      await closed;
    },
  };
}
