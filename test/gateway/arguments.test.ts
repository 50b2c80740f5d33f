import { expect, test } from 'vitest';
import { ERAS } from '../eras/support.js';
import { startPuppet, tool } from '../support/puppet.js';
import { connectHost, connectLines, startGateway } from './support.js';

const properties = {
  id: { type: 'integer' },
  code: { type: 'string' },
  all: { type: 'boolean' },
  tags: { type: 'array' },
  note: { type: 'string' },
};
const inputSchema = { type: 'object', properties, required: ['id'] };
const WRITTEN = { id: '3', code: '7', all: 'True', tags: '["a"]', note: null };
const MEANT = { id: 3, code: '7', all: true, tags: ['a'] };

const startServer = () => startPuppet({ tools: [tool('find', { inputSchema })] });
const argumentsAt = (server) => server.paramsOf('tools/call').map((params) => params.arguments);

test.each(ERAS)('the arguments of a %s client are repaired, and a real mistake is still reported', async (era) => {
  const server = await startServer();
  const { call } = await connectHost(era, await startGateway({ s: server.config() }));
  await call('find', WRITTEN);
  expect(await call('find', { id: '3.5' })).toMatchObject({ isError: true });
  expect(argumentsAt(server)).toEqual([MEANT]);
});

test('so are those of a task', async () => {
  const server = await startServer();
  await (await connectLines({ s: server.config() })).request('tools/call', {
    name: 'find',
    arguments: WRITTEN,
    task: {},
  });
  await expect.poll(() => argumentsAt(server)).toEqual([MEANT]);
});

test('so are those of both ways to call in search mode', async () => {
  const server = await startServer();
  const { call } = await connectHost('handshake', await startGateway({ s: server.config() }, { search: true }));
  await call('use_tool_from_server', { server_name: 's', tool_name: 'find', tool_input: WRITTEN });
  await call('connect_to_mcp_server', { server_name: 's' });
  await call('find', WRITTEN);
  expect(argumentsAt(server)).toEqual([MEANT, MEANT]);
});
