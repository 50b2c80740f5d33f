import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { All, Controller, type INestApplication, Module, Req, Res } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import express from 'express';
import { SignJWT, UnsecuredJWT } from 'jose';
import type { ClientManager } from 'mcp-patchbay';
import {
  createGateway,
  type Gateway,
  type GatewayAuth,
  type GatewayContext,
  serveGateway,
  type TokenClaims,
} from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { testManager, testPool } from '../support/manager.js';
import {
  bearer,
  inSeconds,
  METADATA_PATH,
  MINUTE,
  newKey,
  protectedGateway,
  RESOURCE,
  scriptedIssuer,
  stopClock,
} from './auth-support.js';
import { envelope, INITIALIZE, listenOn, post, postStateless } from './support.js';

const CHALLENGE = `scope="tools", resource_metadata="https://tools.example.com${METADATA_PATH}/mcp"`;
/** For tests that check no JWT, so nothing is ever fetched from it. */
const ISSUER = 'https://login.example.com';
const AUTH = { issuer: ISSUER, resource: RESOURCE, scopes: ['tools'] };
const LIST = { method: 'tools/list' };

async function start(auth: Partial<GatewayAuth> = {}) {
  const issuer = await scriptedIssuer();
  return { issuer, ...(await protectedGateway({ issuer: issuer.url, ...auth })) };
}

describe('metadata', () => {
  const METADATA = {
    resource: RESOURCE,
    authorization_servers: [ISSUER],
    scopes_supported: ['tools'],
    bearer_methods_supported: ['header'],
  };

  async function inNest(gateway: Gateway): Promise<string> {
    @Controller('mcp')
    class McpController {
      @All()
      handle(@Req() incoming: IncomingMessage, @Res() response: ServerResponse) {
        return gateway.handle(incoming, response);
      }
    }
    @Module({ controllers: [McpController] })
    class AppModule {}
    const app: INestApplication = await NestFactory.create(AppModule, { logger: false });
    app.use(METADATA_PATH, gateway.handle);
    return listenOn((await app.init()).getHttpServer());
  }

  test.each([
    ['node:http', ({ handle }: Gateway) => listenOn(createServer(handle))],
    [
      'Express',
      ({ handle }: Gateway) => listenOn(createServer(express().use(METADATA_PATH, handle).all('/mcp', handle))),
    ],
    ['Nest', inNest],
  ])('on %s, any page can read it at both of its URLs', async (_name, mount) => {
    const url = await mount(createGateway(testManager(), { auth: AUTH }));
    for (const path of [METADATA_PATH, `${METADATA_PATH}/mcp`, `${METADATA_PATH}/mcp/?x=1`]) {
      const response = await fetch(new URL(path, url), { headers: { origin: 'https://page.example' } });
      expect([await response.json(), response.headers.get('access-control-allow-origin')]).toEqual([METADATA, '*']);
    }
    expect(await post(url, INITIALIZE)).toMatchObject({ status: 401 });
  });

  test.each([
    ['OPTIONS', '/mcp', 204],
    ['HEAD', '/mcp', 200],
    ['POST', '/mcp', 405],
    ['GET', '/other', 404],
  ])('%s at %s gets %i', async (method, path, status) => {
    const { url } = await protectedGateway(AUTH);
    const response = await fetch(new URL(METADATA_PATH + path, url), { method });
    expect(response.status).toBe(status);
    expect(response.headers.get('access-control-allow-headers')).toBe(status === 204 ? '*' : null);
  });

  test.each([
    ['https://tools.example.com', '', '/'],
    ['https://tools.example.com/team/tools', '/team/tools', '/team/tools'],
  ])('serveGateway serves the resource %s, and makes no token', async (resource, inserted, path) => {
    const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
    onTestFinished(() => stderr.mockRestore());
    const auth = { issuer: ISSUER, resource };
    const gateway = await serveGateway(testManager(), { http: { port: 0, auth } });
    onTestFinished(() => gateway.close());
    const { url = '', token } = gateway;
    expect([token, stderr.mock.calls]).toEqual([undefined, []]);
    const metadata = await (await fetch(new URL(METADATA_PATH + inserted, url))).json();
    expect(metadata).toEqual({ ...METADATA, resource, scopes_supported: undefined });
    const headers = {
      'www-authenticate': `Bearer resource_metadata="https://tools.example.com${METADATA_PATH}${inserted}"`,
    };
    for (const at of ['/mcp', path])
      expect(await post(new URL(at, url), INITIALIZE)).toMatchObject({ status: 401, headers });
    expect(await post(new URL('/other', url), INITIALIZE)).toMatchObject({ status: 404 });
  });
});

