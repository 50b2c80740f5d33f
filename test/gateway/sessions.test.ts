import { expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { never, startPuppet, text } from '../support/puppet.js';
import { connectLines, envelope, INITIALIZE, TASKS } from './support.js';

async function connectToPuppet() {
  const answers = { 'tools/call': ({ name }) => (name === 'hang' ? never() : text('done')) };
  const puppet = await startPuppet({ tools: ['hang', 'quick'], answers });
  const client = await connectLines({ puppet: puppet.config() });
  await client.request(INITIALIZE.method, INITIALIZE.params);
  return { ...client, puppet };
}

test('each request on a pair of streams is served in its own era', async () => {
  const { request } = await connectToPuppet();
  const _meta = envelope();
  expect((await request('prompts/list')).result).toEqual({ prompts: [] });
  expect((await request('prompts/list', { _meta })).result).toMatchObject({ resultType: 'complete', ttlMs: 0 });
  expect((await request('ping')).result).toEqual({});
  expect((await request('ping', { _meta })).error.code).toBe(-32601);
  expect((await request('server/discover')).error.code).toBe(-32601);
});

test('a cancellation tells the ids 7 and "7" apart, and requests that share an id are each answered', async () => {
  const { puppet, send, request, messages, closed, manager } = await connectToPuppet();
  for (const id of [7, 'same', 'same']) send({ id, method: 'tools/call', params: { name: 'hang' } });
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(3);
  send({ method: 'notifications/cancelled', params: { requestId: '7' } });
  expect(textOf((await request('tools/call', { name: 'quick' })).result)).toBe('done');
  expect(puppet.paramsOf('notifications/cancelled')).toEqual([]);

  await manager.close();
  await closed;
  const failed = () => messages.filter(({ error, result }) => error || result?.isError).map(({ id }) => String(id));
  await expect.poll(() => failed().sort()).toEqual(['7', 'same', 'same']);
});

test('at the limit of tasks, the one that finished first is forgotten', async () => {
  const { send, request, answerTo } = await connectToPuppet();
  const start = { method: 'tools/call', params: { name: 'quick', task: {} } };
  const { taskId } = (await request(start.method, start.params)).result.task;
  await request('tasks/result', { taskId });
  for (let index = 1; index < 1000; index++) send({ id: `task ${index}`, ...start });
  await answerTo('task 999');
  expect((await request('tasks/get', { taskId })).result.status).toBe('completed');

  await request(start.method, start.params);
  expect((await request('tasks/get', { taskId })).error.code).toBe(-32602);
  expect((await request('tasks/list')).result.tasks).toHaveLength(1000);
});

test('tasks that start at the same time do not pass the limit', async () => {
  const { send, request, answerTo } = await connectToPuppet();
  const quick = { name: 'quick', task: {} };
  const { taskId } = (await request('tools/call', quick)).result.task;
  await request('tasks/result', { taskId });

  for (let index = 0; index <= 1000; index++)
    send({ id: `task ${index}`, method: 'tools/call', params: { name: 'hang', task: {} } });
  expect((await answerTo('task 1000')).error).toMatchObject({
    code: -32000,
    message: expect.stringMatching(/ 1000 running tasks/),
  });
  // A task that has not started yet displaces no result.
  expect((await request('tasks/get', { taskId })).result.status).toBe('completed');
  // Another gateway's task cannot be resumed for now, which does not make it unknown.
  const elsewhere = { taskId: Buffer.from('{}').toString('base64url'), _meta: envelope(TASKS) };
  expect((await request('tasks/get', elsewhere)).error.code).toBe(-32000);

  send({ method: 'notifications/cancelled', params: { requestId: 'task 0' } });
  await expect.poll(async () => (await request('tools/call', quick)).result?.task).toBeDefined();
});
