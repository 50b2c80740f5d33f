import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { PatchbayError } from 'mcp-patchbay';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { ERAS } from '../support/eras.js';
import { projectRoot, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { form, text, tool } from '../support/puppet.js';
import { APPS, connectHost, envelope, INITIALIZE, post } from './support.js';
import { as, binding, CRM, sender, serve, startServer, startTeam } from './toolset-support.js';

const CODE = { tools: (toolset) => new CodeMode(toolset) };
const NO_REFUND = { exclude: [{ tool: 'refund' }] };
/** A result or an error as text, without the request's id. */
const outcomeOf = (promise) =>
  promise.then(JSON.stringify, ({ code, message }) => `${code} ${message.replace(/"id":\d+/, '')}`);

describe.each(ERAS)('with toolsetOf, a client of the %s era', (era) => {
  it('lists and calls its own tools, with its own bound values', async () => {
    const renamed = { server: 'crm', tool: 'find', name: 'lookup', examples: ['who is this'], bind: { account: 'A' } };
    const team = await startTeam({
      a: { include: CRM, ...NO_REFUND, overrides: [renamed] },
      b: binding('B'),
      c: binding('C'),
    });
    const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((user) => connectHost(era, team, as(user))));
    const { tools } = await a.client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(['lookup', 'ask', 'export', 'audit']);
    expect(tools[0]).toEqual(
      tool('lookup', { inputSchema: { type: 'object', properties: { query: { type: 'string' } } } }),
    );
    const results = await Promise.all([
      a.call('lookup', { account: 'B' }),
      b.call('refund'),
      c.call('refund', { account: 'B' }),
    ]);
    expect(results.map(textOf)).toEqual(['crm:find:A', 'crm:refund:B', 'crm:refund:C']);
    for (const name of ['refund', 'crm__refund', 'unlock', 'vault__unlock'])
      await expect(a.call(name)).rejects.toMatchObject({ code: -32602 });
  });

  it('sees nothing of a hidden server, whatever another user was given first', async () => {
    const team = await startTeam({ admin: {}, a: { include: CRM } });
    const admin = (await connectHost(era, team, as('admin'))).client;
    const lists = async (client) => [
      (await client.listResources()).resources.map(({ uri }) => uri),
      (await client.listResourceTemplates()).resourceTemplates.map(({ uriTemplate }) => uriTemplate),
    ];
    const whole = await lists(admin);
    expect(whole[1]).toEqual(['x://users/{id}', 'mcp://patchbay/crm/x://users/{id}']);

    const { client } = await connectHost(era, team, as('a'));
    const shown = [client.getInstructions(), client.getServerCapabilities(), await client.listPrompts()];
    expect(JSON.stringify(shown)).toMatch(/How to use crm.*com.example\/crm.*crm_prompt/);
    expect(JSON.stringify(shown)).not.toContain('vault');
    expect(await lists(client)).toEqual([['x://note', 'x://crm'], ['x://users/{id}']]);
    const complete = (uri) =>
      client.complete({ ref: { type: 'ref/resource', uri }, argument: { name: 'id', value: '' } });
    expect((await complete('x://users/{id}')).completion.values).toEqual(['crm']);
    for (const uri of ['x://note', 'x://users/7']) {
      expect((await client.readResource({ uri })).contents).toEqual([{ uri, text: 'crm' }]);
      expect((await admin.readResource({ uri })).contents).toEqual([{ uri, text: 'vault' }]);
    }
    expect(await lists(admin)).toEqual(whole);

    const received = team.vault.received.length;
    for (const attempt of [
      (server) => client.readResource({ uri: `x://${server}` }),
      (server) => client.readResource({ uri: `mcp://patchbay/${server}/x://note` }),
      (server) => complete(`x://${server}`),
      (server) => complete(`mcp://patchbay/${server}/x://users/{id}`),
      (server) => client.getPrompt({ name: `${server}_prompt` }),
      (server) => client.request({ method: `${server}/open` }, z.object({})),
    ]) {
      expect(await outcomeOf(attempt('vault'))).toBe((await outcomeOf(attempt('vaulx'))).replaceAll('vaulx', 'vault'));
    }
    expect(team.vault.received).toHaveLength(received);
  });

  it('hears only of what it is shown', async () => {
    const team = await startTeam({ admin: {}, a: { include: CRM } });
    const [admin, a] = [await connectHost(era, team, as('admin')), await connectHost(era, team, as('a'))];
    for (const host of [admin, a]) for (const uri of ['x://vault', 'x://crm']) await host.watch(uri);
    await expect
      .poll(() => [team.vault, team.crm].map((server) => server.paramsOf('resources/subscribe').length))
      .toEqual([1, 1]);
    const changes = a.heard('list_changed').length;
    const before = admin.heard('tools/list_changed').length;
    team.vault.notify('notifications/resources/updated', { uri: 'x://vault' });
    team.vault.announceTools(['unlock', 'lock']);
    await expect.poll(() => admin.heard('tools/list_changed').length).toBeGreaterThan(before);
    await a.toolNames();
    team.crm.notify('notifications/resources/updated', { uri: 'x://crm' });
    await expect.poll(() => a.heard('updated').map(({ params }) => params.uri)).toEqual(['x://crm']);
    expect(a.heard('list_changed')).toHaveLength(changes);
    team.crm.announceTools(['find']);
    await expect.poll(() => a.heard('list_changed').length).toBe(changes + 1);
    expect(team.crm.paramsOf('resources/subscribe')).toHaveLength(1);
  });

  it('searches and uses only its own tools', async () => {
    const team = await startTeam({ a: binding('A', NO_REFUND), b: binding('B') }, { search: true });
    const [a, b] = [await connectHost(era, team, as('a')), await connectHost(era, team, as('b'))];
    const use = (host, tool_name, server_name = 'crm') =>
      host.call('use_tool_from_server', { server_name, tool_name, tool_input: { account: 'X' } });
    expect([textOf(await use(b, 'refund')), textOf(await use(a, 'find'))]).toEqual(['crm:refund:B', 'crm:find:A']);
    expect([await use(a, 'refund'), await use(a, 'unlock', 'vault')]).toMatchObject([
      { isError: true },
      { isError: true },
    ]);
    const found =
      textOf(await a.call('search_mcp_tools', { query: 'find refund unlock' })) +
      textOf(await a.call('list_mcp_servers'));
    expect(found).toContain('find');
    expect(found).not.toMatch(/refund|unlock|vault|account/);
  });

  it('runs programs on its own toolset', async () => {
    const team = await startTeam({ a: binding('A', NO_REFUND), b: binding('B') }, CODE);
    const [a, b] = [await connectHost(era, team, as('a')), await connectHost(era, team, as('b'))];
    const run = (host, name) => host.call('run_code', { code: `return await tools.crm.${name}({ account: 'X' });` });
    expect(textOf(await run(b, 'refund'))).toContain('crm:refund:B');
    expect(textOf(await run(a, 'find'))).toContain('crm:find:A');
    expect(await run(a, 'refund')).toMatchObject({ isError: true });
  });

  it('answers a question of its own call, though each request has a new context', async () => {
    const users = {
      get a() {
        return binding(({ context }) => context.user, { context: { user: 'A' } });
      },
    };
    const { call } = await connectHost(era, await startTeam(users), {
      ...as('a'),
      onElicitation: () => ({ action: 'decline' }),
    });
    expect(textOf(await call('ask'))).toBe('crm:ask:A:decline');
  });
});