describe('challenges', () => {
  test('a request with no bearer token is told where to log in, with no error code', async () => {
    const { issuer, url, send } = await start();
    const token = await issuer.sign();
    const refusal = { status: 401, headers: { 'www-authenticate': `Bearer ${CHALLENGE}` } };
    for (const headers of [{}, { authorization: `DPoP ${token}` }, { authorization: token }, bearer('')])
      expect(await send(headers)).toMatchObject(refusal);
    expect(await post(`${url}?access_token=${token}`, INITIALIZE)).toMatchObject(refusal);
    for (const method of ['GET', 'DELETE']) expect((await fetch(url, { method })).status).toBe(401);
  });

  test('a bad token is invalid_token, too few scopes are insufficient_scope, and a good one has no challenge', async () => {
    const { issuer, send } = await start();
    const answerTo = async (claims: object) => {
      const { status, headers } = await send(bearer(await issuer.sign(claims)));
      return [status, headers['www-authenticate']];
    };
    expect(await answerTo({ exp: 1 })).toEqual([
      401,
      `Bearer error="invalid_token", ${CHALLENGE}, error_description="The token has expired."`,
    ]);
    expect(await answerTo({ scope: 'other' })).toEqual([
      403,
      expect.stringContaining(`Bearer error="insufficient_scope", ${CHALLENGE}`),
    ]);
    expect(await answerTo({})).toEqual([200, undefined]);
  });

  test('tenantOf gets the claims of good tokens only, and its refusal asks for no new login', async () => {
    const issuer = await scriptedIssuer();
    const tenantOf = vi.fn((_request: IncomingMessage, { sub }: TokenClaims) => (sub === 'ann' ? sub : undefined));
    const pool = testPool({ servers: () => ({}) });
    const { send, statusOf } = await protectedGateway({ issuer: issuer.url }, { pool, tenantOf });
    expect([await statusOf(issuer.sign({ scope: '' })), await statusOf(issuer.sign({}, {}, await newKey()))]).toEqual([
      403, 401,
    ]);
    expect(tenantOf).not.toHaveBeenCalled();
    expect(await statusOf(issuer.sign({ groups: ['staff'] }))).toBe(200);
    const claims = tenantOf.mock.lastCall?.[1];
    expect(claims).toMatchObject({ iss: issuer.url, sub: 'ann', groups: ['staff'] });
    expect([claims, claims?.groups].map((part) => Object.isFrozen(part))).toEqual([true, true]);
    const refusal = { status: 403, headers: { 'www-authenticate': `Bearer ${CHALLENGE}` } };
    expect(await send(bearer(await issuer.sign({ sub: 'eve' })))).toMatchObject(refusal);
  });
});

