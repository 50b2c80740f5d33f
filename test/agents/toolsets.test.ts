import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { generateText, stepCountIs } from 'ai';
import { MemoryStore, ServerManager } from 'mcp-patchbay';
import { anthropicTools, geminiTools, openAIChatTools, openAIResponsesTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { described, localServer, managerOf } from '../search/support.js';
import { nodeServer, officialServer, projectRoot } from '../support/index.js';
import { linkTo } from '../support/link.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { runAgent, scriptedModel } from './scripted.js';

const runNode = async (...args) => (await promisify(execFile)(process.execPath, args, { cwd: projectRoot })).stdout;

const direct = (adapter, itemOf) => async (source, name, input, options?) => {
  const tools = adapter(source, options);
  return JSON.stringify([await tools.definitions(), await tools.run([itemOf(name, input)])]);
};
const aiSdk = (provider) => async (source, name, input, options?) => {
  const { model, requests } = scriptedModel([[name, input]], provider);
  await generateText({ model, prompt: 'Go.', stopWhen: stepCountIs(2), ...(await aiSdkTools(source, options)) });
  return JSON.stringify([requests[0].tools, requests[1].prompt.at(-1)]);
};

/** Each makes one call through a new adapter, and gives the definitions and the result that the model is shown. */
const ADAPTERS = {
  anthropicTools: direct(anthropicTools, (name, input) => ({ type: 'tool_use', id: 'a', name, input })),
  geminiTools: direct(geminiTools, (name, args) => ({ functionCall: { name, args } })),
  openAIChatTools: direct(openAIChatTools, (name, input) => ({ function: { name, arguments: JSON.stringify(input) } })),
  openAIResponsesTools: direct(openAIResponsesTools, (name, input) => ({
    type: 'function_call',
    name,
    arguments: JSON.stringify(input),
  })),
  aiSdkTools: aiSdk('anthropic.messages'),
  'aiSdkTools on Gemini': aiSdk('google.generative-ai'),
  async langChainTools(source, name, input, options?) {
    const tools = await langChainTools(source, options);
    const [{ content }] = await runAgent([[name, input]], { tools });
    return JSON.stringify([tools.map((tool) => [tool.name, tool.description, tool.schema]), content]);
  },
  async langChainMiddleware(source, name, input, options?) {
    let offered;
    const spy = {
      name: 'spy',
      wrapModelCall(request, handler) {
        offered = request.tools.map((tool) => [tool.name, tool.description, tool.schema]);
        return handler(request);
      },
    };
    const [{ content }] = await runAgent([[name, input]], { middleware: [langChainMiddleware(source, options), spy] });
    return JSON.stringify([offered, content]);
  },
};
const call = ADAPTERS.anthropicTools;

/** The same for the faces that name a tool under its server. */
const FACES = {
  ...ADAPTERS,
  async use_tool_from_server(toolset, tool_name, input, options?) {
    const servers = new ServerManager(toolset);
    const use = { server_name: 'crm', tool_name, tool_input: JSON.stringify(input) };
    const shown = [await call(servers, 'search_mcp_tools', { query: 'customer records' })];
    shown.push(await call(servers, 'list_mcp_servers', {}));
    return shown.join() + (await call(servers, 'use_tool_from_server', use, options));
  },
  async 'an active server'(toolset, name, input, options?) {
    const servers = new ServerManager(toolset);
    const connected = await call(servers, 'connect_to_mcp_server', { server_name: 'crm' });
    return connected + (await call(servers, name, input, options));
  },
  async 'code mode'(toolset, name, input, options?) {
    const code = new CodeMode(toolset);
    const lists = [{}, { server: 'crm' }, { query: 'customer records' }].map((args) => call(code, 'find_tools', args));
    const program = `console.log(Object.entries(tools).map(([server, each]) => [server, Object.keys(each)]));
      return tools.crm.${name}(${JSON.stringify(input)})`;
    return (await Promise.all(lists)).join() + (await call(code, 'run_code', { code: program }, options));
  },
};

async function setUp() {
  const properties = { text: { type: 'string' }, limit: { type: 'integer' }, 'org[id]': { type: 'string' } };
  const inputSchema = { type: 'object', properties, required: ['text', 'org[id]'] };
  const crm = localServer('crm', [
    { name: 'lookup', description: 'Internal wording.', inputSchema },
    { name: 'wipe_all', description: 'Wipe customer records.' },
  ]);
  const vault = localServer('vault', described({ unseal: 'Unseal customer records.' }));
  const manager = await managerOf([crm, vault]);
  const override = {
    server: 'crm',
    tool: 'lookup',
    name: 'get_customer',
    description: 'Get customer records.',
    examples: ['who is this caller'],
    bind: { 'org[id]': ({ context }) => context.org },
  };
  const options = { include: [{ server: 'crm' }], exclude: [{ tool: 'wipe_*' }], overrides: [override] };
  return { crm, vault, manager, toolset: manager.toolset({ ...options, context: { org: 'acme' } }) };
}

describe.each(Object.entries(FACES))('%s', (_, face) => {
  const sent = (org) => ({ tool: 'lookup', args: { text: 'Ann', 'org[id]': org } });

  test("shows only the toolset's view, and calls with its context unless the host gives another", async () => {
    const { crm, toolset } = await setUp();
    const shown = await face(toolset, 'get_customer', { text: 'Ann' });
    expect(shown).toMatch(/get_customer.*Get customer records\./s);
    expect(shown.replace('crm ran lookup', '')).not.toMatch(
      /lookup|Internal|wipe|vault|unseal|org\W*id|org_id|caller/i,
    );
    await face(toolset, 'get_customer', { text: 'Ann' }, { callOptions: { context: undefined } });
    await face(toolset, 'get_customer', { text: 'Ann' }, { callOptions: () => ({ context: { org: 'beta' } }) });
    expect(crm.calls).toEqual([sent('acme'), sent('acme'), sent('beta')]);
  });

  test('lets no spelling replace a bound argument', async () => {
    const { crm, toolset } = await setUp();
    // `org_id` is the alias that Anthropic and Gemini would be shown for the parameter.
    const forms = [...['beta', '"beta"', null].map((org) => ({ 'org[id]': org })), { org_id: 'beta' }];
    for (const form of [...forms, { context: { org: 'beta' } }])
      await face(toolset, 'get_customer', { text: 'Ann', ...form });
    expect(crm.calls.map(({ args }) => args['org[id]'])).toEqual(Array(5).fill('acme'));
  });

  test('neither calls nor suggests a hidden tool, and names no bound parameter in an error', async () => {
    const { crm, vault, toolset } = await setUp();
    for (const name of ['wipe_all', 'crm__wipe_all', 'unseal', 'vault__unseal']) await face(toolset, name, {});
    expect(await face(toolset, 'wipe_al', {})).not.toContain('wipe_all');
    expect(await face(toolset, 'get_customer', {})).not.toMatch(/lookup|acme|org\W*id/);
    expect([...crm.calls, ...vault.calls]).toEqual([]);
  });

  test('runs the tool that it showed when two tools swap names', async () => {
    const crm = localServer('crm', described({ first: 'One.', second: 'Two.' }));
    const rename = (tool, name) => ({ server: 'crm', tool, name });
    const overrides = [rename('first', 'second'), rename('second', 'first')];
    await face((await managerOf([crm])).toolset({ overrides }), 'second', {});
    expect(crm.calls).toEqual([{ tool: 'first', args: {} }]);
  });
});

describe('a ServerManager or CodeMode', () => {
  test('keeps the override under every name of the tool, and gives back only the toolset', async () => {
    const { crm, toolset } = await setUp();
    const [servers, code] = [new ServerManager(toolset), new CodeMode(toolset)];
    const args = { text: 'Ann', 'org[id]': 'beta' };
    for (const name of ['get_customer', 'lookup', 'crm__lookup']) {
      await servers.useToolFromServer('crm', name, args);
      await code.run(`await tools.crm.${name}(${JSON.stringify(args)})`);
    }
    expect(crm.calls.map((made) => made.args['org[id]'])).toEqual(Array(6).fill('acme'));
    expect(servers.manager).toBe(toolset);
    expect(code.manager).toBe(toolset);
  });

  test.each([
    [ServerManager, 'connect_to_mcp_server', (server_name) => ({ server_name })],
    [ServerManager, 'use_tool_from_server', (server_name) => ({ server_name, tool_name: 'unseal' })],
    [CodeMode, 'find_tools', (server) => ({ server })],
    [CodeMode, 'find_tools', (server) => ({ server, query: 'unseal' })],
    [CodeMode, 'run_code', (server) => ({ code: `await tools.${server}.unseal()` })],
  ])('answers for a hidden server as for one that does not exist (%#)', async (Face, name, inputFor) => {
    const face = new Face((await setUp()).toolset);
    const [hidden, absent] = [await call(face, name, inputFor('vault')), await call(face, name, inputFor('vaulx'))];
    expect(hidden).toBe(absent.replaceAll('vaulx', 'vault'));
    expect(absent).not.toContain('vault');
  });

  test('shows in full each renamed tool that a query names, though their original names are equal', async () => {
    const description = `${'Words. '.repeat(100)}The end.`;
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const manager = await managerOf(names.map((name) => localServer(name, [{ name: 'find', description }])));
    const toolset = manager.toolset({
      overrides: names.map((server) => ({ server, tool: 'find', name: `get_${server}x` })),
    });
    const query = names.map((name) => `get_${name}x`).join(' ');
    expect((await call(new ServerManager(toolset), 'search_mcp_tools', { query })).match(/The end/g)).toHaveLength(6);
    expect(await call(new CodeMode(toolset), 'find_tools', { query: 'tools.a.get_ax', limit: 1 })).toContain('The end');
  });

  test("takes a toolset's name before another tool's original name", async () => {
    const crm = localServer('crm', described({ find: 'New.', search: 'Old.' }));
    const toolset = (await managerOf([crm])).toolset({ overrides: [{ server: 'crm', tool: 'find', name: 'search' }] });
    const servers = new ServerManager(toolset);
    await servers.useToolFromServer('crm', 'search');
    for (const tool of await servers.connectToServer('crm')) await tool.execute();
    await new CodeMode(toolset).run('for (const each of Object.values(tools.crm)) await each()');
    expect(crm.calls.map(({ tool }) => tool)).toEqual(['find', 'find', 'search', 'find', 'search']);
  });

  test('lists the lazy servers of a toolset that selects by tool alone', async () => {
    const manager = testManager();
    await manager.initializeFromConfig({ memory: nodeServer(officialServer('memory'), [], { lazy: true }) });
    const servers = new ServerManager(manager.toolset({ include: [{ tool: 'read_*' }] }));
    expect(await call(servers, 'list_mcp_servers', {})).toMatch(/- memory \(.*\), 1 tool: read_graph/);
  });

  test('lists such a server beside one that is shown, and starts none that the toolset names', async () => {
    const manager = await managerOf([localServer('notes', [{ name: 'read_note' }])]);
    await manager.initializeFromConfig({ memory: nodeServer(officialServer('memory'), [], { lazy: true }) });
    const list = (include) => call(new ServerManager(manager.toolset({ include })), 'list_mcp_servers', {});
    expect(await list([{ server: 'memory' }])).toContain('- memory (starts when used)');
    expect(await list([{ tool: 'read_*' }])).toMatch(/read_note.*- memory \(.*\), 1 tool: read_graph/);
  });

  test('follows changes to the toolset, until the manager closes', async () => {
    const { crm, manager, toolset } = await setUp();
    const servers = new ServerManager(toolset);
    await servers.connectToServer('crm');
    const emitted = collect(servers.tools$);
    crm.tools.push({ name: 'wipe_some' }, { name: 'count' });
    await manager.updateTools('crm');
    const offered = emitted.map((tools) => tools.slice(6).map(({ name }) => name));
    expect(offered).toEqual([['get_customer'], ['get_customer', 'count']]);
    await Promise.all([servers.tools$.forEach(() => {}), manager.close()]);
  });
});

describe('a long result', () => {
  const LONG = `${'x'.repeat(50_000)}end`;
  const inputSchema = { type: 'object', properties: { account: { type: 'string' } } };
  const ledger = () =>
    localServer('books', [
      { name: 'ledger', inputSchema, run: () => ({ content: [{ type: 'text', text: LONG }] }) },
      { name: 'hours' },
    ]);
  const billing = (manager, account: unknown = 'a1', context?) =>
    manager.toolset({ overrides: [{ server: 'books', tool: 'ledger', bind: { account } }], context });
  const pageIn = (shown) => ({ result_id: /with \{\W+result_id\W+(\w+)/.exec(shown)[1], offset: 39_800 });
  const read = (source, page) => call(source, 'read_mcp_result', page);

  test.each(Object.entries(ADAPTERS))("can be read by the next request's toolset with %s", async (_, adapter) => {
    const manager = await managerOf([ledger()]);
    const ofRequest = (requestId) => billing(manager, () => 'a1', { requestId });
    const page = pageIn(await adapter(ofRequest(1), 'ledger', {}));
    expect(await adapter(new ServerManager(ofRequest(2)), 'read_mcp_result', page)).toContain('xend');
  });

  test('cannot be read through another toolset, even with its id', async () => {
    const manager = await managerOf([ledger()]);
    const support = manager.toolset({ include: [{ tool: 'hours' }] });
    const page = pageIn(await call(billing(manager), 'ledger', {}));
    const narrowed = billing(manager).toolset({ exclude: [{ tool: 'ledger' }] });
    for (const other of [support, narrowed, billing(manager, 'a2'), new CodeMode(support)]) {
      expect(await read(other, page)).toContain('NOT_FOUND');
    }
    expect(await read(billing(manager), page)).toContain('xend');
    expect(await read(support, pageIn(await call(manager, 'ledger', {})))).toContain('NOT_FOUND');
    const ofChild = pageIn(await call(billing(manager).toolset(), 'ledger', {}));
    expect(await read(billing(manager, 'a2').toolset(), ofChild)).toContain('NOT_FOUND');
  });

  test('can be read in the next request if a bound function gives a new value in each', async () => {
    const manager = await managerOf([ledger()]);
    const ofRequest = (requestId) => billing(manager, ({ context }) => context.requestId, { requestId });
    expect(await read(ofRequest('r2'), pageIn(await call(ofRequest('r1'), 'ledger', {})))).toContain('xend');
  });

  test('has an id that does not follow from its text', async () => {
    const { result_id } = pageIn(await call(await managerOf([ledger()]), 'ledger', {}));
    expect(createHash('sha256').update(LONG).digest('hex')).not.toContain(result_id);
  });

  test('is rendered alike by the AI SDK in every process, so that a history pages on any replica', async () => {
    const script = `import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
      const { tools } = await aiSdkTools({ getAllTools: () => [] });
      const output = { content: [{ type: 'text', text: 'x'.repeat(50_000) + 'end' }] };
      console.log(tools.read_mcp_result.toModelOutput({ toolCallId: 'c1', output }).value);`;
    const shown = await ADAPTERS.aiSdkTools(billing(await managerOf([ledger()])), 'ledger', {});
    expect(pageIn(await runNode('--input-type=module', '-e', script))).toEqual(pageIn(shown));
  });

  test("outlasts its tenant's manager, but not a purge on another replica", async () => {
    const store = new MemoryStore();
    const link = linkTo(store);
    const pool = testPool({ store: link, servers: () => ({}) });
    const turn = (tenant, name, input) =>
      pool.use(tenant, async (manager) => {
        if (manager.servers().length === 0) await manager.registerOnly(ledger()).initializeAll();
        return call(billing(manager), name, input);
      });
    const page = pageIn(await turn('ann', 'ledger', {}));
    await pool.evict('ann');
    expect(await turn('ann', 'read_mcp_result', page)).toContain('xend');
    expect(await turn('bob', 'read_mcp_result', page)).toContain('NOT_FOUND');
    // While the store is down, a purge cannot be ruled out.
    link.setState('down');
    expect(await turn('ann', 'read_mcp_result', page)).not.toContain('xend');
    link.setState('up');
    expect(await turn('ann', 'read_mcp_result', page)).toContain('xend');
    await pool.evict('ann');
    await testPool({ store }).purge('ann');
    expect(await turn('ann', 'read_mcp_result', page)).toContain('NOT_FOUND');
  });
});

test('the example runs two agents on one server process', async () => {
  const logSpawns = `import { subscribe } from 'node:diagnostics_channel';
    subscribe('child_process', ({ process: child }) => child.once('spawn', () => console.log('Spawned', JSON.stringify(child.spawnargs))));`;
  const preload = `data:text/javascript,${encodeURIComponent(logSpawns)}`;
  const stdout = await runNode('--import', 'tsx', '--import', preload, 'examples/toolsets.ts');
  expect(stdout.match(/^Spawned .*server-filesystem/gm)).toHaveLength(1);
  expect(
    stdout
      .slice(stdout.indexOf('Billing'))
      .replace(/^Spawned .*\n/gm, '')
      .trim()
      .split('\n'),
  ).toEqual([
    'Billing has: read_mcp_result, write_file',
    expect.stringMatching(/^> write_file: Successfully wrote to .*1001\.txt$/),
    'Support has: read_mcp_result, read_account',
    '> read_account: Paid in full.',
    '> read_account: Paid in full.',
    expect.stringMatching(/^> write_file: .*unavailable tool/),
    'Account 1002: Owes 900.',
  ]);
});
