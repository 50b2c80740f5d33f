import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { Container } from 'inversify';
import { describe, expect, test, vi } from 'vitest';
import {
  HttpTransportPlugin,
  InMemoryTransportPlugin,
  NotDeliveredError,
  PatchbayError,
  SseTransportPlugin,
  StdioTransportPlugin,
  WebSocketTransportPlugin,
} from '../../src/index.js';
import { projectRoot } from '../support/index.js';
import { connect } from './connect.js';
import { contextOf, requestOf, startTransport } from './context.js';
import { startMcpServer, startRecorder } from './servers.js';

const URL_RULE = 'needs "url" to be a URL that starts with http:// or https://';

test.each([
  [StdioTransportPlugin, { command: '' }, 'needs "command" to be the name or path of a program'],
  [StdioTransportPlugin, { command: 'a', args: 'b' }, 'needs "args" to be a list of strings'],
  [StdioTransportPlugin, { command: 'a', env: { A: 1 } }, 'needs "env" to be a map of strings'],
  [HttpTransportPlugin, {}, URL_RULE],
  [SseTransportPlugin, { url: 'ws://a' }, URL_RULE],
  [WebSocketTransportPlugin, { url: 'ws://a', headers: 'b' }, 'needs "headers" to be a map of strings, or a function'],
  [InMemoryTransportPlugin, { server: {} }, 'needs "server" to be an MCP server, or a function that returns one'],
])('%o refuses %j when it is registered, and from a delegate', async (Plugin, config, problem) => {
  const plugin = new Container().get<HttpTransportPlugin>(Plugin as never, { autobind: true });
  expect(plugin.checkConfig(config as never)).toBe(problem);
  await expect(plugin.create(config as never, contextOf({}))).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: `Its config ${problem}.`,
  });
});

test('create starts and asks nothing', async () => {
  const asked = vi.fn();
  const context = { ...contextOf({}), auth: { authorizer: asked } };
  const server = await startMcpServer();
  for (const Plugin of [HttpTransportPlugin, SseTransportPlugin, WebSocketTransportPlugin, InMemoryTransportPlugin]) {
    const config = { type: 'any', url: server.url, headers: asked, server: asked };
    await (await new Plugin().create(config, context)).close();
  }
  await (await new StdioTransportPlugin().create({ command: 'no-such-program' }, context)).close();
  expect(asked).not.toHaveBeenCalled();
  expect(server.requests).toEqual([]);
});

test('a command is identified by its folder', () => {
  const plugin = new StdioTransportPlugin();
  expect(plugin.identify({ command: 'a' })).toEqual({ cwd: process.cwd() });
  expect(plugin.identify({ command: 'a', cwd: 'docs' })).toEqual({ cwd: resolve('docs') });
});

describe('a subclass', () => {
  class Renamed extends HttpTransportPlugin {
    override readonly type = 'renamed';
  }
  class ByPort extends HttpTransportPlugin {
    override readonly type = 'by-port';
    override create(config, context) {
      return super.create({ ...config, url: `http://127.0.0.1:${config.port}/mcp` }, context);
    }
  }

  test('with another type works, and is checked like its parent', async () => {
    const { url } = await startMcpServer();
    expect(await (await connect({ type: 'renamed', url }, { transports: [new Renamed()] })).echo()).toBe('hello');
    expect(new Renamed().checkConfig({ type: 'renamed' })).toBe(URL_RULE);
  });

  test('that rewrites its config needs none of the fields of its parent', async () => {
    const config = { type: 'by-port', port: (await startMcpServer()).port };
    expect(new ByPort().checkConfig(config)).toBeUndefined();
    expect(await (await connect(config, { transports: [new ByPort()] })).echo()).toBe('hello');
    const { traits } = await new ByPort().create(config, contextOf({}));
    const url = `http://127.0.0.1:${config.port}/mcp`;
    expect(traits).toMatchObject({ login: { type: 'http', url }, fallback: { type: 'sse', url } });
  });
});

test('the example that extends HTTP follows its service to another port', async () => {
  const args = ['--import', 'tsx', 'examples/service-transport.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot });
  expect(stdout).toBe('Hello from the first port\nHello from the second port\n');
});

test('a plain call over HTTP loads neither the 2.x SDK nor a library for cookies or proxies', async () => {
  const { url } = await startMcpServer();
  const hook = `export function resolve(name, context, next) {
    if (/^@modelcontextprotocol.client|cookie-parser|proxy-agent|^ws$/.test(name)) throw new Error('Loaded ' + name);
    return next(name, context);
  }`;
  const script = `(await import('node:module')).register('data:text/javascript,' + encodeURIComponent(process.argv[1]));
    const manager = (await import('mcp-patchbay')).createClientManager({ confirmation: 'allow' });
    await manager.connectServer('remote', { url: process.argv[2] });
    console.log((await manager.executeTool('echo', { text: 'light' })).content[0].text);
    await manager.close();`;
  const args = ['--input-type=module', '-e', script, hook, url];
  expect((await promisify(execFile)(process.execPath, args, { cwd: projectRoot })).stdout).toBe('light\n');
});

describe('negotiation over HTTP', () => {
  const key = { headers: { Authorization: 'Bearer the-key' } };

  test.each([
    [401, {}, true, true],
    [401, key, false, true],
    [500, {}, false, true],
    [400, {}, false, false],
    [405, {}, false, false],
  ])('after HTTP %i with %j ends for a probe: %s, and otherwise: %s', async (status, config, forProbe, otherwise) => {
    const { origin } = await startRecorder((_, response) => response.writeHead(status).end());
    const { transport, ask } = await startTransport(new HttpTransportPlugin(), { url: origin, ...config });
    const error = await ask(requestOf(1, 'ping')).catch((thrown) => thrown);
    const { endsNegotiation } = transport.traits;
    expect([endsNegotiation(error, true), endsNegotiation(error, false)]).toEqual([forProbe, otherwise]);
  });

  test('ends when the server cannot be reached or the config is wrong, and not when it is silent', async () => {
    const { traits } = await new HttpTransportPlugin().create({ url: 'http://localhost' }, contextOf({}));
    const errors = [new NotDeliveredError('down'), new PatchbayError('INVALID_CONFIG', 'bad'), new Error('silent')];
    expect(errors.map((error) => traits.endsNegotiation(error, true))).toEqual([true, true, false]);
  });
});

test('an authorizer is told the address that answered, also on a reused socket', async () => {
  const { url } = await startMcpServer();
  const addresses = [];
  const authorize = async (_request, send) => {
    const response = await send({});
    addresses.push(response.remoteAddress);
    return response;
  };
  const { ask } = await startTransport(new HttpTransportPlugin(), { url }, { auth: { authorizer: () => authorize } });
  for (const id of [1, 2]) await ask(requestOf(id, 'initialize'));
  expect(addresses).toEqual(['127.0.0.1', '127.0.0.1']);
});
