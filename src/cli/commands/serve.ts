import { realpath } from 'node:fs/promises';
import { gatewayHandlers, serveGateway } from '../../gateway/index.js';
import type { ServerConfig, ServerStatus } from '../../index.js';
import { hashOf } from '../../support/json.js';
import { asUsageError, type CommonOptions, type Invocation, UsageError } from '../invocation.js';
import { keepConnected } from '../reconnect.js';
import { Session } from '../session.js';

interface ServeOptions extends CommonOptions {
  readonly http?: number;
  readonly host?: string;
  readonly token?: string;
  readonly search?: boolean;
}

/** Tells a server which config files the gateways above it are serving. */
const ANCESTORS = 'PATCHBAY_SERVING';

export async function serve(invocation: Invocation, options: ServeOptions): Promise<void> {
  const { terminal } = invocation;
  const { http: port, host, token, search } = options;
  if (host !== undefined && port === undefined) throw new UsageError('--host needs --http <port>.');
  const session = new Session(invocation, options, gatewayHandlers);
  const lineage = await lineageOf(session.sources.paths, options.server);
  await session.follow((config) => withVariable(config, ANCESTORS, lineage));
  invocation.defer(keepConnected(session, (status) => needsAnotherTry(session, status)));

  const http = port === undefined ? undefined : { port, host, token: token || undefined };
  const gateway = await serveGateway(session.manager, { search, http, logger: session.logger }).catch(asUsageError);
  invocation.defer(() => gateway.close());
  const { url } = gateway;
  if (url || process.stdin.isTTY) terminal.note(`Serving MCP on ${url ?? 'stdio. For HTTP, add --http <port>.'}`);
  if (url && options.json) terminal.json({ url }, 'one-line');
  else if (url && !terminal.isInteractive) terminal.print(url);
  await gateway.closed;
}

/** A host's file that lists `patchbay serve --from` that host would otherwise start gateways without end. */
async function lineageOf(paths: string[], chosen: string[] | undefined): Promise<string> {
  const files = await Promise.all(paths.map((path) => realpath(path).catch(() => path)));
  const own = hashOf({ files, chosen }).slice(0, 16);
  const ancestors = process.env[ANCESTORS]?.split(',') ?? [];
  if (files.length === 0 || !ancestors.includes(own)) return [...ancestors, own].join();
  throw new UsageError(`${paths.join(' or ')} lists the gateway that serves it, which is left out.`, 'INVALID_CONFIG');
}

/** A server that failed before it listed anything has no tool whose call would start it again. */
function needsAnotherTry({ manager, sources }: Session, { name, state, error }: ServerStatus): boolean {
  if (state !== 'failed' || manager.getClients().has(name)) return false;
  // A silent program may be waiting for a login, and open a browser each time that it starts.
  return error?.code !== 'TIMEOUT' || !isLocal(sources.servers[name] ?? {});
}

const isLocal = (config: object): boolean => 'command' in config || 'script' in config;

function withVariable(config: ServerConfig, name: string, value: string): ServerConfig {
  const { env } = config as { env?: object };
  return isLocal(config) ? ({ ...config, env: { ...env, [name]: value } } as ServerConfig) : config;
}
