import { MISSING_CAPABILITY } from '../../contracts/protocol.js';
import type { ClientManagerOptions } from '../../index.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { APPS_EXTENSION } from '../session/meta.js';

function refuse(): never {
  const message = 'The server does not say whom it asks, and several clients are using it, or none.';
  throw new RpcError(MISSING_CAPABILITY, message);
}

/**
 * Options for the manager behind a gateway. A server of protocol 2025-11-25 or earlier is told its client's
 * capabilities only once, so these declare all that any client may have. Each relayed request has its own client's
 * handlers, so these are called only for a server's requests that belong to no client.
 */
export const gatewayHandlers = {
  onElicitation: refuse,
  onSampling: refuse,
  samplingTools: true,
  roots: [],
  extensions: { [APPS_EXTENSION]: { mimeTypes: ['text/html;profile=mcp-app'] } },
} as const satisfies ClientManagerOptions;
