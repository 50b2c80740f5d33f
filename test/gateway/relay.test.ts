import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { McpServer, Server } from '@modelcontextprotocol/server';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accept, ERAS, eraServer, jsonOf } from '../eras/support.js';
import { tempDir, textOf, unruly } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';
import { connectHost, listenOn, startGateway } from './support.js';

const STATUS = 'era://status';
const CROSSINGS = ERAS.flatMap((client) => ERAS.map((server) => ({ client, server })));

describe.each(CROSSINGS)('between a $client client and a $server server', ({ client: era, server: serverEra }) => {
  async function connect(options = {}, config = {}) {
    const server = await eraServer(serverEra);
    const gateway = await startGateway({ era: { ...server.config, ...config } });
    await gateway.started;
    return { ...server, gateway, ...(await connectHost(era, gateway, options)) };
  }

  test('tools, prompts, resources, completion and failures are relayed, and filters hold', async () => {
    const { client, call, toolNames } = await connect({}, { excludeTools: ['crash'] });
    expect(client.getInstructions()).toBe('# era\n\nBe kind to era.');
    expect((await client.listTools()).tools[0]).toEqual({
      name: 'echo',
      description: 'Repeats a text like a parrot.',
      annotations: { readOnlyHint: true },
      inputSchema: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    });
    const isBare = era === 'stateless' && serverEra === 'stateless';
    expect((await call('primes')).structuredContent).toEqual(isBare ? [2, 3] : { result: [2, 3] });
    const traced = await client.callTool({ name: 'meta', _meta: { trace: 'abc' } });
    expect(jsonOf(traced)).toMatchObject({ trace: 'abc' });

    expect(await toolNames()).not.toContain('crash');
    await expect(call('crash')).rejects.toMatchObject({ code: -32602 });
    await expect(call('ecko')).rejects.toThrow('Did you mean "echo"?');
    const failures = [await call('echo', { text: 7 }), await call('fail')];
    expect(failures.map(({ isError }) => isError)).toEqual([true, true]);
    expect(failures.map(textOf)).toEqual([expect.stringContaining('text'), expect.stringContaining('disk is full')]);

    expect((await client.listPrompts()).prompts.map(({ name }) => name)).toEqual(['greet', 'curious']);
    const { messages } = await client.getPrompt({ name: 'greet', arguments: { who: 'you' } });
    expect(messages[0].content.text).toBe('Hello you, from era.');
    await expect(client.getPrompt({ name: 'greet' })).rejects.toMatchObject({ code: -32602 });

    expect((await client.listResources()).resources).toEqual([{ uri: STATUS, name: STATUS }]);
    const uriTemplate = 'era://notes/{id}';
    expect((await client.listResourceTemplates()).resourceTemplates).toEqual([{ name: 'note', uriTemplate }]);
    expect((await client.readResource({ uri: 'era://notes/7' })).contents[0].text).toBe('era://notes/7 at version 0');
    for (const uri of ['era://notes/missing', 'era://unlisted'])
      await expect(client.readResource({ uri })).rejects.toMatchObject({ code: -32602, data: { uri } });
    const [link] = (await call('link')).content;
    expect((await client.readResource({ uri: link.uri })).contents[0].text).toBe('era://unlisted at version 0');

    for (const ref of [
      { type: 'ref/prompt', name: 'greet' },
      { type: 'ref/resource', uri: uriTemplate },
    ]) {
      const { completion } = await client.complete({ ref, argument: { name: 'id', value: 'A' } });
      expect(completion.values).toEqual([`A for ${ref.name ?? ref.uri}`]);
    }
  });

  test('changes, updates, progress and cancellation are relayed, each to those who asked', async () => {
    const { gateway, call, heard, watch, count } = await connect();
    const bystander = await connectHost(era, gateway);
    await call('add', { kind: 'prompts', item: 'novel' });
    await call('add', { kind: 'resources', item: 'era://new' });
    await expect.poll(() => bystander.heard('list_changed').length).toBe(2);
    await expect
      .poll(() => [heard('prompts/list_changed').length, heard('resources/list_changed').length])
      .toEqual([1, 1]);

    const unwatch = await watch(STATUS);
    await expect.poll(() => call('touch').then(() => heard('resources/updated').length)).toBeGreaterThan(0);
    const ending = serverEra === 'stateless' ? 'subscriptions/listen' : 'resources/unsubscribe';
    const before = count(ending);
    await unwatch();
    await expect.poll(() => count(ending)).toBe(before + 1);

    const steps = [];
    await call('count', { to: 3, everyMs: 50 }, { onprogress: (step) => steps.push(step) });
    expect(steps.slice(0, 2)).toEqual([1, 2].map((progress) => ({ progress, total: 3, message: `step ${progress}` })));

    const cancellation = new AbortController();
    const waiting = call('wait', {}, { signal: cancellation.signal });
    await expect.poll(() => count('waiting')).toBe(1);
    expect(textOf(await bystander.call('echo', { text: 'meanwhile' }))).toBe('meanwhile');
    cancellation.abort();
    await expect(waiting).rejects.toThrow();
    await expect.poll(() => count('wait cancelled')).toBe(1);
    expect(bystander.heard('resources/updated')).toEqual([]);
  });

  test('forms and pages to visit are relayed, from tools, prompts and resources', async () => {
    const questions = [];
    const { client, call } = await connect({
      onElicitation(question) {
        questions.push(question);
        if (question.message === 'No?') return { action: 'decline' };
        return question.mode === 'url' ? { action: 'accept' } : accept(`re: ${question.message}`);
      },
    });
    expect(jsonOf(await call('visit'))).toEqual({ action: 'accept' });
    expect(questions[0]).toMatchObject({ mode: 'url', url: 'https://example.com/sign-in' });
    expect(jsonOf(await call('ask', { message: 'No?' }))).toEqual({ action: 'decline' });
    expect(jsonOf(await call('interview'))).toEqual(['re: Question 1', 're: Question 2']);
    expect((await client.getPrompt({ name: 'curious' })).messages[0].content.text).toBe('re: Topic?');
    expect((await client.readResource({ uri: 'era://notes/locked' })).contents[0].text).toBe('re: Key?');
  });
});