describe('a session', () => {
  it('follows its user’s rights as they shrink and grow', async () => {
    const users = { a: {} };
    const team = await startTeam(users);
    const { call, heard, watch, toolNames } = await connectHost('handshake', team, as('a'));
    await watch('x://vault');
    await expect.poll(() => team.vault.paramsOf('resources/subscribe')).toHaveLength(1);
    expect(textOf(await call('unlock'))).toContain('vault:unlock');
    const before = heard('tools/list_changed').length;
    users.a = { include: CRM };
    await expect(call('unlock')).rejects.toMatchObject({ code: -32602 });
    await expect.poll(() => heard('tools/list_changed')).toHaveLength(before + 1);
    await expect.poll(() => team.vault.paramsOf('resources/unsubscribe')).toHaveLength(1);
    users.a = {};
    expect(await toolNames()).toContain('unlock');
    await expect.poll(() => team.vault.paramsOf('resources/subscribe')).toHaveLength(2);
  });

  it('keeps its active server, with the tools and values of each request', async () => {
    const users = { a: binding('A') };
    const { call, toolNames, heard } = await connectHost(
      'handshake',
      await startTeam(users, { search: true }),
      as('a'),
    );
    const before = heard('tools/list_changed').length;
    await call('connect_to_mcp_server', { server_name: 'crm' });
    await expect.poll(() => heard('tools/list_changed').length).toBeGreaterThan(before);
    expect(textOf(await call('refund'))).toBe('crm:refund:A');
    users.a = binding('B', NO_REFUND);
    expect(textOf(await call('find'))).toBe('crm:find:B');
    expect(await toolNames()).not.toContain('refund');
    users.a = { include: [{ server: 'vault' }] };
    expect(await toolNames()).not.toContain('find');
    for (const name of ['get_active_mcp_server', 'list_mcp_servers', 'disconnect_from_mcp_server'])
      expect(textOf(await call(name))).not.toContain('crm');
  });

  it('binds from the current request, and not from the one that opened it', async () => {
    const fromRequest = binding(({ context }) => context.request.headers['x-user']);
    const team = await startTeam({ a: fromRequest, b: fromRequest });
    const fixed = await serve((await team.pool.get('team')).toolset(fromRequest));
    for (const { url } of [team, fixed]) {
      const id = (await post(url, INITIALIZE, { 'x-user': 'a' })).headers['mcp-session-id'];
      const { result } = await post(
        url,
        { method: 'tools/call', params: { name: 'find' } },
        { 'x-user': 'b', 'mcp-session-id': id },
      );
      expect(textOf(result)).toBe('crm:find:b');
    }
  });

  it('sets the log level of its own servers only', async () => {
    const users = { a: { include: CRM } };
    const team = await startTeam(users);
    const { client, call } = await connectHost('handshake', team, as('a'));
    const counts = () => [team.vault, team.crm].map((server) => server.paramsOf('logging/setLevel').length);
    await client.setLoggingLevel('info');
    await expect.poll(counts).toEqual([0, 1]);
    users.a = {};
    await call('unlock');
    await expect.poll(counts).toEqual([1, 1]);
  });

  it('is not told the status of a task whose tool it has lost', async () => {
    const users = { a: binding('A') };
    const team = await startTeam(users);
    const { client, heard } = await connectHost('handshake', team, as('a'));
    const start = (name) => client.request({ method: 'tools/call', params: { name, task: {} } }, z.any());
    await start('export');
    const { taskId } = (await start('audit')).task;
    users.a = binding('A', { exclude: [{ tool: 'export' }] });
    await client.ping();
    const ended = () =>
      heard('tasks/status').flatMap(({ params }) => (params.status === 'cancelled' ? [params.taskId] : []));
    team.crm.tasks[0].status = 'cancelled';
    const polls = () => team.crm.paramsOf('tasks/get').filter((params) => params.taskId === 'task-1').length;
    // The other task is polled as often, so by its third poll the first one's end is known.
    const before = polls();
    await expect.poll(polls).toBeGreaterThan(before + 2);
    team.crm.tasks[1].status = 'cancelled';
    await expect.poll(ended).toEqual([taskId]);
  });

  it('cannot answer the question of a tool that it has lost', async () => {
    const users = { a: binding('A') };
    const onElicitation = () => (
      (users.a = binding('A', { exclude: [{ tool: 'ask' }] })), { action: 'accept', content: {} }
    );
    const { call } = await connectHost('handshake', await startTeam(users), { ...as('a'), onElicitation });
    expect(textOf(await call('ask'))).toMatch(/^crm:ask:A:(cancel|error)$/);
  });
});

