import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { BadRequestException, InternalServerErrorException, NotFoundException } from '@nestjs/common';
import { NotDeliveredError, PatchbayError } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway, serveGateway } from 'mcp-patchbay/gateway';
import { finalize, NEVER, of, throwError } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { z as z3 } from 'zod/v3';
import { connectHost } from '../gateway/support.js';
import { projectRoot, textOf } from '../support/index.js';
import { compile } from '../types/support.js';
import { startTool } from './support.js';

const echo = (args) => args;
const text = (text) => [{ type: 'text', text }];
const throws = (error) => () => {
  throw error;
};

describe('arguments', () => {
  test.each([
    ['Zod 4', z.object({ id: z.string().describe('An id.').transform(Number), page: z.coerce.number().default(1) })],
    [
      'Zod Mini',
      mini.object({
        id: mini.pipe(mini.string().register(mini.globalRegistry, { description: 'An id.' }), mini.transform(Number)),
        page: mini._default(mini.coerce.number(), 1),
      }),
    ],
    ['Zod 3', z3.object({ id: z3.string().describe('An id.').transform(Number), page: z3.coerce.number().default(1) })],
  ])('%s: the input side is listed, and the method gets the parsed side', async (_, inputSchema) => {
    const { manager } = await startTool(echo, { inputSchema });
    expect((await manager.resolveTool('run')).inputSchema).toMatchObject({
      type: 'object',
      properties: { id: { type: 'string', description: 'An id.' }, page: { type: 'number', default: 1 } },
      required: ['id'],
    });
    const parsed = async (args) => (await manager.executeTool('run', args)).structuredContent;
    expect(await parsed({ id: '7', other: true })).toEqual({ id: 7, page: 1 });
    expect(await parsed({ id: '7', page: '2' })).toEqual({ id: 7, page: 2 });
    await expect(parsed({})).rejects.toMatchObject({
      code: 'INVALID_ARGUMENTS',
      message: expect.stringContaining('"id"'),
    });
  });

  test('Zod decides, where the listed schema is stricter', async () => {
    const inputSchema = z.object({ code: z.string().trim().regex(/^ab$/i), at: z.coerce.date() });
    const { manager } = await startTool(({ code, at }) => `${code} ${at.getUTCFullYear()}`, { inputSchema });
    expect((await manager.resolveTool('run')).inputSchema.properties!.at).toMatchObject({ format: 'date-time' });
    expect(textOf(await manager.executeTool('run', { code: ' AB ', at: '2020-05-05' }))).toBe('AB 2020');
  });

  test('an async refinement runs once, before confirmation', async () => {
    const [exists, requestConfirmation, method] = [vi.fn(async (id) => id === 'a'), vi.fn(async () => true), vi.fn()];
    const inputSchema = z.object({ id: z.string().refine(exists, 'is no order') });
    const { manager } = await startTool(method, { inputSchema }, { confirmation: { requestConfirmation } });
    await expect(manager.executeTool('run', { id: 'b' })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENTS',
      message: 'Server "app": Wrong arguments for "run": "id" is no order.',
    });
    await manager.executeTool('run', { id: 'a' });
    expect([exists, requestConfirmation, method].map(({ mock }) => mock.calls.length)).toEqual([2, 1, 1]);
  });

  test('a refinement that hangs reaches the timeout', async () => {
    const { manager } = await startTool(echo, { inputSchema: z.object({}).refine(() => new Promise(() => {})) });
    await expect(manager.executeTool('run', {}, { timeout: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
  });

  test('a call that an interceptor sends again is parsed again', async () => {
    const interceptors = (_, next) => next().then(next);
    const inputSchema = z.object({ ids: z.string().transform((ids) => ids.split(',')) });
    const { manager } = await startTool(({ ids }) => ids.pop(), { inputSchema }, { interceptors });
    expect(textOf(await manager.executeTool('run', { ids: 'a,b' }))).toBe('b');
  });

  test.each([
    ['a JSON schema', { type: 'object' }],
    ['Zod', z.object({ ids: z.any() })],
  ])('a method that changes its arguments does not change the call: %s', async (_, inputSchema) => {
    const interceptors = (_, next) => next().then(next);
    const { manager } = await startTool(({ ids }) => ids.pop(), { inputSchema }, { interceptors });
    expect(textOf(await manager.executeTool('run', { ids: ['a', 'b'] }))).toBe('b');
  });

  test('a Zod schema with an id lists its properties, and a recursive one keeps its reference', async () => {
    const node = z.object({ name: z.string(), children: z.lazy(() => z.array(node)).optional() });
    const inputSchema = z.object({ node }).meta({ id: 'Query', title: 'A query' }).describe('Finds.');
    const { manager } = await startTool(echo, { inputSchema });
    expect((await manager.resolveTool('run')).inputSchema).toMatchObject({
      title: 'A query',
      properties: { node: { $ref: expect.stringContaining('#/$defs/') } },
      required: ['node'],
    });
  });

  test('a JSON schema is listed as it is, and checked', async () => {
    const inputSchema = { type: 'object', properties: { id: { type: 'integer' } }, required: ['id'] };
    const tool = { name: 'find', description: 'Finds.', inputSchema, annotations: { readOnlyHint: true } };
    const { manager } = await startTool(echo, tool);
    expect(await manager.getAllTools()).toEqual({ find: { ...tool, server: 'app', originalName: 'find' } });
    await expect(manager.executeTool('find', { id: 'a' })).rejects.toThrow('"id" must be integer');
  });

  test('a method must fit its Zod schema to compile', () => {
    const source = `import { McpTool, type McpToolCall } from 'mcp-patchbay/nestjs';
      import { z } from ${JSON.stringify(join(projectRoot, 'node_modules/zod/index.js'))};
      const options = { description: 'Finds.', inputSchema: z.object({ id: z.string().transform(Number) }) };
      const inputSchema = { type: 'object', properties: {} };
      export const forApplyDecorators: PropertyDecorator = McpTool(options);
      export class Orders {
        @McpTool(options) parsed(args: { id: number }, call: McpToolCall<{ user: string }>) {}
        @McpTool({ ...options, inputSchema }) json(args: { anything: true }) {}
        @McpTool(options) unparsed(args: { id: string }) {}
        @McpTool(options) more(args: { id: number; page: number }) {}
      }`;
    expect(compile({ 'orders.ts': source }).linesOf('orders.ts')).toEqual([9, 10]);
  });
});

describe('the second parameter', () => {
  test("has each call's tenant and context, in the caller's async context", async () => {
    const storage = new AsyncLocalStorage();
    const users = ['a', 'b', 'c', 'a', 'b', 'c'];
    let arrived = 0;
    let release;
    const together = new Promise((resolve) => (release = resolve));
    const method = async (_, { tenant, context }) => {
      if (++arrived === users.length) release();
      await together;
      return [tenant, context, storage.getStore()].join();
    };
    const { pool } = await startTool(method, { inputSchema: z.object({}) });
    const calls = users.map((user, context) =>
      storage.run(`s${context}`, () => pool.use(user, (manager) => manager.executeTool('run', {}, { context }))),
    );
    expect((await Promise.all(calls)).map(textOf)).toEqual(users.map((user, at) => `${user},${at},s${at}`));
  });

  test("can be passed on to a call on the tenant's manager", async () => {
    const method = ({ inner }, call) =>
      inner
        ? `${call.tenant} ${call.context}`
        : pool.use(call.tenant, (own) => own.executeTool('run', { inner: 1 }, call));
    const { pool } = await startTool(method);
    const result = await pool.use('acme', (manager) => manager.executeTool('run', {}, { context: 'support' }));
    expect(textOf(result)).toBe('acme support');
  });

  test('onProgress can always be called, and reaches the caller until the call ends', async () => {
    let report;
    const { manager } = await startTool((_, { onProgress }) => (report = onProgress)({ progress: 1 }));
    expect((await manager.executeTool('run')).isError).toBeUndefined();
    const onProgress = vi.fn();
    await manager.executeTool('run', {}, { onProgress });
    report({ progress: 2 });
    expect(onProgress.mock.calls).toEqual([[{ progress: 1 }]]);
  });

  test.each(['ABORTED', 'TIMEOUT', 'CLOSED'])('the signal aborts for %s, which is not logged', async (code) => {
    const controller = new AbortController();
    const method = vi.fn(async (_, { signal }) => {
      const aborted = once(signal, 'abort');
      if (code === 'ABORTED') controller.abort();
      if (code === 'CLOSED') void manager.close();
      await aborted;
      signal.throwIfAborted();
    });
    const { manager, logs } = await startTool(method);
    const options = { signal: controller.signal, timeout: code === 'TIMEOUT' ? 20 : undefined };
    await expect(manager.executeTool('run', {}, options)).rejects.toMatchObject({ code });
    await expect(method.mock.results[0]!.value).rejects.toMatchObject({ code });
    await manager.close();
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });
});

describe('results', () => {
  class Order {
    id = 1;
    at = new Date(0);
    note = undefined;
  }
  const object = (value) => ({ content: text(JSON.stringify(value)), structuredContent: value });
  const image = { content: [{ type: 'image', data: 'AA==', mimeType: 'image/png' }], _meta: { a: 1 } };
  const failure = { content: text('No.'), isError: true, traceId: 't1' };
  const message = { role: 'user', content: text('Hello') };

  test.each([
    ['text', 'done', { content: text('done') }],
    ['nothing', undefined, { content: [] }],
    ['null', null, { content: text('null') }],
    ['a number', 0, { content: text('0') }],
    ['a list', [1, { a: 2 }], { content: text('[1,{"a":2}]') }],
    ['a date', new Date(0), { content: text('1970-01-01T00:00:00.000Z') }],
    ['an instance', new Order(), object({ id: 1, at: '1970-01-01T00:00:00.000Z' })],
    [
      'a bigint',
      { id: 2n ** 64n },
      { content: text('{"id":18446744073709551616}'), structuredContent: { id: '18446744073709551616' } },
    ],
    ['an Observable', of('first', { a: 1 }), object({ a: 1 })],
    ['a whole result', image, image],
    ['a whole error', { content: text('No.'), isError: true }, { content: text('No.'), isError: true }],
    ["a server's error with more members", failure, failure],
    ['a page', { content: 'Hello' }, object({ content: 'Hello' })],
    ['a page of rows', { content: [{ type: 'invoice' }] }, object({ content: [{ type: 'invoice' }] })],
    ['a message', message, object(message)],
  ])('%s', async (_, returned, result) => {
    const { manager } = await startTool(async () => returned);
    expect(await manager.executeTool('run')).toStrictEqual(result);
  });

  test('an Observable is unsubscribed when the call is cancelled', async () => {
    const ended = vi.fn();
    const { manager } = await startTool(() => NEVER.pipe(finalize(ended)));
    await expect(manager.executeTool('run', {}, { timeout: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    expect(ended).toHaveBeenCalledOnce();
  });

  test.each([
    ['Zod 4', z.object({ id: z.number(), at: z.date() })],
    ['Zod 3', z3.object({ id: z3.number(), at: z3.date() })],
  ])('a %s outputSchema strips what it does not list', async (_, outputSchema) => {
    const row = { id: 1, at: new Date(0), passwordHash: 'x' };
    const method = ({ whole }) => (whole ? { content: [], structuredContent: row } : row);
    const { manager } = await startTool(method, { outputSchema });
    const stripped = { id: 1, at: '1970-01-01T00:00:00.000Z' };
    expect(await manager.executeTool('run')).toEqual(object(stripped));
    expect(await manager.executeTool('run', { whole: true })).toEqual({ content: [], structuredContent: stripped });
  });

  test.each([
    ['a JSON outputSchema', { type: 'object', properties: { id: { type: 'number' } } }, { id: 'hunter2' }],
    ['a Zod outputSchema', z.object({ id: z.string().refine(() => false, 'is hunter2') }), { id: '' }],
    ['an outputSchema, as text', z.object({}), 'hunter2'],
    ['JSON', undefined, { hunter2: new Map() }],
  ])('one that does not fit %s is refused, and not quoted', async (_, outputSchema, returned) => {
    const { manager } = await startTool(() => returned, { outputSchema });
    const error = await manager.executeTool('run').catch((error) => error);
    expect(error.code).toBe('INVALID_RESULT');
    expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
  });
});

describe('errors', () => {
  test.each([
    ['an Error', throws(new Error('hunter2'))],
    ['a cause', throws(new Error('Failed.', { cause: new Error('hunter2') }))],
    ['text', () => Promise.reject('hunter2')],
    ['an error with the code of a JSON-RPC error', throws(Object.assign(new Error('hunter2'), { code: 11_000 }))],
    ["an HTTP client's 404", throws(Object.assign(new Error('hunter2'), { status: 404, getStatus: () => 404 }))],
    ['a 500', throws(new InternalServerErrorException('hunter2'))],
    ['a PatchbayError', throws(new PatchbayError('TOOL_NOT_FOUND', 'Did you mean hunter2?'))],
    ['an error that asks for a retry', throws(new NotDeliveredError('hunter2'))],
    ["the method's own parse", () => z.string('hunter2').parse(1)],
    ["an Observable's error", () => throwError(() => new Error('hunter2'))],
  ])('%s goes to the log, once, and not to the caller', async (_, method) => {
    const { manager, logs } = await startTool(method);
    expect(await manager.executeTool('run')).toEqual({
      content: text('The tool failed, and may have taken effect. (The details are not shown.)'),
      isError: true,
    });
    const logged = logs.filter((line) => line.includes('hunter2'));
    expect(logged).toEqual([expect.stringMatching(/^error McpModule: \[app] Tools.run failed/)]);
  });

  test("the log leaves out an error's other members", async () => {
    const { manager, logs } = await startTool(throws(Object.assign(new Error('Refused.'), { token: 'hunter2' })));
    await manager.executeTool('run');
    expect(logs.join()).toContain('Refused.');
    expect(logs.join()).not.toContain('hunter2');
  });

  test.each([
    [new NotFoundException('No order 7.', { cause: new Error('hunter2') }), 'No order 7.'],
    [new BadRequestException(['too early', 'too much']), 'too early; too much'],
  ])('a 4xx exception is for the model: %s', async (error, shown) => {
    const { manager } = await startTool(throws(error), { outputSchema: z.object({}) });
    expect(await manager.executeTool('run')).toEqual({ content: text(shown), isError: true });
  });

  const failing = throws(new Error('hunter2'));
  test.each([
    ['the method', failing, {}],
    ['a refinement', echo, { inputSchema: z.object({}).refine(failing) }],
    ["the result's toJSON", () => ({ toJSON: failing }), {}],
    ["the output's transform", echo, { outputSchema: z.object({}).transform(failing) }],
  ])('no face shows an error of %s', async (_, method, tool) => {
    const { manager, logs } = await startTool(method, tool);
    const gateway = await serveGateway(manager, { http: { port: 0, token: false } });
    onTestFinished(() => gateway.close());
    const { client } = await connectHost('handshake', { url: gateway.url });
    const outcomes = await Promise.allSettled([
      manager.executeTool('run'),
      client.callTool({ name: 'run', arguments: {} }),
      anthropicTools(manager).run([{ type: 'tool_use', id: '1', name: 'run', input: {} }]),
      new CodeMode(manager).run('try { await tools.app.run({}) } catch (error) { return error.message }'),
    ]);
    for (const outcome of outcomes.map((outcome) => inspect(outcome, { depth: 9 }))) {
      expect(outcome).toContain('The details are not shown');
      expect(outcome).not.toContain('hunter2');
    }
    expect(logs.filter((line) => line.includes('hunter2'))).toHaveLength(4);
  });
});

test.each(['handshake', 'stateless'])("a pool's gateway serves the tools to a %s client", async (era) => {
  const kind = (name) => z.object({ kind: z.literal(name), page: z.number().default(1) });
  const tool = {
    inputSchema: z.discriminatedUnion('kind', [kind('a'), kind('b')]),
    outputSchema: z.object({ tenant: z.string(), page: z.number() }).meta({ id: `page-${era}` }),
  };
  const { pool } = await startTool((args, { tenant }) => ({ ...args, tenant }), tool);
  const server = createServer(createGateway({ pool, tenantOf: () => 'acme' }).handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { client } = await connectHost(era, { url: `http://127.0.0.1:${(server.address() as { port }).port}/mcp` });
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['run']);
  const { structuredContent } = await client.callTool({ name: 'run', arguments: { kind: 'b' } });
  expect(structuredContent).toEqual({ tenant: 'acme', page: 1 });
});

test('a toolset binds an argument before Zod parses it, gives its context, and hides the tool', async () => {
  const inputSchema = z.object({ account: z.string().toUpperCase(), id: z.number() });
  const { pool } = await startTool((args, { context }) => ({ ...args, context }), { inputSchema });
  const manager = await pool.get('acme');
  const overrides = [{ server: 'app', tool: 'run', name: 'find', bind: { account: ({ tenant }) => tenant } }];
  const support = manager.toolset({ overrides, context: 'support' });
  expect(Object.keys((await support.resolveTool('find')).inputSchema.properties!)).toEqual(['id']);
  const { structuredContent } = await support.executeTool('find', { id: 1, account: 'other' });
  expect(structuredContent).toEqual({ account: 'ACME', id: 1, context: 'support' });
  const without = manager.toolset({ exclude: [{ server: 'app' }] });
  expect(without.servers()).toEqual([]);
  await expect(without.executeTool('run', { id: 1, account: 'a' })).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
});
