import { createServer } from 'node:http';
import { join } from 'node:path';
import { TenantPool } from 'mcp-patchbay';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { accept, ERAS } from '../eras/support.js';
import { nodeServer, officialServer, projectRoot, startHttpServer, textOf } from '../support/index.js';
import {
  connectHost,
  connectLines,
  envelope,
  INITIALIZE,
  listenOn,
  post,
  postStateless,
  startGateway,
  TASKS,
} from './support.js';

const capabilities = { ...TASKS, elicitation: {} };
const answers = { first: accept('this'), second: accept('that') };
const RESEARCH = { name: 'simulate-research-query', arguments: { topic: 'python', ambiguous: true } };
const MEANING = { action: 'accept', content: { interpretation: 'snake' } };

const taskServer = async () => ({
  url: (await startHttpServer(join(projectRoot, 'test/gateway/task-server.mjs'))).url,
});

async function gatewayFor(server) {
  const gateway = await startGateway({ server });
  await gateway.started;
  return gateway;
}

/** A stateless client that declares the tasks extension. */
function taskClient(url, headers = {}) {
  const send = (method, params) => postStateless(url, method, params, { capabilities, headers });
  const until = (status, taskId) =>
    vi.waitUntil(
      async () => {
        const { result } = await send('tasks/get', { taskId });
        return result.status === status && result;
      },
      { timeout: 30_000 },
    );
  return { send, until, start: async (name) => (await send('tools/call', { name })).result };
}

describe('a stateless server’s task', () => {
  test('asks a stateless client under its own keys, takes answers in parts, and gives its result or error', async () => {
    const { send, until, start } = taskClient((await gatewayFor(await taskServer())).url);
    const { taskId, resultType } = await start('survey');
    expect(resultType).toBe('task');
    await expect
      .poll(async () => Object.keys((await until('input_required', taskId)).inputRequests))
      .toEqual(['first', 'second']);
    for (const [key, answer] of Object.entries(answers))
      await send('tasks/update', { taskId, inputResponses: { [key]: answer } });
    expect(textOf((await until('completed', taskId)).result)).toBe('this and that');

    expect((await until('failed', (await start('break')).taskId)).error.code).toBe(-31_999);
    expect(await start('cancellations')).toMatchObject({ resultType: 'complete', content: [{ text: '0' }] });
    expect((await send('tasks/get', { taskId: 'unknown' })).error.code).toBe(-32602);
  });

  test('is followed and cancelled through another gateway, after the first has closed', async () => {
    const server = await taskServer();
    const first = await gatewayFor(server);
    const { taskId } = await taskClient(first.url).start('linger');
    await first.close();
    await first.manager.close();

    const { url } = await gatewayFor(server);
    const { send, until, start } = taskClient(url);
    expect((await postStateless(url, 'tasks/get', { taskId })).error.code).toBe(-32021);
    expect(await until('working', taskId)).toMatchObject({ statusMessage: 'Lingering.' });
    await send('tasks/cancel', { taskId });
    await until('cancelled', taskId);
    expect(textOf(await start('cancellations'))).toBe('1');
  });

  test('is pushed to a listen stream', async () => {
    const { request, send, messages } = await connectLines({ server: await taskServer() });
    const _meta = envelope(capabilities);
    const { taskId } = (await request('tools/call', { name: 'survey', _meta })).result;
    send({
      id: 'stream',
      method: 'subscriptions/listen',
      params: { notifications: { taskIds: [taskId, 'unknown'] }, _meta },
    });
    const pushed = () => messages.findLast(({ method }) => method === 'notifications/tasks')?.params;
    await expect.poll(pushed).toHaveProperty('inputRequests.second');
    await request('tasks/update', { taskId, inputResponses: answers, _meta });
    await expect.poll(pushed).toMatchObject({ status: 'completed', result: { content: [{ text: 'this and that' }] } });
    expect(messages.find(({ method }) => method?.endsWith('acknowledged')).params.notifications).toEqual({
      taskIds: [taskId],
    });
  });

  test.each(ERAS)('is run to its result for a %s client that takes no tasks', async (era) => {
    const onElicitation = ({ message }) => accept(message);
    const { call } = await connectHost(era, await gatewayFor(await taskServer()), { onElicitation });
    expect(textOf(await call('survey'))).toBe('First? and Second?');
  });

  test('cannot be reached by another tenant, or by another session', async () => {
    const pool = new TenantPool({
      ...gatewayHandlers,
      confirmation: 'allow',
      sharedServers: { server: await taskServer() },
    });
    onTestFinished(() => pool.close());
    const gateway = createGateway({ pool, tenantOf: ({ headers }) => headers['x-user'] });
    onTestFinished(() => gateway.close());
    const url = await listenOn(createServer(gateway.handle));
    const [owner, other] = ['u1', 'u2'].map((user) => taskClient(url, { 'x-user': user }));
    const { taskId } = await owner.start('linger');
    for (const method of ['tasks/get', 'tasks/update', 'tasks/cancel'])
      expect((await other.send(method, { taskId })).error.code).toBe(-32602);
    await owner.until('working', taskId);

    const user = { 'x-user': 'u1' };
    const open = async () => ({
      ...user,
      'mcp-session-id': (await post(url, INITIALIZE, user)).headers['mcp-session-id'],
    });
    const [one, two] = [await open(), await open()];
    const { task } = (await post(url, { method: 'tools/call', params: { name: 'linger', task: {} } }, one)).result;
    const get = { method: 'tasks/get', params: { taskId: task.taskId } };
    expect((await post(url, get, two)).error.code).toBe(-32602);
    expect((await post(url, { method: 'tasks/list' }, two)).result.tasks).toEqual([]);
    expect((await post(url, { method: 'tasks/list' }, one)).result.tasks).toMatchObject([{ taskId: task.taskId }]);

    await fetch(url, { method: 'DELETE', headers: one });
    await expect.poll(async () => textOf(await owner.start('cancellations'))).toBe('1');
  });
});

