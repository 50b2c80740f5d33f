import type { IncomingMessage } from 'node:http';
import type { ClientManager } from '../index.js';
import { type Gateway, type GatewayOptions, McpGateway, type TenantSource } from './gateway.js';

export type { Gateway, GatewayContext, GatewayOptions, TenantSource } from './gateway.js';
export { type ListenOptions, type RunningGateway, type ServeOptions, serveGateway } from './serve.js';
export { gatewayHandlers } from './sole-client.js';
export type { AgentToolSet } from './toolbox.js';

/** Serves all of a manager's servers, or each tenant's, as one MCP server to clients of either protocol era. */
export function createGateway<Request extends IncomingMessage = IncomingMessage>(
  source: ClientManager | TenantSource<Request>,
  options: GatewayOptions = {},
): Gateway<Request> {
  return new McpGateway(source, options);
}