it('counts the programs of all requests against one maxConcurrent', async () => {
  const tools = (toolset) => new CodeMode(toolset, { maxConcurrent: 1 });
  const team = await startTeam({ a: binding('A') }, { tools });
  const other = await serve(await team.pool.get('team'), { tools });
  let finish;
  const gate = new Promise((resolve) => (finish = resolve));
  team.crm.answers['tools/call'] = ({ arguments: { query } }) => (query === 'held' ? gate : text('done'));
  const queries = () => team.crm.paramsOf('tools/call').map((params) => params.arguments.query);
  const run = ({ url }, query) =>
    sender(url, 'a')('tools/call', {
      name: 'run_code',
      arguments: { code: `await tools.crm.find({ query: '${query}' });` },
    });
  const held = run(team, 'held');
  await expect.poll(queries).toEqual(['held']);
  const queued = run(team, 'queued');
  // Programs that start later, on a gateway with a free slot, overtake it.
  for (let count = 0; count < 3; count++) await run(other, 'later');
  expect(queries()).not.toContain('queued');
  finish(text('done'));
  await Promise.all([held, queued]);
  expect(queries().at(-1)).toBe('queued');
});

describe('a gateway on one toolset', () => {
  async function setUp(tools, options) {
    const crm = await startServer('crm', tools);
    const manager = testManager(gatewayHandlers);
    await manager.connectServer('crm', crm.config());
    return { crm, manager, toolset: manager.toolset(options) };
  }

  it.each(ERAS)('lets a view of the %s era call only what the set has', async (era) => {
    const inputSchema = { type: 'object', properties: { account: { type: 'string' } } };
    const forViews = (name) => tool(name, { inputSchema, _meta: { ui: { visibility: ['app'] } } });
    const overrides = [
      { bind: { account: 'A' } },
      { server: 'crm', tool: 'find', name: 'lookup' },
      { server: 'crm', tool: 'poll', name: 'check' },
    ];
    const { toolset } = await setUp(['find', forViews('poll'), forViews('refund')], { ...NO_REFUND, overrides });
    const { call, toolNames } = await connectHost(era, await serve(toolset), { capabilities: APPS });
    expect(await toolNames()).toEqual(['lookup', 'poll']);
    const results = await Promise.all(['find', 'lookup', 'poll'].map((name) => call(name, { account: 'X' })));
    expect(results.map(textOf)).toEqual(['crm:find:A', 'crm:find:A', 'crm:poll:A']);
    for (const name of ['refund', 'crm__refund', 'check'])
      await expect(call(name)).rejects.toMatchObject({ code: -32602 });
  });

  it('keeps a view’s tool apart from another server’s tool of the name that an override gives', async () => {
    const forViews = (name) => tool(name, { _meta: { ui: { visibility: ['app'] } } });
    const overrides = [{ server: 'crm', tool: 'poll', name: 'check' }];
    const { manager, toolset } = await setUp([forViews('poll')], { overrides });
    await manager.connectServer('vault', (await startServer('vault', [forViews('check')])).config());
    const { call, toolNames } = await connectHost('stateless', await serve(toolset), { capabilities: APPS });
    const ran = await Promise.all((await toolNames()).map(async (name) => textOf(await call(name))));
    expect(ran).toEqual(['crm:poll:undefined', 'vault:check:undefined']);
  });

  it('does not take clients that share the set’s context for one caller', async () => {
    const { crm, toolset } = await setUp(['find'], { context: {} });
    const target = await serve(toolset);
    const asked = [];
    const onElicitation = ({ message }) => (asked.push(message), { action: 'decline' });
    let finish;
    const gate = new Promise((resolve) => (finish = resolve));
    crm.answers['tools/call'] = () => gate;
    const hosts = [
      await connectHost('handshake', target, { onElicitation }),
      await connectHost('handshake', target, { onElicitation }),
    ];
    const calls = hosts.map(({ call }) => call('find'));
    await expect.poll(() => crm.paramsOf('tools/call')).toHaveLength(2);
    expect((await crm.ask('elicitation/create', form('Whose?'))).result).toEqual({ action: 'cancel' });
    expect(asked).toEqual([]);
    finish(text('done'));
    await Promise.all(calls);
  });

  it.each(ERAS)('serves a client of the %s era on stdio', async (era) => {
    const crm = await startServer('crm', ['find', 'refund']);
    const settings = [crm.config(), binding('A', NO_REFUND)].map((value) => JSON.stringify(value));
    const args = [join(projectRoot, 'test/gateway/toolset-stdio.mjs'), ...settings];
    const { call, toolNames } = await connectHost(era, { command: process.execPath, args });
    expect(await toolNames()).toEqual(['find']);
    expect(textOf(await call('find', { account: 'B' }))).toBe('crm:find:A');
    await expect(call('refund')).rejects.toMatchObject({ code: -32602 });
  });

  it('serves streams, as does a pool with toolsetOf', async () => {
    const options = binding(({ context }) => context.user, { ...NO_REFUND, context: { user: 'A' } });
    const { crm, toolset } = await setUp(['find', 'refund'], options);
    const pool = testPool({ sharedServers: { crm: crm.config() } });
    for (const [source, tenant] of [
      [toolset],
      [{ pool, tenantOf: () => undefined, toolsetOf: (manager) => manager.toolset(options) }, 'team'],
    ]) {
      const [input, output] = [new PassThrough(), new PassThrough()];
      const served = (await serve(source)).gateway.serveStreams(input, output, { tenant });
      const lines = createInterface({ input: output })[Symbol.asyncIterator]();
      const call = async (name) => {
        input.write(
          `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, _meta: envelope() } })}\n`,
        );
        return JSON.parse((await lines.next()).value);
      };
      expect(textOf((await call('find')).result)).toBe('crm:find:A');
      expect((await call('refund')).error.code).toBe(-32602);
      input.end();
      await served;
    }
  });
});

