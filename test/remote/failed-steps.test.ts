import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { never, startPuppet } from '../support/puppet.js';
import { connect, failureOf } from './connect.js';
import { answerTo, event, STREAM_TYPE, startMcpServer, startRecorder, startSseServer } from './servers.js';

const stepOf = ({ method, message }) => message?.method ?? method;
const PAGE = '<!doctype html><title>Sign in</title>';
const FAULTS = {
  page: (response) => response.writeHead(200, { 'content-type': 'text/html' }).end(PAGE),
  reset: (response) => response.socket.resetAndDestroy(),
};
const fail = (response, fault) => FAULTS[fault]?.(response) ?? response.writeHead(fault).end();
const reasonFor = (fault) => ({ page: 'text/html|a web page', reset: 'ECONNRESET|hang up' })[fault] ?? `HTTP ${fault}`;
const messageFor = async (config) =>
  (await failureOf(connect({ headers: { authorization: 'Bearer the-key' }, ...config }))).message;
const cases = (steps: Record<string, (string | number)[]>) =>
  Object.entries(steps).flatMap(([step, all]) => all.map((fault) => [step, fault]));

test.each(
  cases({
    initialize: [400, 403, 404, 405, 500, 502, 503, 'page', 'reset'],
    'notifications/initialized': [401, 403, 502, 503, 'reset'],
    'tools/list': [400, 401, 403, 404, 405, 500, 502, 'page', 'reset'],
  }),
)('a Streamable HTTP server that fails %s with %s is reported so', async (step, fault) => {
  const { url } = await startMcpServer((request, response) => stepOf(request) === step && fail(response, fault));
  const message = await messageFor({ url });
  expect(message).toMatch(new RegExp(`It failed at ${step}\\. .*(${reasonFor(fault)})`));
  expect(message).not.toMatch(/also failed|may have run/);
});

test.each(
  cases({
    GET: [400, 403, 500, 502, 'page', 'reset'],
    initialize: [400, 401, 403, 404, 405, 500, 502, 'page', 'reset'],
    'notifications/initialized': [403, 503],
    'tools/list': [400, 403, 404, 500, 'reset'],
  }),
)('an HTTP+SSE server that fails %s with %s is reported so, and not its 405 to a POST', async (step, fault) => {
  const { url } = await startSseServer(
    (request, response, stream) => stepOf(request) === step && (stream || step === 'GET') && fail(response, fault),
  );
  const name = { GET: 'the opening of its sse transport', initialize: 'initialize over sse' }[step] ?? step;
  const message = await messageFor({ url });
  expect(message).toMatch(new RegExp(`It failed at ${name}\\. .*(${reasonFor(fault)})`));
  expect(message).not.toMatch('Check the path');
});

test.each([403, 500, 503, 'reset'])('a stateless server that fails its probe with %s is reported so', async (fault) => {
  const { origin } = await startRecorder(({ method, message }, response) =>
    fail(response, message?.method === 'server/discover' ? fault : method === 'GET' ? 405 : 400),
  );
  const expected = `It failed at server/discover\\. .*(${reasonFor(fault)}).*also failed at initialize`;
  expect(await messageFor({ url: origin })).toMatch(new RegExp(expected));
});

test('a server with no handshake is reported by its answer to the probe', async () => {
  const throwing = (code, message) => () => Promise.reject({ code, message });
  const answers = { initialize: throwing(-32601, 'Unknown'), 'server/discover': throwing(-32603, 'No database') };
  const { message } = await failureOf(connect((await startPuppet({ answers })).config()));
  expect(message).toMatch(/It failed at server\/discover\. The server answered with error -32603: No database$/);
});

test('a port that does not speak TLS is reported so', async () => {
  const { url } = await startMcpServer();
  expect(await messageFor({ url: url.replace('http', 'https') })).toMatch(/Could not reach .*does not speak TLS/);
});

test('a timeout names its step', async () => {
  const puppet = await startPuppet({ answers: { initialize: never } });
  await expect(connect(puppet.config({ connectTimeout: 1000 }))).rejects.toThrow(/while waiting for initialize/);
});

test('a fallback that hangs does not hide why the handshake failed', async () => {
  const { origin } = await startRecorder(({ method }, response) =>
    method === 'GET' ? response.writeHead(200, STREAM_TYPE).flushHeaders() : response.writeHead(403).end('No seat'),
  );
  expect(await messageFor({ url: origin, connectTimeout: 1500 })).toMatch(/failed at initialize.*HTTP 403.*No seat/);
});

test('an endpoint on another origin is reported through the fallback', async () => {
  const { url } = await startSseServer(
    ({ method }, response) =>
      method === 'GET' && response.writeHead(200, STREAM_TYPE).write('event: endpoint\ndata: http://inner.test/m\n\n'),
  );
  expect(await messageFor({ url })).toMatch('whose origin does not match its own (http://inner.test)');
});

describe('an HTTP+SSE server behind a proxy', () => {
  /** The stream names `named`, and messages are taken at `real`. Any other path gets `elsewhere`. */
  async function startProxied(stream, named, real, elsewhere: unknown = 404) {
    let events;
    const server = await startRecorder(({ method, url, message }, response) => {
      if (url === stream && method === 'POST') return response.writeHead(405).end();
      if (url === stream) {
        events = response.writeHead(200, STREAM_TYPE);
        return events.write(`event: endpoint\ndata: ${named}?session_id=the-session\n\n`);
      }
      if (url !== `${real}?session_id=the-session`) return fail(response, elsewhere);
      response.writeHead(200, { 'content-type': 'text/html' }).end('Accepted');
      if (answerTo(message)) events.write(event(answerTo(message)));
    });
    const posted = () => server.requests.flatMap(({ url }) => (url === stream ? [] : url.split('?')[0]));
    return { ...server, url: server.origin + stream, paths: () => [...new Set(posted())] };
  }

  test.each([
    ['/tools/sse', '/messages/', '/tools/messages/', 404],
    ['/tools/sse', '/messages/', '/tools/messages/', 403],
    ['/tools/sse/', '/messages/', '/tools/messages/', 'page'],
    ['/tools', '/messages/', '/tools/messages/', 405],
    ['/a/tools/v1/sse', '/v1/messages', '/a/tools/v1/messages', 404],
    ['/tools/sse', '/messages/', '/messages/', 404],
  ])('at %s that names %s is reached at %s, past %s', async (stream, named, real, elsewhere) => {
    const server = await startProxied(stream, named, real, elsewhere);
    expect(await (await connect({ url: server.url })).echo()).toBe('hello');
    expect(server.calls()).toHaveLength(1);
  });

  test.each(['/messages/', '/s/Zk3pQ9vT7xLm2Rb8/messages/'])(
    'that names %s has no key of its path in the error',
    async (named) => {
      const server = await startProxied('/s/Zk3pQ9vT7xLm2Rb8/sse', named, '/none', 403);
      const error = await failureOf(connect({ url: server.url }));
      expect([error.message, inspect(error).includes('Zk3pQ9vT7xLm2Rb8')]).toEqual([
        expect.stringContaining('/s/…/messages/'),
        false,
      ]);
    },
  );

  test('is sought only inside the folder of its url, and the error has the endpoint', async () => {
    const server = await startProxied('/teams/red/sse', '/messages/', '/teams/messages/');
    const error = await failureOf(connect({ url: server.url }));
    expect(error.message).toMatch(/names the endpoint \/messages\/ for messages\. .*HTTP 404.*behind a proxy/);
    expect(inspect(error)).not.toMatch('the-session');
    expect(server.paths()).toEqual(['/messages/', '/teams/red/messages/']);
  });
});
