import { describe, expect, test } from 'vitest';
import { connect, failureOf } from './connect.js';
import { isCall, startMcpServer, startRecorder, startSseServer, startWebSocketServer } from './servers.js';

describe.each([
  ['http', startMcpServer],
  ['sse', startSseServer],
])('over %s', (type, start) => {
  test('a balancer that pins by cookie sees each connection keep its own', async () => {
    let visitors = 0;
    const server = await start(({ headers }, response) => {
      if (!headers.cookie) response.setHeader('set-cookie', `route=replica-${++visitors}; Path=/; HttpOnly`);
    });
    const first = await connect({ type, url: server.url });
    const second = await connect({ type, url: server.url });
    for (const { echo } of [first, second, first]) await echo();
    expect(server.calls().map(({ headers }) => headers.cookie)).toEqual([1, 2, 1].map((n) => `route=replica-${n}`));
  });
});

/** A server that sets the cookies that a call's text lists, and the `Cookie` header that the next call then has. */
async function startSetter(config = {}) {
  const server = await startMcpServer((request, response) => {
    if (isCall(request)) response.setHeader('set-cookie', JSON.parse(request.message.params.arguments.text));
  });
  const { echo } = await connect({ url: server.url, ...config });
  return async (...lines) => {
    await echo(JSON.stringify(lines));
    await echo('[]');
    return server.calls().at(-1).headers.cookie;
  };
}

test('cookies are replaced and expire, and one for elsewhere is not sent', async () => {
  const cookieAfter = await startSetter();
  expect(await cookieAfter('a=1', 'b=2', 'c=3; Path=/other', 'd=4; Domain=example.com', 'nonsense')).toBe('a=1; b=2');
  expect(await cookieAfter('a=5', 'b=; Max-Age=0')).toBe('a=5');
  const past = 'Expires=Thu, 01 Jan 1970 00:00:00 GMT';
  expect(await cookieAfter(`a=; ${past}`, `e=%2F=; ${past}; Max-Age=60; Secure`, 'f=6; Path=/mc')).toBe('e=%2F=');
});

test('cookies join those of the config', async () => {
  const cookieAfter = await startSetter({ headers: { Cookie: 'user=ann; route=old' } });
  expect(await cookieAfter('route=new')).toBe('user=ann; route=new');
});

test('a flood of cookies is bounded', async () => {
  const cookieAfter = await startSetter();
  const cookie = await cookieAfter(...Array.from({ length: 200 }, (_, n) => `c${n}=1`), `long=${'x'.repeat(5000)}`);
  expect(cookie.split('; ')).toHaveLength(50);
  expect(cookie).not.toMatch('long=');
});

test('a cookie and the id of a session are kept out of errors', async () => {
  const server = await startMcpServer((request, response) => {
    const { cookie, 'mcp-session-id': session } = request.headers;
    response.setHeader('set-cookie', 'sid=private-value');
    return isCall(request) && response.writeHead(500).end(`bad ${cookie} in ${session}`);
  });
  const { echo } = await connect({ url: server.url });
  expect((await failureOf(echo())).message).toMatch('bad sid=[redacted] in [redacted]');
});

test('a WebSocket returns the cookie of a redirect', async () => {
  const challenge = { 'set-cookie': 'route=one', location: '/mcp' };
  const verifyClient = ({ req }, done) => done(req.headers.cookie === 'route=one', 302, 'Found', challenge);
  const server = await startWebSocketServer(undefined, { verifyClient });
  expect(await (await connect({ url: server.url })).echo()).toBe('hello');
});

test('a cookie does not go to the authorization server, on another port of the same host', async () => {
  const other = await startRecorder((_, response) => response.writeHead(404).end());
  const challenge = `Bearer resource_metadata="${other.origin}/resource"`;
  const server = await startRecorder((_, response) =>
    response.writeHead(401, { 'set-cookie': 'route=one', 'www-authenticate': challenge }).end(),
  );
  await failureOf(connect({ url: server.origin }, { oauth: { openUrl() {} } }));
  expect(other.requests.map(({ headers }) => headers.cookie)).toEqual([undefined]);
});
