import { PatchbayError } from '../contracts/errors.js';
import { METHOD_NOT_FOUND } from '../contracts/protocol.js';
import type { Exchange } from './exchange.js';
import { methodNotFound, toRpcError } from './failures.js';
import type { Hub } from './hub.js';
import type { Fields } from './json-rpc.js';
import { endToEndMeta } from './meta.js';
import { relay } from './rounds.js';

/** Sends a request of some extension to each server that may know its method, until one does. */
export function passThrough(exchange: Exchange): Promise<Fields> {
  const { hub, method, isStateless } = exchange;
  const { _meta, requestState: _state, inputResponses: _responses, ...params } = exchange.params;
  return relay(exchange, async ({ options }) => {
    await hub.listings.started;
    for (const server of candidates(hub, params.uri)) {
      try {
        const { resultType: _type, ...result } = (await hub.manager.request(server, method, params, options)) as Fields;
        return { ...result, _meta: endToEndMeta(result) };
      } catch (error) {
        // The manager refuses methods in the protocol's own namespaces.
        const isRefused = error instanceof PatchbayError && error.code === 'INVALID_ARGUMENTS';
        if (!isRefused && toRpcError(error, isStateless).code !== METHOD_NOT_FOUND) throw error;
      }
    }
    throw methodNotFound(method);
  });
}

/** A server that is not running is started only if it may have an extension. */
function candidates(hub: Hub, uri: unknown): string[] {
  const owner = typeof uri === 'string' ? hub.ownerOf(uri) : undefined;
  if (owner !== undefined) return [owner];
  const servers = [...hub.manager.getClients().values()];
  const extended = servers.filter(
    ({ extensions, capabilities }) => Object.keys({ ...extensions, ...capabilities?.experimental }).length > 0,
  );
  const running = servers.filter((server) => servers.length === 1 || server.isConnected());
  return [...new Set([...extended, ...running])].map(({ name }) => name);
}
