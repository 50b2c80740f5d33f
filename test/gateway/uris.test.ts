import { createServer } from 'node:http';
import { TenantPool } from 'mcp-patchbay';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ERAS } from '../eras/support.js';
import { tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';
import { APPS, connectHost, listenOn, postStateless, startGateway, TASKS } from './support.js';

const REPORT = 'file:///report.csv';
const linkTo = (uri) => ({ type: 'resource_link', uri, name: 'link' });
const listing = (...uris) => ({ resources: uris.map((uri) => ({ uri, name: 'listed' })) });
const offering = (...templates) => ({
  resourceTemplates: templates.map((uriTemplate) => ({ uriTemplate, name: 't' })),
});

/** A read gives the server's name and the URI that it was asked for. Its tool and prompt `give` what they are given. */
async function server(label, fields = {}) {
  const answers = {
    'resources/read': ({ uri }) => ({
      contents: [uri, `${uri}/part`].map((at) => ({ uri: at, text: `${label} ${uri}` })),
    }),
    'tools/call': ({ arguments: { content = [], uris = [] } }) => ({ content: [...content, ...uris.map(linkTo)] }),
    'prompts/get': ({ arguments: { uri } }) => ({ messages: [{ role: 'user', content: linkTo(uri) }] }),
    'completion/complete': ({ ref }) => ({ completion: { values: [`${label} ${ref.uri}`] } }),
  };
  const name = `${label}_gives`;
  return startPuppet({
    label,
    answers,
    tools: [name],
    prompts: [{ name }],
    capabilities: { completions: {} },
    ...fields,
  });
}

async function gatewayFor(fieldsByServer, options = {}) {
  const entries = await Promise.all(
    Object.entries(fieldsByServer).map(async ([name, fields]) => [name, await server(name, fields)] as const),
  );
  const gateway = await startGateway(Object.fromEntries(entries.map(([name, one]) => [name, one.config()])), options);
  await gateway.started;
  return { ...gateway, servers: Object.fromEntries(entries) };
}

async function hostOf(era, gateway, options = {}) {
  const host = await connectHost(era, gateway, { capabilities: APPS, ...options });
  const { client, call } = host;
  return {
    ...host,
    link: async (from, uri) => (await call(`${from}_gives`, { uris: [uri] })).content[0].uri,
    read: async (uri) => (await client.readResource({ uri })).contents[0].text,
    listed: async () => (await client.listResources()).resources.map(({ uri }) => uri),
    templates: async () => (await client.listResourceTemplates()).resourceTemplates.map((one) => one.uriTemplate),
  };
}

describe.each(ERAS)('for a %s client', (era) => {
  async function connect(fieldsByServer, options = {}) {
    const gateway = await gatewayFor(fieldsByServer, options);
    return { ...gateway, ...(await hostOf(era, gateway)) };
  }

  test('a link, an embedded resource and a prompt’s link lead to their server, past another’s template', async () => {
    const { client, call, link, read, templates } = await connect({ a: offering('file:///{name}'), b: {} });
    const embedded = { type: 'resource', resource: { uri: REPORT, text: 'old' } };
    const uris = [
      await link('b', REPORT),
      (await call('b_gives', { content: [embedded] })).content[0].resource.uri,
      (await client.getPrompt({ name: 'b_gives', arguments: { uri: REPORT } })).messages[0].content.uri,
    ];
    for (const uri of uris) expect(await read(uri)).toBe(`b ${REPORT}`);
    // Until the template has been given out, the plain URI could only have come from B's own words.
    await expect(read(REPORT)).rejects.toMatchObject({ code: -32602 });
    expect(await templates()).toEqual(['file:///{name}']);
    expect(await read(REPORT)).toBe(`a ${REPORT}`);
  });

  test('a URI that two servers list is read and watched at each', async () => {
    const { client, servers, listed, read, watch, heard } = await connect({
      a: listing(REPORT),
      'b/ü': listing(REPORT),
    });
    const [first, second] = await listed();
    expect([first, new URL(second).href]).toEqual([REPORT, second]);
    expect([await read(first), await read(second)]).toEqual([`a ${REPORT}`, `b/ü ${REPORT}`]);
    const [whole, part] = (await client.readResource({ uri: second })).contents;
    expect([whole.uri, await read(part.uri)]).toEqual([second, `b/ü ${REPORT}/part`]);

    await watch(second);
    await expect.poll(() => servers['b/ü'].paramsOf('resources/subscribe')).toMatchObject([{ uri: REPORT }]);
    servers['b/ü'].notify('notifications/resources/updated', { uri: REPORT });
    await expect.poll(() => heard('resources/updated')).toMatchObject([{ params: { uri: second } }]);
    expect(servers.a.paramsOf('resources/subscribe')).toEqual([]);
  });

  test.each([
    ['the same template', offering('db://{table}/{id}')],
    ['a narrower template', offering('db://users/{id}')],
    ['a wider template', offering('db://{+path}')],
    ['one of its URIs', listing('db://users/7')],
  ])('a template is read and completed at its server, where another has %s', async (_case, b) => {
    const { client, templates, listed, read } = await connect({ a: offering('db://{table}/{id}'), b });
    const shown = [...(await templates()), ...(await listed())];
    const expand = (uri) => uri.replace('{table}', 'users').replace('{id}', '7').replace('{+path}', 'users/7');
    expect(await Promise.all(shown.map(expand).map(read))).toEqual(['a db://users/7', 'b db://users/7']);
    const request = (uri) => ({ ref: { type: 'ref/resource', uri }, argument: { name: 'id', value: '' } });
    const { completion } = await client.complete(request(shown[0]));
    expect(completion.values).toEqual(['a db://{table}/{id}']);
  });

  test('each tool’s view is read from its own server, and is still a ui:// URI', async () => {
    const view = 'ui://widget/main.html';
    const _meta = { ui: { resourceUri: view }, 'ui/resourceUri': view, 'openai/outputTemplate': view };
    const { client, read } = await connect({
      a: { tools: [tool('x', { _meta })] },
      b: { tools: [tool('y', { _meta })] },
    });
    const [first, second] = (await client.listTools()).tools.map((one) => one._meta);
    const uri = second.ui.resourceUri;
    expect([first, second]).toEqual([
      _meta,
      { ui: { resourceUri: uri }, 'ui/resourceUri': uri, 'openai/outputTemplate': uri },
    ]);
    expect(uri).toMatch(/^ui:\/\//);
    expect([await read(view), await read(uri)]).toEqual([`a ${view}`, `b ${view}`]);
  });

  test('with no clash, every URI stays as it is', async () => {
    const { listed, templates, link, read } = await connect({
      a: { ...listing('db://a'), ...offering('repo://{name}/issues') },
      b: { ...listing('db://b'), ...offering('repo://{name}/pulls') },
    });
    expect([...(await listed()), ...(await templates())]).toEqual([
      'db://a',
      'db://b',
      'repo://{name}/issues',
      'repo://{name}/pulls',
    ]);
    expect([await link('b', REPORT), await read(REPORT)]).toEqual([REPORT, `b ${REPORT}`]);
  });
});

test('of a URI that two servers link to in turn, each link leads to its own, and its tool takes it back', async () => {
  const gateway = await gatewayFor({ a: {}, b: {} });
  const { link, read, call } = await hostOf('handshake', gateway);
  const uris = [await link('b', REPORT), await link('a', REPORT), await link('b', REPORT)];
  expect(await Promise.all(uris.map(read))).toEqual([`b ${REPORT}`, `a ${REPORT}`, `b ${REPORT}`]);
  await call('a_gives', { files: [{ at: uris[1] }] });
  expect(gateway.servers.a.paramsOf('tools/call').at(-1).arguments).toEqual({ files: [{ at: REPORT }] });
});

test('a URI stays with its server when another comes to offer it, and when its own is gone', async () => {
  const gateway = await gatewayFor({ a: {}, b: { ...listing('db://one'), ...offering('note://{id}') } });
  const { link, read, listed, templates } = await hostOf('handshake', gateway);
  await Promise.all([link('b', REPORT), listed(), templates()]);
  Object.assign(gateway.servers.a, listing('db://one', 'note://7'), offering('file:///{name}'));
  gateway.servers.a.notify('notifications/resources/list_changed');
  await expect.poll(listed).toHaveLength(3);
  await expect.poll(templates).toHaveLength(2);
  const held = [REPORT, 'db://one', 'note://7'];
  expect(await Promise.all(held.map(read))).toEqual(held.map((uri) => `b ${uri}`));
  const ofA = [(await templates())[0].replace('{name}', 'report.csv'), ...(await listed()).slice(0, 2)];
  expect(await Promise.all(ofA.map(read))).toEqual(held.map((uri) => `a ${uri}`));

  await gateway.manager.removeClient('b');
  for (const uri of held) await expect(read(uri)).rejects.toMatchObject({ code: -32602 });
});

test.each([
  ['one server, whose URIs all stay as they are', {}],
  ['two servers', listing('db://a')],
])('no number of links makes one lead elsewhere, with %s', async (_case, a) => {
  const { link, read, call, listed } = await hostOf('handshake', await gatewayFor({ a, b: {} }));
  const isAlone = (await listed()).length === 0;
  const first = await link('b', REPORT);
  await call('b_gives', { uris: Array.from({ length: 11_000 }, (_, index) => `x:${index}`.padEnd(800, '.')) });
  const long = 'x:'.padEnd(5000, 'last');
  const last = await link('b', long);
  expect(last === long).toBe(isAlone);
  const uris = [await link('a', REPORT), await link('a', long), first, last];
  expect(await Promise.all(uris.map(read))).toEqual([`a ${REPORT}`, `a ${long}`, `b ${REPORT}`, `b ${long}`]);
});

test('a qualified URI needs no memory, and one server cannot give out another’s', async () => {
  const servers = { a: offering('file:///{name}'), b: {} };
  const uri = await (await hostOf('handshake', await gatewayFor(servers))).link('b', REPORT);
  const { read, link } = await hostOf('handshake', await gatewayFor(servers));
  expect(await read(uri)).toBe(`b ${REPORT}`);
  expect(await read(await link('a', uri))).toBe(`a ${uri}`);
});

test('after a restart, a URI does not fall to the second server while the first is down', async () => {
  const [a, b] = [await server('a', listing(REPORT)), await server('b', listing(REPORT))];
  const stateDir = tempDir();
  async function start() {
    const manager = testManager({ stateDir });
    await manager.initializeFromConfig({ a: a.config(), b: b.config() }, 'lenient', { fromCache: true });
    const gateway = createGateway(manager);
    onTestFinished(() => gateway.close());
    return { manager, ...(await hostOf('handshake', { url: await listenOn(createServer(gateway.handle)) })) };
  }
  const before = await start();
  const [first, second] = await before.listed();
  await before.manager.close();
  a.stop();
  const { read, listed } = await start();
  await listed();
  expect(await read(second)).toBe(`b ${REPORT}`);
  await expect(read(first)).rejects.toThrow('"a"');
});

test('links to the web stay as they are from servers that have no resources', async () => {
  const plain = { capabilities: { resources: undefined } };
  const { link } = await hostOf('handshake', await gatewayFor({ a: plain, b: plain }));
  const page = 'https://example.com/page';
  expect([await link('a', page), await link('b', page)]).toEqual([page, page]);
});

test.each([
  [
    'search',
    { search: true },
    ['use_tool_from_server', { server_name: 'b', tool_name: 'b_gives', tool_input: { uris: [REPORT] } }],
  ],
  [
    'code',
    { tools: (manager) => new CodeMode(manager) },
    ['run_code', { code: `return await tools.b.b_gives({ uris: ['${REPORT}'] })` }],
  ],
])('in %s mode, a link leads to its server', async (_mode, options, [name, args]) => {
  const { call, read } = await hostOf('handshake', await gatewayFor({ a: offering('file:///{name}'), b: {} }, options));
  const result = await call(name, args);
  expect(await read(result.content[0].uri ?? textOf(result))).toBe(`b ${REPORT}`);
});

test('a link in a task’s result leads to its server, also through a later gateway', async () => {
  const task = { taskId: 'one', createdAt: new Date().toISOString(), ttlMs: null, pollIntervalMs: 10 };
  const answers = {
    'tools/call': () => ({ resultType: 'task', status: 'working', ...task }),
    'tasks/get': () => ({ ...task, status: 'completed', result: { content: [linkTo(REPORT)] } }),
  };
  const a = await server('a', offering('file:///{name}'));
  const b = await server('b', { era: 'stateless', capabilities: TASKS, answers });
  let taskId;
  for (const _gateway of ['first', 'later']) {
    const { url, started } = await startGateway({ a: a.config(), b: b.config() });
    await started;
    const send = async (method, params) => (await postStateless(url, method, params, { capabilities: TASKS })).result;
    taskId ??= (await send('tools/call', { name: 'b_gives' })).taskId;
    await expect.poll(() => send('tasks/get', { taskId })).toHaveProperty('status', 'completed');
    const [{ uri }] = (await send('tasks/get', { taskId })).result.content;
    expect((await send('resources/read', { uri })).contents[0].text).toBe('b');
  }
});

test('a tenant’s links outlast its manager but not a purge, and are nothing to another tenant', async () => {
  const [a, b] = [await server('a'), await server('b')];
  const servers = () => ({ a: a.config(), b: b.config() });
  const pool = new TenantPool({ ...gatewayHandlers, confirmation: 'allow', servers });
  const gateway = createGateway({ pool, tenantOf: ({ headers }) => String(headers['x-user']) });
  onTestFinished(() => gateway.close().then(() => pool.close()));
  const url = await listenOn(createServer(gateway.handle));
  const [ann, bob] = await Promise.all(
    ['ann', 'bob'].map((user) => hostOf('handshake', { url }, { headers: { 'x-user': user } })),
  );
  expect([await ann.link('b', REPORT), await bob.link('a', REPORT)]).toEqual([REPORT, REPORT]);
  await pool.evict('ann');
  await ann.link('a', REPORT);
  expect([await ann.read(REPORT), await bob.read(REPORT)]).toEqual([`b ${REPORT}`, `a ${REPORT}`]);
  await pool.evict('ann');
  await pool.purge('ann');
  expect(await ann.link('a', REPORT)).toBe(REPORT);
});
