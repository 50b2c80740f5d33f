import { realpath } from 'node:fs/promises';
import { setFlagsFromString } from 'node:v8';
import { AUTH_RULES } from '../../gateway/http/auth/settings.js';
import { type AgentToolSet, type GatewayAuth, gatewayHandlers } from '../../gateway/index.js';
import { HOST_NAME, TOKEN } from '../../gateway/options.js';
import { serveHttp, serveStdio, tokenAdvice } from '../../gateway/serve.js';
import { SoleClient } from '../../gateway/stdio/sole-client.js';
import { type ClientManager, type ServerDetails, StdioTransportPlugin, type TransportPlugin } from '../../index.js';
import { hashOf } from '../../support/json/json.js';
import { LocalSession } from '../session/local-session.js';
import { keepConnected } from '../session/reconnect.js';
import { asUsageError, type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';

interface ServeFlags extends CommonOptions {
  readonly http?: number;
  readonly host?: string;
  readonly token?: string | false;
  readonly allowHost?: string[];
  readonly issuer?: string;
  readonly resource?: string;
  readonly scope?: string[];
  readonly audience?: string;
  readonly search?: boolean;
  readonly code?: boolean;
  readonly lazy?: boolean;
}

/** The variable that tells a child which config files its ancestor gateways serve. */
const ANCESTORS = 'PATCHBAY_SERVING';

export async function serve(options: ServeFlags): Promise<void> {
  const { http: port, host, allowHost: allowedHosts, search, code, lazy } = options;
  if (port === undefined) terminal.reserveStdin();
  checkFlags(options);
  const auth = givenAuth(options);
  const token = port === undefined || auth ? undefined : givenToken(options);
  const soleClient = port === undefined && !process.stdin.isTTY ? await SoleClient.on(process.stdin) : undefined;
  const variables: Record<string, string> = {};
  const handlers = soleClient?.managerOptions ?? gatewayHandlers;
  const session = new LocalSession(options, {
    ...handlers,
    background: true,
    transports: [stdioWith(variables)],
  });
  const { manager, logger } = session;
  if (soleClient) soleClient.onRootsChanged = (roots) => manager.setRoots(roots);
  variables[ANCESTORS] = await lineageOf(session.sources.paths, options.server);
  const tools = code ? await codeModeOn(manager).catch(asUsageError) : undefined;
  await session.follow({ lazy, fromCache: true });
  invocation.defer(keepConnected(manager, (server) => needsRetry(server, session.sources.servers[server.name])));

  // V8 takes the first burst of calls for long-lived objects, and from then on keeps every call's until a full collection.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Under load, the young generation then reaches its full size in one step.
  setFlagsFromString('--semi-space-growth-factor=16');
  const common = { search, tools, logger };
  const gateway =
    port === undefined
      ? serveStdio(manager, common, soleClient)
      : await serveHttp(manager, { ...common, port, host, token, auth, allowedHosts }).catch(asUsageError);
  invocation.defer(() => gateway.close());
  const { url } = gateway;
  if (url || process.stdin.isTTY) terminal.note(`Serving MCP on ${url ?? 'stdio. For HTTP, add --http <port>.'}`);
  if (auth) terminal.note(`Clients connect to ${auth.resource}, and log in at ${auth.issuer}`);
  const isTokenNew = gateway.token !== undefined && token === undefined;
  if (isTokenNew && !options.json) terminal.note(tokenAdvice(gateway));
  if (options.json) terminal.json({ url, ...(isTokenNew && { token: gateway.token }) }, 'one-line');
  else if (url && !terminal.isInteractive) terminal.print(url);
  await gateway.closed;
}

const firstGiven = (flags: Record<string, unknown>): string | undefined =>
  Object.keys(flags).find((flag) => flags[flag] !== undefined);

function checkFlags(options: ServeFlags): void {
  const { http, host, token, allowHost, issuer, json, search, code, embeddings, embeddingModel } = options;
  const tokenFlag = token === false ? '--no-token' : '--token';
  const idle = firstGiven({
    '--host': host,
    [tokenFlag]: token,
    '--allow-host': allowHost,
    '--issuer': issuer,
    '--json': json,
  });
  if (idle && http === undefined) throw new UsageError(`${idle} needs --http <port>.`);
  if (issuer !== undefined && token !== undefined) throw new UsageError(`Give --issuer or ${tokenFlag}, but not both.`);
  if (allowHost && token === false)
    throw new UsageError(
      '--allow-host does not go with --no-token: anyone who reaches the proxy could call every tool.',
    );
  if (allowHost?.some((name) => !HOST_NAME.accepts(name)))
    throw new UsageError(`--allow-host must be ${HOST_NAME.expected}.`);
  if (search && code) throw new UsageError('Give --search or --code, but not both.');
  if ((embeddings ?? embeddingModel) !== undefined && !search && !code)
    throw new UsageError('--embeddings and --embedding-model need --search or --code.');
}

function givenAuth({ issuer, resource, scope, audience }: ServeFlags): GatewayAuth | undefined {
  if (issuer === undefined) {
    const idle = firstGiven({ '--resource': resource, '--scope': scope, '--audience': audience });
    if (idle) throw new UsageError(`${idle} needs --issuer <url>.`);
    return undefined;
  }
  if (resource === undefined)
    throw new UsageError('--issuer needs --resource <url>, the URL at which clients reach the gateway.');
  const auth = { issuer, resource, scopes: scope?.flatMap((list) => list.trim().split(/ +/)), audience };
  const flags = { issuer: '--issuer', resource: '--resource', scopes: '--scope', audience: '--audience' };
  for (const name of Object.keys(flags) as (keyof typeof flags)[]) {
    const { accepts, expected } = AUTH_RULES[name];
    if (auth[name] !== undefined && !accepts(auth[name])) throw new UsageError(`${flags[name]} must be ${expected}.`);
  }
  return auth;
}

/** An empty token is most often a shell variable that was never set. */
function givenToken(options: ServeFlags): string | false | undefined {
  const token = options.token ?? process.env.PATCHBAY_TOKEN;
  if (typeof token !== 'string' || TOKEN.accepts(token)) return token;
  const source = options.token === undefined ? 'PATCHBAY_TOKEN' : '--token';
  throw new UsageError(`${source} must be ${TOKEN.expected}. Leave it out to have a token made.`);
}

/** The value of `ANCESTORS` for children. It throws on a loop, as when a host's file lists `serve --from` that host. */
async function lineageOf(paths: string[], chosen: string[] | undefined): Promise<string> {
  const files = await Promise.all(paths.map((path) => realpath(path).catch(() => path)));
  const own = hashOf({ files, chosen }).slice(0, 16);
  const ancestors = process.env[ANCESTORS]?.split(',') ?? [];
  if (files.length === 0 || !ancestors.includes(own)) return [...ancestors, own].join();
  throw new UsageError(`${paths.join(' or ')} lists the gateway that serves it, which is left out.`, 'INVALID_CONFIG');
}

/** A server that failed before it listed anything has no tool whose call would start it again. */
function needsRetry({ state, error, protocolVersion }: ServerDetails, config: object = {}): boolean {
  if (state !== 'failed' || protocolVersion !== undefined) return false;
  // A program that timed out may be waiting for a login, and would open a browser on every retry.
  return error?.code !== 'TIMEOUT' || !('command' in config || 'script' in config);
}

/** Adds variables to each program's environment. Putting them in its config would change its cache key. */
function stdioWith(variables: Record<string, string>): TransportPlugin<'stdio'> {
  const stdio = new StdioTransportPlugin();
  return {
    type: 'stdio',
    checkConfig: (config) => stdio.checkConfig(config),
    identify: (config) => stdio.identify(config),
    create: (config, context) => stdio.create({ ...config, env: { ...config.env, ...variables } }, context),
  };
}

async function codeModeOn(manager: ClientManager): Promise<() => AgentToolSet> {
  const codeMode = new (await import('../../code-mode/index.js')).CodeMode(manager);
  await codeMode.initialize();
  return () => codeMode;
}
