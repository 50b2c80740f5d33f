import { randomBytes } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../contracts/errors.js';
import type { McpProvider } from '../contracts/mcp-provider.js';
import type { ClientManager } from '../index.js';
import { settledWithin } from '../support/async/waiting.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { quoted } from '../support/text/text.js';
import { McpGateway } from './gateway.js';
import { hostnameOf, isLoopbackAddress, Refusal } from './http/access.js';
import { asksForMetadata, pathOf } from './http/auth/metadata.js';
import { refuse } from './http/endpoint.js';
import { COMMON_RULES, GATEWAY_RULES, type GatewayOptions, invalidSetting } from './options.js';
import type { SoleClient } from './stdio/sole-client.js';

export interface ListenOptions<Provider extends McpProvider = ClientManager>
  extends Omit<GatewayOptions<Provider>, 'token'> {
  /** 0 picks a free port. */
  readonly port: number;
  /** By default, 127.0.0.1. */
  readonly host?: string;
  /**
   * The bearer token that every request must carry. By default, a new one. `false` asks for none, on loopback only.
   * Leave it out with `auth`.
   */
  readonly token?: string | false;
}

export interface ServeOptions<Provider extends McpProvider = ClientManager>
  extends Pick<GatewayOptions<Provider>, 'search' | 'tools' | 'budget' | 'logger'> {
  /** Serve Streamable HTTP at `/mcp`. Without it, the gateway serves this process's stdin and stdout. */
  readonly http?: ListenOptions<Provider>;
}

export interface RunningGateway {
  /** The endpoint, over HTTP. */
  readonly url?: string;
  /** The bearer token that HTTP clients must send. There is none with `auth`. */
  readonly token?: string;
  /** Resolves when stdin has ended or `close` has finished. */
  readonly closed: Promise<void>;
  /** Ends every session and cancels its calls. The manager stays open. */
  close(): Promise<void>;
}

const PATH = '/mcp';
/** Time for the last bytes of each stream to go out. */
const CLOSE_WAIT_MS = 200;
const TOKEN_BYTES = 32;

const LISTEN_RULES: Rules<ListenOptions> = {
  ...GATEWAY_RULES,
  port: rules.required(rules.custom('a whole number', Number.isInteger)),
  host: rules.text,
  token: rules.either(
    rules.text,
    rules.custom('false', (value) => value === false),
  ),
};
const SERVE_RULES: Rules<ServeOptions> = { ...COMMON_RULES, http: rules.nested(LISTEN_RULES) };

/** Runs a gateway by itself, on stdio or HTTP, as `patchbay serve` does. The servers may still be starting. */
export async function serveGateway<Provider extends McpProvider = ClientManager>(
  provider: Provider,
  options: ServeOptions<Provider> = {},
): Promise<RunningGateway> {
  checkOptions('serveGateway', options, SERVE_RULES);
  const { http, ...common } = options;
  if (!http) return serveStdio(provider, common);
  const gateway = await serveHttp(provider, { ...common, ...http });
  // The token bypasses the logger, whose records may be stored or sent elsewhere.
  if (http.token === undefined && !http.auth)
    process.stderr.write(`Serving MCP on ${gateway.url}\n${tokenAdvice(gateway)}\n`);
  return gateway;
}

export const tokenAdvice = ({ token }: RunningGateway): string => `Clients must send "Authorization: Bearer ${token}".`;

/** With `soleClient`, the manager must have been created with its `managerOptions`. */
export function serveStdio(
  provider: McpProvider,
  options: GatewayOptions<never>,
  soleClient?: SoleClient,
): RunningGateway {
  // Its one client can keep no other waiting, so a message may have any number of values.
  const gateway = new McpGateway(provider, { ...options, maxBodyBytes: Infinity });
  const closed = gateway
    .serveClient(process.stdin, process.stdout, undefined, soleClient)
    .finally(() => gateway.close());
  return { closed, close: () => gateway.close().then(() => closed) };
}

export async function serveHttp(provider: McpProvider, options: ListenOptions<never>): Promise<RunningGateway> {
  const { port, auth, logger = createDefaultLogger() } = options;
  if (auth && options.token !== undefined) throw invalidSetting('takes "token" or "auth", but not both');
  const { address, hostname } = await resolveAddress(options);
  // Every user and program on the machine can reach loopback, and would call with the owner's keys.
  const token =
    auth || options.token === false ? undefined : (options.token ?? randomBytes(TOKEN_BYTES).toString('hex'));
  const allowedHosts = hostsOf(options, address, hostname);
  const gateway = new McpGateway(provider, { ...options, logger, allowedHosts, token });
  // A proxy in front may pass on the public path as it is.
  const paths = auth ? [PATH, new URL(auth.resource).pathname] : [PATH];
  const server = createServer((request, response) => {
    if (paths.includes(pathOf(request)) || (auth && asksForMetadata(request))) void gateway.handle(request, response);
    else refuse(response, new Refusal(404, `The MCP endpoint is ${PATH}.`));
  });
  try {
    await once(server.listen(port, address), 'listening');
  } catch (cause) {
    await gateway.close();
    throw invalidSetting(`cannot listen on port ${port} (${messageOf(cause)}). Choose another port or address`, cause);
  }
  server.on('error', (error) => logger.warn(`The gateway could not accept a connection: ${error.message}`));

  const closed = new Promise<void>((resolve) => server.once('close', resolve));
  return {
    url: `http://${hostname}:${(server.address() as AddressInfo).port}${PATH}`,
    token,
    closed,
    async close() {
      server.close();
      await gateway.close();
      await settledWithin(closed, CLOSE_WAIT_MS);
      server.closeAllConnections();
      await closed;
    },
  };
}

function hostsOf({ allowedHosts }: ListenOptions<never>, address: string, hostname: string): readonly string[] | 'any' {
  // On another address, the names that clients use are unknown, and the token keeps web pages out.
  if (!isLoopbackAddress(address) || allowedHosts === 'any') return allowedHosts ?? 'any';
  return [hostname, ...(allowedHosts ?? [])];
}

async function resolveAddress(options: ListenOptions<never>): Promise<{ address: string; hostname: string }> {
  const { host = '127.0.0.1', token } = options;
  const name = host.replace(/^\[(.*)\]$/, '$1');
  const hostname = hostnameOf(name);
  // Look the address up once, so that the address that is checked is the one that is bound.
  const found = hostname ? await lookup(name).catch(() => undefined) : undefined;
  if (!hostname || !found)
    throw invalidSetting(`cannot find the host ${quoted(host)}. Give a name or address, with no port`);
  if (isLoopbackAddress(found.address) || token !== false) return { address: found.address, hostname };
  throw invalidSetting(
    `will not serve ${quoted(host)} without a token: anyone who reaches it could call every tool. Only loopback can do without one`,
  );
}
