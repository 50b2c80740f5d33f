import type { IncomingMessage } from 'node:http';
import type { McpProvider } from '../contracts/mcp-provider.js';
import type { Toolset } from '../contracts/toolset.js';
import type { ClientManager } from '../index.js';
import { checkOptions } from '../support/options/check.js';
import { type Gateway, McpGateway } from './gateway.js';
import { GATEWAY_RULES, type GatewayOptions, type TenantSource } from './options.js';
import type { HttpRequest } from './http/frameworks.js';

export type { Gateway, GatewayContext } from './gateway.js';
export type { GatewayAuth, TokenClaims } from './http/auth/settings.js';
export type { GatewayOptions, TenantSource } from './options.js';
export { type ListenOptions, type RunningGateway, type ServeOptions, serveGateway } from './serve.js';
export { gatewayHandlers } from './relay/gateway-handlers.js';
export type { AgentToolSet } from './catalogue/toolbox.js';

/** Serves each request the toolset that `toolsetOf` makes of its tenant's manager. */
export function createGateway<Request extends HttpRequest = IncomingMessage>(
  source: TenantSource<Request> & Required<Pick<TenantSource<Request>, 'toolsetOf'>>,
  options?: GatewayOptions<Toolset>,
): Gateway<Request>;
/** Serves all of a manager's servers, or each tenant's, as one MCP server to clients of either protocol era. */
export function createGateway<Request extends HttpRequest = IncomingMessage>(
  source: ClientManager | TenantSource<Request>,
  options?: GatewayOptions,
): Gateway<Request>;
/** Serves any `McpProvider`, such as a toolset. */
export function createGateway<Provider extends McpProvider>(
  source: Provider,
  options?: GatewayOptions<Provider>,
): Gateway;
export function createGateway(source: McpProvider | TenantSource, options: GatewayOptions<never> = {}): Gateway {
  checkOptions('createGateway', options, GATEWAY_RULES);
  return new McpGateway(source, options);
}
