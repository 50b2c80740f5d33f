import { gatewayHandlers } from 'mcp-patchbay/gateway';
import { expect, test } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { form, text, tool } from '../support/puppet.js';
import { bearer, protectedGateway, scriptedIssuer } from './auth-support.js';
import { postStateless, TASKS } from './support.js';

async function gatewayOn(answers) {
  const manager = testManager(gatewayHandlers);
  await manager.connectServer('s', (await startHttpPuppet({ answers })).config());
  const issuer = await scriptedIssuer();
  const { url } = await protectedGateway({ issuer: issuer.url }, manager);
  const capabilities = { ...TASKS, elicitation: {} };
  const send = async (sub, method, params) =>
    postStateless(url, method, params, { capabilities, headers: bearer(await issuer.sign({ sub })) });
  return { manager, send };
}

test('users of one manager cannot reach each other’s tasks, by their id or by one that they make', async () => {
  const now = new Date().toISOString();
  const task = { taskId: 'task-1', status: 'completed', createdAt: now, lastUpdatedAt: now, ttl: 60_000 };
  const { manager, send } = await gatewayOn({
    initialize: () => ({
      protocolVersion: '2025-11-25',
      capabilities: { tools: {}, tasks: { requests: { tools: { call: {} } } } },
    }),
    'tools/list': () => ({ tools: [tool('job', { execution: { taskSupport: 'required' } })] }),
    'tools/call': () => ({ task }),
    'tasks/get': () => task,
    'tasks/result': () => text('private'),
  });
  const { taskId } = (await send('first', 'tools/call', { name: 'job' })).result;
  await expect.poll(async () => (await send('first', 'tasks/get', { taskId })).result.status).toBe('completed');
  const made = Buffer.from(JSON.stringify(await manager.startTask('job', {}))).toString('base64url');
  for (const id of [taskId, made]) expect((await send('second', 'tasks/get', { taskId: id })).error.code).toBe(-32602);
});

test('nor can they answer for each other', async () => {
  const confirm = async (_params, { ask }) => text((await ask('elicitation/create', form('Sure?'))).result.action);
  const { send } = await gatewayOn({ 'tools/call': confirm });
  const { requestState, inputRequests } = (await send('first', 'tools/call', { name: 'echo' })).result;
  const answer = (user, action) =>
    send(user, 'tools/call', {
      name: 'echo',
      requestState,
      inputResponses: { [Object.keys(inputRequests)[0]]: { action } },
    });
  expect((await answer('second', 'accept')).error.code).toBe(-32602);
  expect(textOf((await answer('first', 'decline')).result)).toBe('decline');
});