test.each([true, false])('the context of a call has the claims, with toolsetOf: %s', async (hasToolsets) => {
  const [issuer, server] = await Promise.all([scriptedIssuer(), startHttpPuppet({})]);
  const users: unknown[] = [];
  const middleware = ({ context }: { context: GatewayContext }, next: () => unknown) => {
    users.push(context.claims?.sub);
    return next();
  };
  const pool = testPool({ middleware, servers: () => ({ echo: server.config() }) });
  const toolsetOf = hasToolsets ? (manager: ClientManager) => manager.toolset({}) : undefined;
  const { url } = await protectedGateway({ issuer: issuer.url }, { pool, tenantOf: () => 'company', toolsetOf });
  for (const sub of ['ann', 'bob'])
    await postStateless(url, 'tools/call', { name: 'echo' }, { headers: bearer(await issuer.sign({ sub })) });
  expect(users).toEqual(['ann', 'bob']);
});

test('toolsetOf gets the claims, and its refusal asks for no new login', async () => {
  const issuer = await scriptedIssuer();
  const { send, statusOf } = await protectedGateway(
    { issuer: issuer.url },
    {
      pool: testPool({ servers: () => ({}) }),
      tenantOf: () => 'company',
      toolsetOf: (manager, _request, { sub }) => (sub === 'ann' ? manager.toolset({}) : undefined),
    },
  );
  expect(await statusOf(issuer.sign())).toBe(200);
  const refusal = { status: 403, headers: { 'www-authenticate': `Bearer ${CHALLENGE}` } };
  expect(await send(bearer(await issuer.sign({ sub: 'eve' })))).toMatchObject(refusal);
});

describe('JWTs', () => {
  const PLAIN = { typ: 'JWT' };

  test.each<[string, object, number, object?]>([
    ['several audiences', { aud: ['other', RESOURCE] }, 200],
    ['an audience with its host in capitals', { aud: 'HTTPS://TOOLS.example.com/mcp' }, 200],
    ['an audience with its path in capitals', { aud: 'https://tools.example.com/MCP' }, 401],
    ['the audience of another path', { aud: `${RESOURCE}/other` }, 401],
    ['the audience of the origin', { aud: 'https://tools.example.com' }, 401],
    ['no audience', { aud: undefined }, 401],
    ['another issuer', { iss: ISSUER }, 401],
    ['no issuer', { iss: undefined }, 401],
    ['no expiry', { exp: undefined }, 401],
    ['an expiry that is text', { exp: '99999999999' }, 401],
    ['an expiry that has passed', { exp: inSeconds(-1) }, 401],
    ['a start that is to come', { nbf: inSeconds(24 * 3600) }, 401],
    ['a start that a fast clock explains', { nbf: inSeconds(50) }, 200],
    ['a subject that is not text', { sub: { id: 1 } }, 401],
    ['a DPoP key', { cnf: { jkt: 'thumbprint' } }, 401],
    ['a client certificate', { cnf: { 'x5t#S256': 'thumbprint' } }, 401],
    ['more scopes', { scope: 'a tools b' }, 200],
    ['scp as text', { scope: undefined, scp: 'a tools' }, 200],
    ['scp as a list', { scope: undefined, scp: ['a', 'tools'] }, 200],
    ['a longer scope', { scope: 'tools:read' }, 403],
    ['no scopes', { scope: undefined }, 403],
    ['the type JWT', {}, 200, PLAIN],
    ['no type', {}, 200, { typ: undefined }],
    ['its type in full', {}, 200, { typ: 'application/at+JWT' }],
    ['the type of a logout token', {}, 401, { typ: 'logout+jwt' }],
    ['the hash of an ID token', { at_hash: 'x' }, 401, PLAIN],
    ['the nonce of an ID token', { nonce: 'x', scope: undefined }, 401, PLAIN],
    ['Cognito’s mark of an ID token', { token_use: 'id' }, 401, PLAIN],
    ['Keycloak’s mark of an ID token', { typ: 'ID' }, 401, PLAIN],
  ])('a token with %s', async (_name, claims, status, header) => {
    const { issuer, statusOf } = await start();
    expect(await statusOf(issuer.sign(claims, header))).toBe(status);
  });

  test.each(['RS256', 'PS256', 'ES384', 'EdDSA'])('%s is accepted', async (alg) => {
    const { issuer, statusOf } = await start();
    const key = await newKey(alg);
    issuer.keys.push(key);
    expect(await statusOf(issuer.sign({}, {}, key))).toBe(200);
  });

  test('a token that the issuer’s key has not signed is refused, also after the genuine one', async () => {
    const { issuer, statusOf } = await start();
    const claims = { iss: issuer.url, aud: RESOURCE, exp: inSeconds(3600), scope: 'tools' };
    const [genuine, other] = [await issuer.sign(), await issuer.sign({ sub: 'bob' })];
    const secret = new TextEncoder().encode(JSON.stringify(issuer.key.jwk));
    const stranger = await newKey();
    expect(await statusOf(genuine)).toBe(200);
    for (const token of [
      new UnsecuredJWT(claims).encode(),
      new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: issuer.key.jwk.kid }).sign(secret),
      issuer.sign({}, { kid: issuer.key.jwk.kid, jwk: stranger.jwk }, stranger),
      other.replace(/[^.]+$/, genuine.replace(/.*\./, '')),
      genuine.replace(/[^.]+$/, ''),
      'opaque',
      'a.b.c',
    ])
      expect(await statusOf(token)).toBe(401);
  });

  test('a token that has passed fails once it expires', async () => {
    const pass = stopClock();
    const { issuer, statusOf } = await start();
    const token = await issuer.sign({ exp: inSeconds(60) });
    expect([await statusOf(token), await statusOf(token)]).toEqual([200, 200]);
    pass(MINUTE);
    expect(await statusOf(token)).toBe(401);
  });

  test('with a client id as the audience, that client’s ID token does not pass', async () => {
    const { issuer, statusOf } = await start({ audience: 'app-id', scopes: [] });
    const statuses = [{ aud: 'app-id', scp: 'tools' }, { aud: 'app-id' }, { scp: 'tools' }].map((claims) =>
      statusOf(issuer.sign({ scope: undefined, ...claims }, PLAIN)),
    );
    expect(await Promise.all(statuses)).toEqual([200, 401, 401]);
  });

  test('a resource that is an origin may be named with a slash or without', async () => {
    const { issuer, statusOf } = await start({ resource: 'https://tools.example.com' });
    expect(await statusOf(issuer.sign({ aud: 'https://tools.example.com/' }))).toBe(200);
  });
});