describe('a toolsetOf that gives no toolset of the tenant', () => {
  it.each([
    ['nothing', 403, () => undefined],
    ['null', 403, () => null],
    ['options', 500, () => ({ include: CRM })],
    ['true', 500, () => true],
    ['another tenant’s', 500, async (pool) => (await pool.get('secret')).toolset({})],
    ['another pool’s', 500, async () => (await testPool().get('team')).toolset({})],
    ['an error', 500, () => Promise.reject(new Error('secret'))],
    ['an error of ours', 500, () => Promise.reject(new PatchbayError('CLOSED', 'secret'))],
  ])('but %s refuses every request', async (_name, status, give) => {
    const crm = await startServer('crm', ['find']);
    const pool = testPool({ sharedServers: { crm: crm.config() } });
    const toolsetOf = (manager, { headers }) => (headers['x-user'] === 'a' ? manager.toolset({}) : give(pool));
    const { url, gateway, warnings } = await serve({ pool, tenantOf: () => 'team', toolsetOf }, { maxSessions: 1 });
    const session = { 'mcp-session-id': (await post(url, INITIALIZE, { 'x-user': 'a' })).headers['mcp-session-id'] };
    const call = { method: 'tools/call', params: { name: 'find' } };
    for (const response of [
      await post(url, INITIALIZE),
      await post(url, call, session),
      await sender(url)(call.method, call.params),
    ]) {
      expect(response.status).toBe(status);
      expect(response.error.message).toMatch(/^(Internal error|This request may use no tools)\.$/);
      expect(response.headers['mcp-session-id']).toBeUndefined();
    }
    for (const method of ['GET', 'DELETE'])
      expect((await fetch(url, { method, headers: { ...session, accept: 'text/event-stream' } })).status).toBe(status);
    await expect(gateway.serveStreams(new PassThrough(), new PassThrough(), { tenant: 'team' })).rejects.toThrow(
      'toolsetOf',
    );
    expect(crm.paramsOf('tools/call')).toEqual([]);
    expect(warnings().length > 0).toBe(status === 500);
    expect((await post(url, call, { ...session, 'x-user': 'a' })).status).toBe(200);
  });

  it('is refused at the start without a pool, or if it is no function', () => {
    const [manager, toolsetOf] = [testManager(), () => undefined];
    expect(() => createGateway(manager, { toolsetOf })).toThrow('"toolsetOf"');
    expect(() => createGateway({ manager, toolsetOf })).toThrow('only beside "pool"');
    expect(() => createGateway({ pool: testPool(), tenantOf: () => 'a', toolsetOf: manager.toolset({}) })).toThrow(
      '"toolsetOf" to be a function',
    );
  });
});
