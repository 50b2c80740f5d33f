import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { WebSocketTransportPlugin } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { form } from '../support/puppet.js';
import { connect, failureOf } from './connect.js';
import { requestOf, startTransport } from './context.js';
import { isCall, JSON_TYPE, resultOf, startMcpServer, startSseServer, startWebSocketServer } from './servers.js';

const users = new AsyncLocalStorage<string>();
const headers = () => ({ authorization: `Bearer ${users.getStore() ?? 'service'}` });
const userOf = ({ headers }) => headers.authorization?.slice(7);
const jwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.c2ln`;
const sent = (server, method) => server.requests.filter(({ message }) => message?.method === method);

/** Answers each call with a cookie that names its token, beside a balancer's. */
const setsCookies = (request, response) => {
  if (isCall(request)) response.setHeader('set-cookie', [`sid=${userOf(request)}`, 'AWSALB=replica']);
};
const cookiesOf = (server) => server.calls().map(({ headers }) => headers.cookie);

describe('a cookie', () => {
  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])("over %s goes back only with the token that earned it, unless it is a balancer's", async (type, start) => {
    const server = await start(setsCookies);
    let user = 'alice';
    const { echo } = await connect({ type, url: server.url, headers: () => ({ authorization: `Bearer ${user}` }) });
    for (user of ['alice', 'bob', 'alice', 'bob']) await echo();
    const pin = 'AWSALB=replica';
    expect(cookiesOf(server)).toEqual([undefined, pin, `${pin}; sid=alice`, `${pin}; sid=bob`]);
  });

  test('outlasts the renewal of a JWT and a new request id, but not another subject or organisation', async () => {
    const server = await startMcpServer((request, response) => {
      if (isCall(request)) response.setHeader('set-cookie', 'sid=1');
    });
    let [claims, count] = [{ sub: 'alice', org: 1 }, 0];
    const minted = () => ({ authorization: `Bearer ${jwt({ ...claims, iat: count })}`, 'x-request-id': `r${count++}` });
    const { echo } = await connect({ url: server.url, headers: minted });
    for (claims of [claims, claims, { sub: 'bob', org: 1 }, { sub: 'alice', org: 2 }]) await echo();
    expect(cookiesOf(server)).toEqual([undefined, 'sid=1', undefined, undefined]);
  });

  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])("over %s stays with a tenant's session, though each request has a new token", async (type, start) => {
    const server = await start((request, response) => {
      const isOpening = type === 'sse' ? request.method === 'GET' : request.message?.method === 'initialize';
      if (isOpening) response.setHeader('set-cookie', '_a1b2c=replica; Path=/');
    });
    let count = 0;
    const minted = async () => ({ authorization: `Bearer token-${count++}` });
    const { echo } = await connect({ type, url: server.url, headers: minted }, { tenant: 'ann' });
    for (const _ of [1, 2]) await echo();
    expect(cookiesOf(server)).toEqual(['_a1b2c=replica', '_a1b2c=replica']);
  });

  test('outlasts an OAuth refresh, but not a new login', async () => {
    const start = (guard) =>
      startMcpServer((request, response) => {
        if (request.message?.params?.arguments?.text === 'set') response.setHeader('set-cookie', 'sid=1');
        return guard(request, response);
      });
    const server = await startProtectedServer({ start });
    const { echo, manager } = await connect({ url: server.url }, { oauth: { openUrl: browse } });
    const cookieAfter = async (change) => (await echo('set'), await change(), await echo(), cookiesOf(server).at(-1));
    const { accessTokens, refreshTokens } = server.auth;
    expect(await cookieAfter(() => accessTokens.clear())).toBe('sid=1');
    expect(await cookieAfter(() => (accessTokens.clear(), refreshTokens.clear()))).toBeUndefined();
    expect(await cookieAfter(() => manager.logout('remote'))).toBeUndefined();
  });
});

/** Servers that read the credentials only as a session opens, and answer a call with that user's name. */
const SESSION_SERVERS = {
  async http(intercept = (_request, _response): unknown => undefined) {
    const owners = new Map();
    const server = await startMcpServer(async (request, response) => {
      const session = request.headers['mcp-session-id'];
      if (await intercept(request, response)) return true;
      if (!server.sessions.has(session)) return false;
      if (!owners.has(session)) owners.set(session, userOf(request));
      const answer = isCall(request) && resultOf(request.message, owners.get(session));
      return answer && response.writeHead(200, JSON_TYPE).end(JSON.stringify(answer));
    });
    return { ...server, owners };
  },
  async sse() {
    const owners = [];
    return startSseServer((request) => {
      if (request.method === 'GET') owners.push(userOf(request));
      if (isCall(request)) request.message.params.arguments.text = owners[request.url.split('=')[1]];
    });
  },
  async websocket(intercept = (_message, _socket): unknown => undefined) {
    const owners = new Map();
    const verifyClient = ({ req }) => (owners.set(req.socket, userOf(req)), userOf(req) !== 'mallory');
    return startWebSocketServer(
      (message, socket) => {
        if (intercept(message, socket)) return true;
        if (isCall({ message })) message.params.arguments.text = owners.get(socket._socket);
      },
      { verifyClient },
    );
  },
};

describe('a session', () => {
  test.each(['http', 'sse', 'websocket'])("over %s carries no other caller's calls", async (type) => {
    const { url } = await SESSION_SERVERS[type]();
    const { echo } = await users.run('alice', () => connect({ type, url, headers }));
    const names = ['bob', 'alice', 'carol', 'bob', 'alice'];
    expect(await Promise.all(names.map((name) => users.run(name, echo)))).toEqual(names);
  });

  test('is opened once for each caller, and is ended with its own credentials', async () => {
    const server = await SESSION_SERVERS.http();
    const { echo, manager } = await connect({ url: server.url, headers });
    for (const _ of [1, 2]) await Promise.all(['alice', 'bob', 'alice'].map((name) => users.run(name, echo)));
    await users.run('carol', () => manager.close());
    expect(sent(server, 'initialize').map(userOf).sort()).toEqual(['alice', 'bob', 'service']);
    const inSessions = server.requests.filter(({ headers }) => headers['mcp-session-id']);
    expect(inSessions.map(userOf)).toEqual(
      inSessions.map(({ headers }) => server.owners.get(headers['mcp-session-id'])),
    );
    expect(server.sessions.size).toBe(0);
  });

  test.each([
    ['a renewed token', (turn) => ({ authorization: `Bearer token-${turn}` }), 1],
    ['a token for each request', (_, count) => ({ authorization: `Bearer token-${count}` }), 1],
    ['another API key', (turn) => ({ 'x-api-key': `key-${turn}` }), 3],
    ["another subject's JWT", (turn) => ({ authorization: `Bearer ${jwt({ sub: `user-${turn}` })}` }), 3],
    [
      'another user with a token for each request',
      (turn, count) => ({ 'x-user': `u${turn}`, 'x-token': `t${count}` }),
      3,
    ],
  ])('is kept or changed as it should be when the whole process gets %s', async (_, headersAt, expected) => {
    const server = await startMcpServer();
    let [turn, count] = [0, 0];
    const { echo } = await connect({ url: server.url, headers: () => headersAt(turn, count++) });
    for (turn of [0, 1, 1, 2, 0]) await echo();
    expect(sent(server, 'initialize')).toHaveLength(expected);
  });

  test.each([2, 3, 4])('is kept when the token is renewed after every %i answers of the function', async (period) => {
    const server = await startMcpServer();
    let count = 0;
    const renewing = async () => ({ authorization: `Bearer token-${Math.floor(count++ / period)}` });
    const { echo } = await connect({ url: server.url, headers: renewing });
    for (let call = 0; call < 10; call++) await echo();
    await Promise.all([1, 2, 3, 4, 5].map(() => echo()));
    expect(sent(server, 'initialize')).toHaveLength(1);
  });

  test("on a WebSocket outlasts a token's renewal, but carries no other subject's calls", async () => {
    const { url, upgrades } = await SESSION_SERVERS.websocket();
    let token = 'first';
    const { echo } = await connect({ url, headers: async () => ({ authorization: `Bearer ${token}` }) });
    for (token of ['first', 'second', 'third']) expect(await echo()).toBe('first');
    for (token of [jwt({ sub: 'alice' }), jwt({ sub: 'bob' })]) expect(await echo()).toBe(token);
    expect(upgrades).toHaveLength(3);
  });

  test("that has expired is opened again, and the others' stay", async () => {
    const server = await SESSION_SERVERS.http();
    const { echo } = await connect({ url: server.url, headers });
    for (const name of ['alice', 'bob']) await users.run(name, echo);
    server.sessions.delete(server.calls().at(-1).headers['mcp-session-id']);
    for (const name of ['bob', 'alice']) expect(await users.run(name, echo)).toBe(name);
    expect(sent(server, 'initialize').map(userOf)).toEqual(['service', 'alice', 'bob', 'bob']);
  });

  test('that is refused or cut fails only its own caller', async () => {
    const server = await SESSION_SERVERS.websocket(
      (message, socket) => message.params?.arguments?.text === 'cut' && (socket.terminate(), true),
    );
    const { echo } = await connect({ url: server.url, headers });
    await users.run('alice', echo);
    expect((await failureOf(users.run('mallory', echo))).code).toBe('AUTH_REQUIRED');
    expect((await failureOf(users.run('bob', () => echo('cut')))).code).toBe('OUTCOME_UNKNOWN');
    for (const name of ['alice', 'bob']) expect(await users.run(name, echo)).toBe(name);
    expect(server.upgrades.map(userOf)).toEqual(['service', 'alice', 'bob', 'bob']);
  });

  test('that never opens is given up with its call, which is not sent', async () => {
    let isStuck = true;
    const server = await SESSION_SERVERS.http((request) => isStuck && userOf(request) === 'bob');
    const { echo } = await connect({ url: server.url, headers });
    const abort = new AbortController();
    const failure = failureOf(users.run('bob', () => echo('first', { signal: abort.signal })));
    await expect.poll(() => sent(server, 'initialize').length).toBe(2);
    abort.abort();
    expect((await failure).code).toBe('ABORTED');
    isStuck = false;
    expect(await users.run('bob', echo)).toBe('bob');
    expect([server.calls().length, sent(server, 'notifications/cancelled')]).toEqual([1, []]);
  });

  test("gets the answers to its own server's requests, though their ids clash with another's", async () => {
    const calls = new Map();
    const answers = [];
    const server = await SESSION_SERVERS.websocket((message, socket) => {
      if (message.result) {
        answers.push(message.id);
        socket.send(JSON.stringify(resultOf(calls.get(socket), calls.get(socket).params.arguments.text)));
      }
      if (!isCall({ message })) return message.result;
      calls.set(socket, message);
      if (calls.size === 3) for (const each of calls.keys()) each.send('{"jsonrpc":"2.0","id":7,"method":"ping"}');
      return true;
    });
    const { echo } = await connect({ url: server.url, headers });
    const names = ['service', 'alice', 'bob'];
    expect(await Promise.all(names.map((name) => users.run(name, () => echo(name))))).toEqual(names);
    expect(answers).toEqual([7, 7, 7]);
  });

  test("gives an elicitation to its own caller, whatever is open in the others'", async () => {
    const calls = new Map();
    const server = await SESSION_SERVERS.websocket((message, socket) => {
      if (message.result) socket.send(JSON.stringify(resultOf(calls.get(socket), message.result.content.name)));
      if (!isCall({ message })) return message.result;
      calls.set(socket, message);
      const question = JSON.stringify({ jsonrpc: '2.0', id: 7, method: 'elicitation/create', params: form('Who?') });
      if (calls.size === 3) for (const each of calls.keys()) each.send(question);
      return true;
    });
    const answerAs = (name) => ({ onElicitation: () => ({ action: 'accept', content: { name } }) });
    const { echo } = await connect({ url: server.url, headers }, answerAs('the manager'));
    const names = ['service', 'alice', 'bob'];
    expect(await Promise.all(names.map((name) => users.run(name, () => echo(name, answerAs(name)))))).toEqual(names);
  });

  test('in which a resource is watched gets the unsubscribe, and its loss ends the connection', async () => {
    const sockets = [];
    const server = await SESSION_SERVERS.websocket((_, socket) => void sockets.push(socket));
    const { ask, errors } = await startTransport(new WebSocketTransportPlugin(), { url: server.url, headers });
    const askAs = (user, id, method) => users.run(user, () => ask(requestOf(id, method, { uri: 'file:///a' })));
    await askAs('alice', 1, 'resources/subscribe');
    await askAs('bob', 2, 'resources/unsubscribe');
    expect(sockets[1]).toBe(sockets[0]);
    await askAs('bob', 3, 'resources/subscribe');
    sockets[2].terminate();
    await expect.poll(() => errors).toMatchObject([{ code: 'CONNECT_FAILED' }]);
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test('goes idle after a subscription was refused', async () => {
    const refusing = [];
    const server = await SESSION_SERVERS.websocket(({ id, method }, socket) => {
      if (method !== 'resources/subscribe') return false;
      socket.send(JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32002, message: 'No such resource' } }));
      return refusing.push(socket);
    });
    const { ask } = await startTransport(new WebSocketTransportPlugin(), { url: server.url, headers });
    await users.run('alice', () => ask(requestOf(0, 'resources/subscribe', { uri: 'file:///a' })));
    for (let id = 1; id <= 100; id++) await users.run(`user-${id}`, () => ask(requestOf(id, 'ping')));
    await expect.poll(() => server.sockets.has(refusing[0])).toBe(false);
    expect(refusing).toHaveLength(1);
  });

  test('shows no credentials to a plugin that wraps the transport', async () => {
    const note = JSON.stringify({ jsonrpc: '2.0', method: 'notifications/tools/list_changed' });
    const server = await SESSION_SERVERS.websocket((_, socket) => void socket.send(note));
    const { ask, received } = await startTransport(new WebSocketTransportPlugin(), { url: server.url, headers });
    await users.run('alice', () => ask(requestOf(1, 'ping')));
    expect(received[0].extra.session.takeNewRequestIds).toBeTypeOf('function');
    expect(inspect(received, { depth: null })).not.toContain('alice');
  });

  test('is ended when it has been idle longest of more than a hundred', async () => {
    const server = await SESSION_SERVERS.http();
    const { echo } = await connect({ url: server.url, headers });
    for (let count = 0; count < 102; count++) await users.run(`user-${count}`, echo);
    const ended = () => server.requests.filter(({ method }) => method === 'DELETE').map(userOf);
    await expect.poll(ended).toEqual(['user-0', 'user-1']);
  });
});