describe('verify', () => {
  const GOOD = { aud: RESOURCE, sub: 'ann', scope: 'tools' };

  test.each<[unknown, number]>([
    [GOOD, 200],
    [{ ...GOOD, active: true, iss: ISSUER, token_type: 'Bearer', exp: 2 ** 32 }, 200],
    [undefined, 401],
    [true, 401],
    [{ ...GOOD, active: false }, 401],
    [{ ...GOOD, active: 'false' }, 401],
    [{ ...GOOD, aud: undefined }, 401],
    [{ ...GOOD, aud: 'other' }, 401],
    [{ ...GOOD, iss: 'other' }, 401],
    [{ ...GOOD, exp: 1 }, 401],
    [{ ...GOOD, cnf: { jkt: 'thumbprint' } }, 401],
    [{ ...GOOD, token_type: 'refresh_token' }, 401],
    [{ ...GOOD, scope: 'other' }, 403],
  ])('the result %j gives %i', async (claims, status) => {
    const { statusOf } = await protectedGateway({ issuer: ISSUER, verify: () => claims as TokenClaims });
    expect(await statusOf('opaque')).toBe(status);
  });

  test('a throw is a 503, with one warning that does not hold the token', async () => {
    stopClock();
    const verify = (token: string) => {
      throw new Error(`Could not send ${token} as ${new URLSearchParams({ token }).toString()}`);
    };
    const { send, entries, warnings } = await protectedGateway({ issuer: ISSUER, verify });
    const replies = [await send(bearer('sesame+/~=')), await send(bearer('sesame+/~='))];
    expect(replies).toMatchObject(Array(2).fill({ status: 503, headers: { 'retry-after': '5' } }));
    expect(replies[0]?.headers).not.toHaveProperty('www-authenticate');
    expect(warnings()).toEqual([expect.stringContaining('Could not send [token] as token=[token]')]);
    expect(JSON.stringify([replies, entries])).not.toContain('sesame');
  });

  test('calls that hang are limited in number and in time', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const signals: AbortSignal[] = [];
    let onFull = (): void => {};
    const isFull = new Promise<void>((resolve) => (onFull = resolve));
    const verify: GatewayAuth['verify'] = (token, { signal }) => {
      if (token === 'good') return GOOD;
      if (signals.push(signal) === 256) onFull();
      return new Promise(() => {});
    };
    const { statusOf } = await protectedGateway({ issuer: ISSUER, verify });
    const hanging = Array.from({ length: 256 }, (_, index) => statusOf(`slow-${index}`));
    await isFull;
    expect([await statusOf('one-more'), signals.length]).toEqual([503, 256]);
    vi.advanceTimersByTime(10_000).useRealTimers();
    expect(new Set(await Promise.all(hanging))).toEqual(new Set([503]));
    expect(signals.every(({ aborted }) => aborted)).toBe(true);
    expect(await statusOf('good')).toBe(200);
  });
});

