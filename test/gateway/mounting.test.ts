import { spawn } from 'node:child_process';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { All, Controller, Module, Req, Res } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import express from 'express';
import { TenantPool } from 'mcp-patchbay';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accept, ERAS, eraServer, jsonOf } from '../eras/support.js';
import { localServer, managerOf } from '../search/support.js';
import { projectRoot, recordingLogger, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { connectHost, INITIALIZE, listenOn, post, postStateless, rawServer } from './support.js';

const ID = '1234567890123456789';

async function gatewayOn(managerOptions = {}, options = {}) {
  const manager = testManager({ ...gatewayHandlers, ...managerOptions });
  await manager.connectServer('raw', rawServer());
  const gateway = createGateway(manager, options);
  onTestFinished(() => gateway.close());
  return gateway;
}

const behind = (parser) => (gateway) => listenOn(createServer(express().use(parser).all('/mcp', gateway.handle)));

const inNest = (options) => async (gateway) => {
  @Controller('mcp')
  class McpController {
    @All()
    handle(@Req() request, @Res() response) {
      return gateway.handle(request, response);
    }
  }
  @Module({ controllers: [McpController] })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, ...options });
  return listenOn((await app.init()).getHttpServer());
};

test.each([
  ['node:http', (gateway) => listenOn(createServer(gateway.handle)), 'exact'],
  ['Express', behind((_request, _response, next) => next()), 'exact'],
  ['Express with a JSON parser', behind(express.json()), 'refused'],
  ['Express with a raw parser', behind(express.raw({ type: '*/*' })), 'exact'],
  ['Express with a text parser', behind(express.text({ type: '*/*' })), 'exact'],
  ['Express with a parser of forms', behind(express.urlencoded()), 'exact'],
  ['Nest', inNest({}), 'refused'],
  ['Nest with rawBody', inNest({ rawBody: true }), 'exact'],
  ['Nest with no parser', inNest({ bodyParser: false }), 'exact'],
])('on %s, both eras are served, and no integer is silently changed', async (_name, mount, integers) => {
  const url = await mount(await gatewayOn());
  for (const era of ERAS) expect(textOf(await (await connectHost(era, { url })).call('who'))).toBe('raw');
  const session = { 'mcp-session-id': (await post(url, INITIALIZE)).headers['mcp-session-id'] };
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"line","arguments":{"id":${ID}}}}`;
  const { result, error } = await post(url, body, session);
  expect(error?.message ?? textOf(result)).toContain(integers === 'exact' ? ID : 'rounded a large integer');
});

test('behind express.json(), a large number passes by the rule of the adapters', async () => {
  const properties = { atoms: { type: 'number' }, wei: { type: 'integer' } };
  const server = localServer('lab', [{ name: 'count', inputSchema: { type: 'object', properties } }]);
  const gateway = createGateway(await managerOf([server]));
  onTestFinished(() => gateway.close());
  const url = await behind(express.json())(gateway);
  const session = { 'mcp-session-id': (await post(url, INITIALIZE)).headers['mcp-session-id'] };
  const call = async (args) => {
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"count","arguments":${args}}}`;
    const { result, error } = await post(url, body, session);
    return error?.message ?? textOf(result);
  };
  expect(await call('{"atoms":6.022e23,"more":[-1.5E+300]}')).toBe('lab ran count');
  expect(await call('{"atoms":602214076123456789012345}')).toContain('rounded a large integer');
  // This one is parsed as 1e21.
  expect(await call('{"wei":1000000000000000000001}')).toContain('too large to have arrived exactly');
  expect(server.calls.map(({ args }) => args)).toEqual([{ atoms: 6.022e23, more: [-1.5e300] }]);
});

test.each(ERAS)('the manager’s middleware, confirmation and interceptors apply to a %s client', async (era) => {
  const seen = [];
  const gateway = await gatewayOn({
    middleware: (call, next) => seen.push(`middleware ${call.context.request.headers['x-user']}`) && next(),
    confirmation: { requestConfirmation: async ({ toolName }) => seen.push('confirmation') && toolName === 'who' },
    interceptors: [({ method }, next) => (method === 'tools/call' && seen.push('interceptor'), next())],
  });
  const url = await listenOn(createServer(gateway.handle));
  const { call } = await connectHost(era, { url }, { headers: { 'x-user': 'u1' } });
  expect(textOf(await call('who'))).toBe('raw');
  expect(await call('raw__line')).toMatchObject({ isError: true });
  expect(seen).toEqual(['middleware u1', 'confirmation', 'interceptor', 'middleware u1', 'confirmation']);
});

test('other hosts and origins are served once they are allowed, and a closed gateway answers 503', async () => {
  const gateway = await gatewayOn(
    {},
    { allowedHosts: ['MCP.example.com'], allowedOrigins: ['https://app.example.org'] },
  );
  const url = await listenOn(createServer(gateway.handle));
  const statusWith = async (headers) => (await post(url, INITIALIZE, headers)).status;
  expect(await statusWith({ host: 'mcp.example.com:443', origin: 'https://app.example.org' })).toBe(200);
  expect(await statusWith({ host: 'other.example.com' })).toBe(403);
  expect(await statusWith({ origin: 'https://app.example.org:8443' })).toBe(403);
  await gateway.close();
  expect(await statusWith({})).toBe(503);
});

test('a gateway whose manager has closed answers 503', async () => {
  const manager = testManager();
  const url = await listenOn(createServer(createGateway(manager).handle));
  await manager.close();
  expect((await postStateless(url, 'tools/list')).status).toBe(503);
});

