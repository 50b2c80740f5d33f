import { execFile } from 'node:child_process';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as sdk2 from '@modelcontextprotocol/client';
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { createGateway, type GatewayAuth, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { projectRoot, recordingLogger, startHttpServer, textOf } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { OidcIssuer, type OidcOptions } from '../support/oidc.js';
import { reservePort } from '../support/ports.js';
import { bearer, MINUTE, type Reply, stopClock } from './auth-support.js';
import { INITIALIZE, listenOn, PATCHBAY, post, serveArguments } from './support.js';

const CLIENTS = ['1.x', '2.x', '2.x on 2026-07-28'] as const;
const INFO = { name: 'host', version: '1.0.0' };
const REDIRECT_URI = 'http://127.0.0.1/callback';
const PYTHON = process.env.PATCHBAY_PYTHON;

/** What a host keeps of its login. Its browser is the issuer's scripted one. */
class Login {
  readonly redirectUrl = REDIRECT_URI;
  readonly clientMetadata = {
    redirect_uris: [REDIRECT_URI],
    grant_types: ['authorization_code', 'refresh_token'],
    token_endpoint_auth_method: 'none',
  };
  readonly redirects: URL[] = [];
  #client: sdk2.OAuthClientInformationMixed | undefined;
  #tokens: sdk2.OAuthTokens | undefined;
  #discovery: sdk2.OAuthDiscoveryState | undefined;
  #verifier = '';

  constructor(private readonly issuer: OidcIssuer) {}

  clientInformation = () => this.#client;
  saveClientInformation = (client: sdk2.OAuthClientInformationMixed) => void (this.#client = client);
  tokens = () => this.#tokens;
  saveTokens = (tokens: sdk2.OAuthTokens) => void (this.#tokens = tokens);
  codeVerifier = () => this.#verifier;
  saveCodeVerifier = (verifier: string) => void (this.#verifier = verifier);
  redirectToAuthorization = async (url: URL) => void this.redirects.push(await this.issuer.authorize(url));

  /** The 2.x client checks the callback against what it discovered. */
  readonly withDiscovery = {
    discoveryState: () => this.#discovery,
    saveDiscoveryState: (state: sdk2.OAuthDiscoveryState) => void (this.#discovery = state),
  };
}

/** An official client that knows only the gateway's URL, after its login. */
async function logIn(kind: (typeof CLIENTS)[number], url: string, issuer: OidcIssuer) {
  const login = new Login(issuer);
  let openedStreams = 0;
  const countStreams = async (target: string | URL, init?: RequestInit) => {
    const response = await fetch(target, init);
    if (String(target) === url && init?.method === 'GET' && response.ok) openedStreams++;
    return response;
  };
  const create = () => {
    if (kind === '1.x') {
      const client = new Client1(INFO);
      const transport = new Http1(new URL(url), { authProvider: login, fetch: countStreams });
      const finish = ({ searchParams }: URL) => transport.finishAuth(String(searchParams.get('code')));
      return { client, connect: () => client.connect(transport), finish };
    }
    const client = new sdk2.Client(INFO, kind === '2.x' ? {} : { versionNegotiation: { mode: { pin: '2026-07-28' } } });
    const authProvider = Object.assign(login, login.withDiscovery);
    const transport = new sdk2.StreamableHTTPClientTransport(new URL(url), { authProvider, fetch: countStreams });
    const finish = ({ searchParams }: URL) => transport.finishAuth(searchParams);
    return { client, connect: () => client.connect(transport), finish };
  };
  const first = create();
  await expect(first.connect()).rejects.toThrow();
  await first.finish(login.redirects[0] as URL);
  const { client, connect } = create();
  onTestFinished(() => client.close());
  const call = async () => textOf(await client.callTool({ name: 'echo', arguments: {} }));
  return { login, client, connect, call, openedStreams: () => openedStreams };
}

/** A gateway with a tenant for each account but `eve`, which trusts oidc-provider. */
async function startAll(options: OidcOptions = {}) {
  const [issuer, server] = await Promise.all([OidcIssuer.start(options), startHttpPuppet({})]);
  const { logger, entries } = recordingLogger();
  const tenants = new Set<string>();
  const servers = (tenant: string) => (tenants.add(tenant), { echo: server.config() });
  const pool = testPool({ ...gatewayHandlers, logger, servers });
  const listener = createServer();
  const url = await listenOn(listener);
  const auth: GatewayAuth = {
    issuer: issuer.url,
    resource: url,
    scopes: ['tools'],
    verify: options.format === 'opaque' ? (token, { signal }) => issuer.introspect(token, signal) : undefined,
  };
  const gateway = createGateway(
    { pool, tenantOf: (_request, { sub }) => (sub === 'eve' ? undefined : sub) },
    { auth, logger },
  );
  onTestFinished(() => gateway.close());
  listener.on('request', gateway.handle);
  const statusOf = async (token = '') => ((await post(url, INITIALIZE, bearer(token))) as Reply).status;
  return { issuer, server, url, tenants, entries, statusOf };
}

describe.each(CLIENTS)('the official client %s', (kind) => {
  test.each(['jwt', 'opaque'] as const)('logs in, and its %s token reaches no server or log', async (format) => {
    const { issuer, server, url, tenants, entries } = await startAll({ format });
    const { connect, call } = await logIn(kind, url, issuer);
    await connect();
    expect(await call()).toBe('echo');
    expect([...tenants]).toEqual(['ann']);
    expect(issuer.grants).toEqual(['authorization_code']);
    expect(server.paramsOf('tools/call')).toHaveLength(1);
    const seen = JSON.stringify([server.received, entries]);
    for (const part of issuer.tokens.flatMap((token) => token.split('.'))) expect(seen).not.toContain(part);
    expect(seen).not.toMatch(/authorization/i);
  });

  test('is not sent to log in again when its account has no tenant', async () => {
    const { issuer, url } = await startAll();
    issuer.account = 'eve';
    const { login, connect } = await logIn(kind, url, issuer);
    await expect(connect()).rejects.toThrow();
    expect([login.redirects.length, issuer.grants]).toEqual([1, ['authorization_code']]);
  });

  test('renews its token and goes on, after the issuer has replaced its key', async () => {
    const pass = stopClock();
    const { issuer, url, statusOf } = await startAll();
    const { login, connect, call, openedStreams } = await logIn(kind, url, issuer);
    await connect();
    await expect.poll(openedStreams).toBe(kind === '2.x on 2026-07-28' ? 0 : 1);
    await issuer.rotateKeys({ withdraw: true });
    pass(5 * MINUTE);
    expect(await call()).toBe('echo');
    expect([login.redirects.length, issuer.grants]).toEqual([1, ['authorization_code', 'refresh_token']]);
    expect(await Promise.all(issuer.tokens.map(statusOf))).toEqual([401, 200]);
  });
});

test.each(['1.x', '2.x'] as const)('the client %s opens its stream again with a new token', async (kind) => {
  const pass = stopClock('setTimeout', 'clearTimeout');
  const { issuer, url } = await startAll({ tokenSeconds: 120 });
  const { connect, call, openedStreams } = await logIn(kind, url, issuer);
  await connect();
  await expect.poll(openedStreams).toBe(1);
  pass(2 * MINUTE);
  await expect.poll(openedStreams).toBe(2);
  expect(issuer.grants).toEqual(['authorization_code', 'refresh_token']);
  expect(await call()).toBe('echo');
});

test('an opaque token fails as soon as it is revoked, and a refresh token is no access token', async () => {
  const { issuer, url, statusOf } = await startAll({ format: 'opaque' });
  const { access_token = '', refresh_token = '' } = (await logIn('2.x', url, issuer)).login.tokens() ?? {};
  expect(await issuer.introspect(refresh_token)).toMatchObject({ active: true });
  expect([await statusOf(access_token), await statusOf(refresh_token)]).toEqual([200, 401]);
  await issuer.revoke(access_token);
  expect(await statusOf(access_token)).toBe(401);
});

describe('patchbay serve --issuer', () => {
  async function serve() {
    const [issuer, server, port] = await Promise.all([OidcIssuer.start(), startHttpPuppet({}), reservePort()]);
    const resource = `http://127.0.0.1:${port}/mcp`;
    const flags = ['--http', String(port), '--issuer', issuer.url, '--resource', resource, '--scope', 'tools'];
    await startHttpServer(PATCHBAY, serveArguments({ echo: server.config() }, ...flags));
    return { issuer, url: resource };
  }

  test('lets the official TypeScript client log in', async () => {
    const { issuer, url } = await serve();
    const { connect, call } = await logIn('2.x on 2026-07-28', url, issuer);
    await connect();
    expect(await call()).toBe('echo');
  });

  test('lets Python’s client log in', async ({ skip }) => {
    if (!PYTHON && !process.env.PATCHBAY_REQUIRE_PYTHON)
      return skip('Set PATCHBAY_PYTHON to a Python that has the package "mcp".');
    const { issuer, url } = await serve();
    const env = { ...process.env, OTEL_SDK_DISABLED: 'true' };
    const { stdout } = await promisify(execFile)(PYTHON, [join(projectRoot, 'test/gateway/login.py'), url], { env });
    expect([stdout.trim(), issuer.grants]).toEqual(['echo', ['authorization_code']]);
  });
});