describe('the research task of server-everything', () => {
  const everything = nodeServer(officialServer('everything'));

  test('is a task for the official 1.x client, which is asked its question', async () => {
    const { client } = await connectHost('handshake', await gatewayFor(everything), { onElicitation: () => MEANING });
    const { tools } = await client.listTools();
    expect(tools.find(({ name }) => name === RESEARCH.name).execution).toEqual({ taskSupport: 'required' });
    const steps = [];
    for await (const step of client.experimental.tasks.callToolStream(RESEARCH)) steps.push(step);
    expect(steps[0].type).toBe('taskCreated');
    expect(steps.map(({ task }) => task?.status)).toContain('input_required');
    expect(textOf(steps.at(-1).result)).toContain('snake');
    await expect(client.experimental.tasks.cancelTask(steps[0].task.taskId)).rejects.toMatchObject({ code: -32602 });
  });

  test('is a task for a stateless client', async () => {
    const { send, until } = taskClient((await gatewayFor(everything)).url);
    const { taskId } = (await send('tools/call', RESEARCH)).result;
    const [key] = Object.keys((await until('input_required', taskId)).inputRequests);
    await send('tasks/update', { taskId, inputResponses: { [key]: MEANING } });
    expect(textOf((await until('completed', taskId)).result)).toContain('snake');
  });
});

test('several input requests come in one round, under the server’s keys', async () => {
  const { send, start } = taskClient((await gatewayFor(await taskServer())).url);
  const { inputRequests, requestState } = await start('ask_both');
  expect(Object.keys(inputRequests)).toEqual(['first', 'second']);
  const { result } = await send('tools/call', { name: 'ask_both', requestState, inputResponses: answers });
  expect(textOf(result)).toBe('this and that');
});