test.each([
  [{ sub: 'ann', jti: '1' }, { sub: 'ann', jti: '2' }, 200],
  [{ sub: 'ann', client_id: 'host' }, { sub: 'bob', client_id: 'host' }, 404],
  [{ sub: undefined, client_id: 'a', jti: '1' }, { sub: undefined, client_id: 'a', jti: '2' }, 200],
  [{ sub: undefined, client_id: 'ann' }, { sub: 'ann' }, 404],
  [{ sub: undefined, jti: '1' }, { sub: undefined, jti: '2' }, 404],
])('the session of a token with %j answers one with %j with %i', async (opener, later, status) => {
  const { issuer, send } = await start();
  const own = bearer(await issuer.sign(opener));
  const session = { 'mcp-session-id': (await send(own)).headers['mcp-session-id'] };
  expect((await send({ ...session, ...bearer(await issuer.sign(later)) }, LIST)).status).toBe(status);
  expect([(await send(session, LIST)).status, (await send({ ...session, ...own }, LIST)).status]).toEqual([401, 200]);
});

describe('when a token expires', () => {
  const HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

  async function openStateless(
    url: string,
    token: string,
    method: string,
    params: { name?: string; notifications?: object },
  ) {
    const routing = {
      'mcp-protocol-version': '2026-07-28',
      'mcp-method': method,
      ...(params.name && { 'mcp-name': params.name }),
    };
    const _meta = envelope({}, { progressToken: 1 });
    const sent = request(url, { method: 'POST', agent: false, headers: { ...HEADERS, ...routing, ...bearer(token) } });
    sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { ...params, _meta } }));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    expect([response.statusCode, response.headers['content-type']]).toEqual([200, 'text/event-stream']);
    let text = '';
    response.on('data', (chunk) => (text += chunk)).on('error', () => {});
    return { ended: new Promise<string>((resolve) => response.once('close', () => resolve(text))) };
  }

  /** A gateway whose one tool reports progress, and answers when `finish` is called. */
  async function withSlowTool(exp: number | undefined) {
    let finish = (): void => {};
    const finished = new Promise<void>((resolve) => (finish = resolve));
    type Exchange = { notify: (method: string, params: object) => void };
    const call = async ({ _meta }: { _meta: { progressToken: unknown } }, { notify }: Exchange) => {
      notify('notifications/progress', { progressToken: _meta.progressToken, progress: 1 });
      return finished.then(() => ({ content: [{ type: 'text', text: 'finished' }] }));
    };
    const server = await startHttpPuppet({ answers: { 'tools/call': call } });
    const manager = testManager();
    const day = 24 * 60 * MINUTE;
    await manager.connectServer('slow', { url: server.url, protocol: 'legacy', timeout: day, maxTotalTimeout: day });
    const verify = () => ({ aud: RESOURCE, sub: 'ann', scope: 'tools', exp });
    return { finish, ...(await protectedGateway({ issuer: ISSUER, verify }, manager)) };
  }

  test.each([
    ['its expiry', 10, true],
    ['an hour, if it has no expiry', 60, false],
  ])('a listen stream ends at %s, and a call still gets its result', async (_when, minutes, hasExpiry) => {
    const pass = stopClock('setTimeout', 'clearTimeout');
    const { url, finish } = await withSlowTool(hasExpiry ? inSeconds(minutes * 60) : undefined);
    const listen = await openStateless(url, 'opaque', 'subscriptions/listen', { notifications: {} });
    const call = await openStateless(url, 'opaque', 'tools/call', { name: 'echo' });
    pass(minutes * MINUTE);
    expect(await listen.ended).toContain('acknowledged');
    finish();
    expect(await call.ended).toContain('finished');
  });

  test('a call ends an hour later', async () => {
    const pass = stopClock('setTimeout', 'clearTimeout');
    const { url } = await withSlowTool(inSeconds(600));
    const call = await openStateless(url, 'opaque', 'tools/call', { name: 'echo' });
    pass(70 * MINUTE);
    expect(await call.ended).not.toMatch(/"(result|error)"/);
  });
});