test.each(ERAS)('a %s client learns of the page that a server wants visited first', async (era) => {
  const gateway = await startGateway({ era: (await eraServer('handshake')).config });
  await gateway.started;
  const { call } = await connectHost(era, gateway);
  const told = await call('demand_visit').then(textOf, ({ code, data }) => `${code} ${data.elicitations[0].url}`);
  expect(told).toContain(era === 'stateless' ? 'Open https://example.com/pay' : '-32042 https://example.com/pay');
});

test.each(ERAS)('one server’s odd definitions do not make a %s client reject the lists', async (era) => {
  const object = { type: 'object' };
  const tools = [
    { name: 'loose', inputSchema: { ...object, properties: { any: true, none: false } }, icons: [{ src: 7 }] },
    { name: 'dangling', inputSchema: object, outputSchema: { ...object, properties: { a: { $ref: '#/gone' } } } },
  ];
  const resources = [{ uri: STATUS, name: 'status', annotations: { lastModified: 'yesterday' } }];
  const server = new Server({ name: 'odd', version: '1.0.0' }, { capabilities: { tools: {}, resources: {} } });
  server.setRequestHandler('tools/list', () => ({ tools }));
  server.setRequestHandler('resources/list', () => ({ resources }));
  const gateway = await startGateway({ odd: { type: 'in-memory', server }, bad: unruly('bad-tool') });
  await gateway.started;

  const { client, call, toolNames } = await connectHost(era, gateway);
  expect(await toolNames()).toEqual(Object.keys(await gateway.manager.getAllTools()));
  expect((await client.listTools()).tools.slice(0, 2)).toEqual([
    { name: 'loose', inputSchema: { ...object, properties: { any: {}, none: { not: {} } } } },
    { name: 'dangling', inputSchema: object },
  ]);
  expect((await client.listResources()).resources).toEqual([{ uri: STATUS, name: 'status' }]);
  expect(textOf(await call('echo', { text: 'fine' }))).toBe('fine');
});

