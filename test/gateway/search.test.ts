import { expect, test } from 'vitest';
import { accept, ERAS, eraServer, jsonOf } from '../eras/support.js';
import { textOf } from '../support/index.js';
import { connectHost, startGateway } from './support.js';

async function searchGateway() {
  const server = await eraServer('stateless');
  const gateway = await startGateway({ birds: { ...server.config, excludeTools: ['crash'] } }, { search: true });
  await gateway.started;
  return { ...server, gateway };
}

test('each session has its own active server, and hears when its tools change', async () => {
  const { gateway } = await searchGateway();
  const [one, other] = [await connectHost('handshake', gateway), await connectHost('handshake', gateway)];
  const management = await one.toolNames();
  expect(management).toHaveLength(6);

  await one.call('connect_to_mcp_server', { server_name: 'birds' });
  await expect.poll(() => one.heard('tools/list_changed').length).toBe(1);
  expect(await one.toolNames()).toEqual(expect.arrayContaining([...management, 'echo']));
  expect((await one.client.listTools()).tools[6]).toMatchObject({ name: 'echo', annotations: { readOnlyHint: true } });
  expect(textOf(await one.call('echo', { text: 'direct' }))).toBe('direct');
  expect((await one.call('primes')).structuredContent).toEqual({ result: [2, 3] });
  await one.call('add', { item: 'fresh' });
  await expect.poll(() => one.heard('tools/list_changed').length).toBe(2);
  expect(await one.toolNames()).toContain('fresh');

  expect(await other.toolNames()).toEqual(management);
  await expect(other.call('echo', { text: 'not mine' })).rejects.toMatchObject({ code: -32602 });
  expect(other.heard('tools/list_changed')).toEqual([]);

  await one.call('disconnect_from_mcp_server');
  await expect.poll(() => one.heard('tools/list_changed').length).toBe(3);
  expect(await one.toolNames()).toEqual(management);
});

test('a stateless client gets only the tools that need no active server', async () => {
  const { gateway } = await searchGateway();
  const { call, toolNames } = await connectHost('stateless', gateway);
  expect(await toolNames()).toEqual(['list_mcp_servers', 'search_mcp_tools', 'use_tool_from_server']);
  await expect(call('connect_to_mcp_server', { server_name: 'birds' })).rejects.toMatchObject({ code: -32602 });
});

test.each(ERAS)('a %s client finds and uses a tool, with questions, cancellation and filters', async (era) => {
  const { gateway, count } = await searchGateway();
  const { call } = await connectHost(era, gateway, { onElicitation: () => accept('me') });
  const use = (tool_name, options?) =>
    call('use_tool_from_server', { server_name: 'birds', tool_name, tool_input: {} }, options);
  expect(textOf(await call('search_mcp_tools', { query: 'parrot' }))).toContain('echo');
  expect(jsonOf(await use('ask')).content.answer).toBe('me');
  expect(await use('crash')).toMatchObject({ isError: true });
  expect(count('start')).toBe(1);

  const cancellation = new AbortController();
  const waiting = use('wait', { signal: cancellation.signal });
  await expect.poll(() => count('waiting')).toBe(1);
  cancellation.abort();
  await expect(waiting).rejects.toThrow();
  await expect.poll(() => count('wait cancelled')).toBe(1);
});