describe('options', () => {
  const invalid = (words: string) => ({ code: 'INVALID_CONFIG', message: expect.stringContaining(words) });

  test.each<[object, string]>([
    [{ issuer: undefined }, '"auth.issuer"'],
    [{ issuer: 'http://login.example.com' }, '"auth.issuer" to be an https URL'],
    [{ issuer: 'https://user:secret@login.example.com' }, '"auth.issuer"'],
    [{ resource: 'tools.example.com' }, '"auth.resource"'],
    [{ resource: 'http://tools.example.com/mcp' }, '"auth.resource"'],
    [{ resource: `${RESOURCE}#part` }, '"auth.resource"'],
    [{ resource: `${RESOURCE}\r\n` }, '"auth.resource"'],
    [{ scopes: 'tools' }, '"auth.scopes"'],
    [{ scopes: ['read write'] }, '"auth.scopes"'],
    [{ scopes: ['a"b'] }, '"auth.scopes"'],
    [{ scopes: ['offline_access'] }, '"auth.scopes"'],
    [{ audience: '' }, '"auth.audience"'],
    [{ scope: ['tools'] }, 'Did you mean "scopes"?'],
  ])('createGateway refuses the auth %j', (auth, words) => {
    const create = () => createGateway(testManager(), { auth: { ...AUTH, ...auth } });
    expect(create).toThrow(expect.objectContaining(invalid(words)));
  });

  test('a token does not go with auth', async () => {
    const problem = invalid('"token" or "auth"');
    expect(() => createGateway(testManager(), { auth: AUTH, token: 'a' })).toThrow(expect.objectContaining(problem));
    for (const token of ['a', false] as const)
      await expect(serveGateway(testManager(), { http: { port: 0, auth: AUTH, token } })).rejects.toMatchObject(
        problem,
      );
  });

  test.each([
    [{ host: 'tools.example.com' }, 401],
    [{ host: 'tools.example.com', origin: 'https://tools.example.com' }, 401],
    [{ host: 'other.example.com' }, 403],
    [{ host: 'tools.example.com', origin: 'https://page.example' }, 403],
  ])('the host of the resource is allowed by itself: %j gets %i', async (headers, status) => {
    expect((await (await protectedGateway(AUTH)).send(headers)).status).toBe(status);
  });
});