test.each([
  [undefined, {}, 'needs a ClientManager'],
  [{ pool: {} }, {}, 'needs a ClientManager'],
  ['manager', { maxSessions: 0 }, '"maxSessions"'],
  ['manager', { idleTimeout: Number.NaN }, '"idleTimeout"'],
  ['manager', { search: true, tools: () => ({}) }, 'not both'],
])('the source %j with the options %j is refused', (source, options, cause) => {
  expect(() => createGateway(source === 'manager' ? testManager() : source, options)).toThrow(cause);
});

describe('in front of a pool', () => {
  const as = (user) => ({ headers: { 'x-user': user } });

  async function poolGateway(poolOptions = {}, options = {}) {
    const { logger, warnings } = recordingLogger();
    const servers = (user) => ({ own: rawServer([user]) });
    const pool = new TenantPool({ ...gatewayHandlers, confirmation: 'allow', logger, servers, ...poolOptions });
    onTestFinished(() => pool.close());
    const tenantOf = async ({ headers }) => {
      if (headers['x-user'] === 'broken') throw new Error('The accounts database is down.');
      return headers['x-user'];
    };
    const gateway = createGateway({ pool, tenantOf }, { logger, ...options });
    onTestFinished(() => gateway.close());
    return { pool, warnings, url: await listenOn(createServer(gateway.handle)) };
  }

  test.each(ERAS)('each %s client gets its tenant’s servers, and a stranger gets none', async (era) => {
    const { url, pool, warnings } = await poolGateway();
    for (const user of ['u1', 'u2'])
      expect(textOf(await (await connectHost(era, { url }, as(user))).call('who'))).toBe(user);
    expect(await post(url, INITIALIZE)).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
    expect((await post(url, INITIALIZE, as('').headers)).status).toBe(401);
    expect(await post(url, INITIALIZE, as('broken').headers)).toMatchObject({
      status: 500,
      error: { message: 'Internal error.' },
    });
    expect(warnings()).toEqual([expect.stringContaining('database is down')]);
    expect(pool.size).toBe(2);
  });

  test('a tenant can neither use, end nor crowd out another’s session', async () => {
    const { url } = await poolGateway({ servers: undefined }, { maxSessions: 1 });
    const id = (await post(url, INITIALIZE, as('u1').headers)).headers['mcp-session-id'];
    const headersOf = (user) => ({ ...as(user).headers, 'mcp-session-id': id, accept: '*/*' });
    expect((await post(url, INITIALIZE, as('u2').headers)).status).toBe(200);
    expect((await post(url, { method: 'ping' }, headersOf('u2'))).status).toBe(404);
    for (const method of ['GET', 'DELETE'])
      expect((await fetch(url, { method, headers: headersOf('u2') })).status).toBe(404);
    expect((await post(url, { method: 'ping' }, headersOf('u1'))).status).toBe(200);
  });

  test('a tenant cannot answer another’s question on a shared server', async () => {
    const { url } = await poolGateway({
      servers: undefined,
      sharedServers: { era: (await eraServer('stateless')).config },
    });
    const ask = (user, more?) =>
      postStateless(url, 'tools/call', { name: 'ask', ...more }, { capabilities: { elicitation: {} }, ...as(user) });
    const { requestState } = (await ask('u1')).result;
    const answered = { requestState, inputResponses: { only: accept('me') } };
    expect((await ask('u2', answered)).error.code).toBe(-32602);
    expect(jsonOf((await ask('u1', answered)).result).content.answer).toBe('me');
  });

  test('a session outlives its tenant’s manager, and is told that the lists may have changed', async () => {
    const { url, pool } = await poolGateway();
    const { call, heard } = await connectHost('handshake', { url }, as('u1'));
    await pool.evict('u1');
    await expect.poll(() => heard('tools/list_changed').length).toBeGreaterThan(0);
    expect(textOf(await call('who'))).toBe('u1');
  });

  test('an idle session does not keep its tenant open', async () => {
    const { url, pool } = await poolGateway({ idleTimeout: 100 });
    const { headers } = await post(url, INITIALIZE, as('u1').headers);
    await expect.poll(() => pool.size).toBe(0);
    const session = { ...as('u1').headers, 'mcp-session-id': headers['mcp-session-id'] };
    expect(textOf((await post(url, { method: 'tools/call', params: { name: 'who' } }, session)).result)).toBe('u1');
  });
});

test('the example keeps each user’s memory apart, and denies what its rule denies', async () => {
  const options = { cwd: projectRoot, env: { ...process.env, PORT: '0' } };
  const child = spawn(process.execPath, ['--import', 'tsx', 'examples/per-user-gateway.ts'], options);
  onTestFinished(() => void child.kill());
  const lines = [];
  for await (const line of createInterface({ input: child.stdout })) if (lines.push(line) === 3) break;
  const url = lines[0].split(' ').at(-1);
  const connect = (era, line) => connectHost(era, { url }, { headers: { authorization: line.split(': ')[1] } });
  const [first, second] = [await connect('handshake', lines[1]), await connect('stateless', lines[2])];
  await first.call('create_entities', { entities: [{ name: 'kettle', entityType: 'thing', observations: [] }] });
  expect(await first.call('delete_entities', { entityNames: ['kettle'] })).toMatchObject({ isError: true });
  expect(textOf(await first.call('read_graph'))).toContain('kettle');
  expect(textOf(await second.call('read_graph'))).not.toContain('kettle');
});
