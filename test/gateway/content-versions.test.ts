import { expect, test, vi } from 'vitest';
import { startPuppet, text, tool } from '../support/puppet.js';
import { connectLines, envelope, INITIALIZE } from './support.js';

const LINK = { type: 'resource_link', uri: 'file:///report.csv', name: 'report' };
const AUDIO = { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' };
const IMAGE = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
const content = [LINK, AUDIO, IMAGE];
const TASK = { taskId: 't', status: 'completed', createdAt: '2026-01-01T00:00:00Z', ttl: 60_000 };
const typesOf = (blocks) => blocks.map(({ type }) => type);

async function connect(protocolVersion: string) {
  const server = await startPuppet({
    tools: ['echo', tool('export', { execution: { taskSupport: 'required' } })],
    prompts: [{ name: 'greet' }],
    capabilities: { tasks: { requests: { tools: { call: {} } } } },
    answers: {
      'tools/call': ({ task }) => (task ? { task: TASK } : { content }),
      'tasks/get': () => TASK,
      'tasks/result': () => ({ content }),
      'prompts/get': () => ({ messages: content.map((block) => ({ role: 'user', content: block })) }),
    },
  });
  const host = await connectLines({ s: server.config() });
  await host.request('initialize', {
    ...INITIALIZE.params,
    protocolVersion,
    capabilities: { sampling: {} },
  });
  return { ...host, server };
}

test.each([
  ['2024-11-05', ['text', 'text', 'image']],
  ['2025-03-26', ['text', 'audio', 'image']],
  ['2025-06-18', ['resource_link', 'audio', 'image']],
  ['2025-11-25', ['resource_link', 'audio', 'image']],
])('a client of %s gets %j in results, tasks and prompts, and the link’s URI', async (version, types) => {
  const { request } = await connect(version);
  const { taskId } = (await request('tools/call', { name: 'export', task: {} })).result.task;
  for (const blocks of [
    (await request('tools/call', { name: 'echo' })).result.content,
    (await request('tools/call', { name: 'export' })).result.content,
    (await request('tasks/result', { taskId })).result.content,
    (await request('prompts/get', { name: 'greet' })).result.messages.map((message) => message.content),
  ]) {
    expect(typesOf(blocks)).toEqual(types);
    expect(JSON.stringify(blocks[0])).toContain(LINK.uri);
  }
  expect((await request('tools/call', { name: 'echo', _meta: envelope() })).result.content).toEqual(content);
});

test('structured content alone reaches a client that predates it as text', async () => {
  const { request, server } = await connect('2025-03-26');
  server.answers['tools/call'] = () => ({ content: [], structuredContent: { sum: 3 } });
  expect((await request('tools/call', { name: 'echo' })).result).toMatchObject(text('{"sum":3}'));
});

test.each([
  ['2024-11-05', ['text', 'text', 'text', 'text', 'text', 'image']],
  ['2025-06-18', ['audio', 'text', 'text', 'text', 'audio', 'image']],
])('a client of %s is asked to sample one block for each message: %j', async (version, types) => {
  const { send, messages, server } = await connect(version);
  const asked = [
    { role: 'assistant', content: [AUDIO, { type: 'tool_use', id: '1', name: 'find', input: {} }] },
    { role: 'user', content: { type: 'tool_result', toolUseId: '1', content } },
  ];
  server.answers['tools/call'] = () => server.ask('sampling/createMessage', { messages: asked, maxTokens: 9 });
  send({ id: 'call', method: 'tools/call', params: { name: 'echo' } });
  const { params } = await vi.waitUntil(
    () => messages.find(({ method }) => method === 'sampling/createMessage'),
    30_000,
  );
  expect(typesOf(params.messages.map((message) => message.content))).toEqual(types);
  expect(params.messages[3].content.text).toContain(LINK.uri);
});