test('an output schema that is wrapped for a handshake client keeps the targets of its references', async () => {
  const own = { $id: 'https://example.com/own', items: { $ref: '#/$defs/leaf' }, $defs: { leaf: { type: 'boolean' } } };
  const schemaUnder = (root) => ({
    type: 'array',
    prefixItems: [{ $ref: `${root}/$defs/leaf` }, { $ref: root }, { const: { $ref: '#/data' } }, own],
    $defs: { leaf: { type: 'string' }, unused: { items: { $ref: `${root}/$defs/leaf` } } },
  });
  const named = { $id: 'https://example.com/named', ...schemaUnder('#'), prefixItems: [{ $ref: '#' }] };
  const tools = [tool('nested', { outputSchema: schemaUnder('#') }), tool('named', { outputSchema: named })];
  const puppet = await startPuppet({ era: 'stateless', tools });
  const gateway = await startGateway({ puppet: puppet.config() });
  await gateway.started;

  const schemasFor = async (era) =>
    (await (await connectHost(era, gateway)).client.listTools()).tools.map(({ outputSchema }) => outputSchema);
  const results = (await schemasFor('handshake')).map(({ properties }) => properties.result);
  expect(results).toEqual([schemaUnder('#/properties/result'), named]);
  expect(await schemasFor('stateless')).toEqual([schemaUnder('#'), named]);
});

test('a server that is slow to start, or fails, holds up nobody, and a slow one joins by a list change', async () => {
  const gate = join(tempDir(), 'gate');
  const slow = await eraServer('handshake', 'stdio', ['--name', 'slow', '--start-after', gate]);
  const quick = await eraServer('handshake', 'stdio', ['--name', 'quick']);
  const broken = { command: join(tempDir(), 'missing') };
  const gateway = await startGateway({ slow: slow.config, broken, quick: quick.config });
  const { client, call, toolNames, heard } = await connectHost('handshake', gateway);
  const uris = async () => (await client.listResources()).resources.map(({ uri }) => uri);

  await expect.poll(toolNames).toContain('echo');
  expect(textOf(await call('echo', { text: 'early' }))).toBe('early');
  expect(await uris()).toEqual(['quick://status']);
  expect((await client.listPrompts()).prompts).toHaveLength(2);

  const changes = heard('tools/list_changed').length;
  writeFileSync(gate, '');
  await expect.poll(() => heard('tools/list_changed').length).toBeGreaterThan(changes);
  await expect.poll(toolNames).toContain('slow__echo');
  expect(await uris()).toEqual(['slow://status', 'quick://status']);
  const { messages } = await client.getPrompt({ name: 'slow__greet', arguments: { who: 'you' } });
  expect(messages[0].content.text).toBe('Hello you, from slow.');
});

test('the first list waits for servers that are starting, and a URI that two of them share is listed for each', async () => {
  const http = createServer();
  // The servers start only once the gateway has read `initialize` and has had a turn to answer it.
  const asked = once(http, 'request').then(([request]) => once(request, 'end').then(() => nextTurn()));
  const lateServer = async () => {
    await asked;
    const server = new McpServer({ name: 'late', version: '1.0.0' }, { instructions: 'Be patient.' });
    server.registerResource('status', STATUS, {}, () => ({ contents: [] }));
    server.registerTool('ready', {}, () => ({ content: [] }));
    return server;
  };
  const config = { type: 'in-memory', server: lateServer };
  const manager = testManager({ ...gatewayHandlers });
  manager.initializeFromConfig({ a: config, b: config }).catch(() => {});
  const gateway = createGateway(manager);
  onTestFinished(() => gateway.close());
  const url = await listenOn(http.on('request', gateway.handle));
  const { client, toolNames } = await connectHost('handshake', { url });
  expect(client.getInstructions()).toContain('Be patient.');
  expect(await toolNames()).toEqual(['ready', 'b__ready']);
  expect((await client.listResources()).resources).toHaveLength(2);
});
