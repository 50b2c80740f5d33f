import { createServer } from 'node:http';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { ERAS } from '../support/eras.js';
import { recordingLogger, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';
import { APPS, connectHost, listenOn, postStateless, TASKS } from './support.js';

const VALUES = ['tenant', 'toolChanges$', 'servers$', 'promptChanges$', 'resourceChanges$', 'logs$'];
const METHODS = [
  ...['servers', 'tools', 'listTools', 'whenListed', 'resolveTool', 'searchTools', 'executeTool'],
  ...['getAllPrompts', 'resolvePrompt', 'getPrompt', 'complete'],
  ...['getAllResources', 'serverOfResource', 'readResource', 'watchResource'],
  ...['startTask', 'resumeTask', 'request'],
];

/** A plain object with the members of `McpProvider` and no others. */
const forwardTo = (manager, replaced = {}) => ({
  ...Object.fromEntries(VALUES.map((name) => [name, manager[name]])),
  ...Object.fromEntries(METHODS.map((name) => [name, (...args) => manager[name](...args)])),
  ...replaced,
});

const TASK = { taskId: 't1', status: 'working', createdAt: '2026-01-01T00:00:00Z', ttl: 60_000, pollInterval: 50 };

async function setUp() {
  const puppet = await startPuppet({
    label: 'a',
    tools: [
      tool('echo', { _meta: { ui: { resourceUri: 'ui://page' } } }),
      tool('refresh', { _meta: { ui: { visibility: ['app'] } } }),
      tool('render', { execution: { taskSupport: 'required' } }),
    ],
    prompts: [{ name: 'greet' }],
    resources: [{ name: 'note', uri: 'x://note' }],
    resourceTemplates: [{ name: 'user', uriTemplate: 'x://users/{id}' }],
    capabilities: {
      completions: {},
      logging: {},
      extensions: { 'com.example/vault': {} },
      tasks: { requests: { tools: { call: {} } } },
    },
    answers: {
      'tools/call': ({ name, task }) => (task ? { task: TASK } : text(`a:${name}`)),
      'tasks/get': () => TASK,
      'completion/complete': () => ({ completion: { values: ['7'] } }),
      'vault/open': () => ({ isOpen: true }),
    },
  });
  const manager = testManager(gatewayHandlers);
  await manager.connectServer('a', puppet.config());
  const serve = async (provider, options = {}) => {
    const gateway = createGateway(provider, { logger: recordingLogger().logger, ...options });
    onTestFinished(() => gateway.close());
    return { url: await listenOn(createServer(gateway.handle)) };
  };
  return { puppet, manager, serve };
}

describe.each(ERAS)('a gateway on a plain McpProvider, for a client of the %s era,', (era) => {
  it('serves tools, prompts, resources, completions and extensions', async () => {
    const { manager, serve } = await setUp();
    const { client, toolNames, call } = await connectHost(era, await serve(forwardTo(manager)), { capabilities: APPS });
    expect(await toolNames()).toEqual(['echo', 'render', 'refresh']);
    for (const name of ['echo', 'refresh']) {
      expect([textOf(await call(name)), textOf(await call(`a__${name}`))]).toEqual([`a:${name}`, `a:${name}`]);
    }
    expect((await client.listPrompts()).prompts).toEqual([{ name: 'greet' }]);
    expect((await client.getPrompt({ name: 'greet' })).messages).toMatchObject([{ content: { text: 'a:greet' } }]);
    expect((await client.listResources()).resources).toMatchObject([{ uri: 'x://note' }]);
    expect((await client.listResourceTemplates()).resourceTemplates).toMatchObject([{ name: 'user' }]);
    for (const uri of ['x://note', 'x://users/7', 'ui://page'])
      expect((await client.readResource({ uri })).contents).toEqual([{ uri, text: 'a' }]);
    for (const ref of [
      { type: 'ref/resource', uri: 'x://users/{id}' },
      { type: 'ref/prompt', name: 'greet' },
    ]) {
      expect((await client.complete({ ref, argument: { name: 'id', value: '' } })).completion.values).toEqual(['7']);
    }
    expect(await client.request({ method: 'vault/open' }, z.object({ isOpen: z.boolean() }))).toEqual({ isOpen: true });
  });

  it('announces list changes and resource updates', async () => {
    const { puppet, manager, serve } = await setUp();
    const { heard, watch } = await connectHost(era, await serve(forwardTo(manager)));
    await watch('x://note');
    await expect.poll(() => puppet.paramsOf('resources/subscribe')).toHaveLength(1);
    puppet.notify('notifications/resources/updated', { uri: 'x://note' });
    puppet.announceTools(['other']);
    await expect.poll(() => [heard('resources/updated').length, heard('tools/list_changed').length]).toEqual([1, 1]);
  });

  it('serves search mode, and gives that same provider to the "tools" option', async () => {
    const { manager, serve } = await setUp();
    const provider = forwardTo(manager);
    const search = await connectHost(era, await serve(provider, { search: true }));
    const used = await search.call('use_tool_from_server', { server_name: 'a', tool_name: 'echo' });
    expect(textOf(used)).toBe('a:echo');

    const given = [];
    const code = await connectHost(
      era,
      await serve(provider, { tools: (own) => (given.push(own), new CodeMode(own)) }),
    );
    expect(textOf(await code.call('find_tools', { query: 'echo' }))).toContain('echo');
    expect(given).toHaveLength(1);
    expect(given[0]).toBe(provider);
  });

  it('calls the very tool that the provider resolved, whatever name the client used', async () => {
    const { manager, serve } = await setUp();
    const called = [];
    const provider = forwardTo(manager, {
      executeTool: async (tool, _args, options) => (called.push([tool.name, options.server]), text('wrapped')),
    });
    const { call } = await connectHost(era, await serve(provider));
    for (const name of ['echo', 'a__echo', 'refresh']) expect(textOf(await call(name))).toBe('wrapped');
    expect(called).toEqual(['echo', 'echo', 'refresh'].map((name) => [name, undefined]));
  });
});

it('starts a task through one such gateway, and resumes it through another', async () => {
  const { manager, serve } = await setUp();
  const [first, second] = [await serve(forwardTo(manager)), await serve(forwardTo(manager))];
  const { result } = await postStateless(first.url, 'tools/call', { name: 'render' }, { capabilities: TASKS });
  const resumed = await postStateless(second.url, 'tasks/get', { taskId: result.taskId }, { capabilities: TASKS });
  expect(resumed.result).toMatchObject({ taskId: result.taskId, status: 'working' });
});

it('lists the resources of a server that is only registered, after the gateway has started', async () => {
  const { manager, serve } = await setUp();
  const { url } = await serve(manager);
  const uris = async () => {
    const { result } = await postStateless(url, 'resources/list');
    return result.resources.map(({ uri }) => uri);
  };
  expect(await uris()).toEqual(['x://note']);
  manager.registerOnly({
    name: 'late',
    connect: async () => {},
    disconnect: async () => {},
    isConnected: () => true,
    listTools: async () => [],
    callTool: async () => text('done'),
    listResources: async () => [{ name: 'memo', uri: 'y://memo' }],
  });
  await expect.poll(uris).toEqual(['x://note', 'y://memo']);
});
