import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accept, ERAS, eraServer, jsonOf, PAIRS } from '../eras/support.js';
import { isRunning, nodeServer, startHttpServer, textOf } from '../support/index.js';
import { connectHost, INITIALIZE, PATCHBAY, serveArguments } from './support.js';

function spawnPatchbay(args) {
  const child = spawn(process.execPath, [PATCHBAY, ...args], { env: { ...process.env, PATCHBAY_TOKEN: undefined } });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

describe.each(PAIRS)('the official $era client, through `patchbay serve` on $transport', ({ era, transport }) => {
  test('lists, calls, is asked, and sees tools and resources change, on servers of both eras', async () => {
    const [old, fresh] = await Promise.all([
      eraServer('handshake', 'stdio', ['--name', 'old']),
      eraServer('stateless', 'stdio', ['--name', 'new']),
    ]);
    const args = serveArguments({ old: old.config, new: fresh.config });
    const target =
      transport === 'http'
        ? await startHttpServer(PATCHBAY, [...args, '--http', '0', '--no-token'])
        : nodeServer(PATCHBAY, args);
    const host = await connectHost(era, target, { onElicitation: () => accept('me') });
    await expect.poll(async () => (await host.toolNames()).filter((name) => name.endsWith('echo'))).toHaveLength(2);
    const { tools } = await host.client.listTools();
    // On a slow machine the later server may come up first, and keep the plain names.
    const owner = tools.some(({ name }) => name === 'new__echo') ? 'old' : 'new';

    for (const server of ['old', 'new']) {
      const call = (name, args?) => host.call(server === owner ? name : `${server}__${name}`, args);
      expect(textOf(await call('echo', { text: 'héllo 🌍' }))).toBe('héllo 🌍');
      expect(jsonOf(await call('ask')).content.answer).toBe('me');

      const changes = host.heard('tools/list_changed').length;
      await call('add', { item: `from_${server}` });
      await expect.poll(() => host.heard('tools/list_changed').length).toBeGreaterThan(changes);
      await expect.poll(host.toolNames).toContain(`from_${server}`);

      const uri = `${server}://status`;
      await host.watch(uri);
      const updated = () => host.heard('resources/updated').map(({ params }) => params.uri);
      await expect.poll(() => call('touch').then(updated)).toContain(uri);
    }
  });
});

test.each(ERAS)('--search gives a %s client on stdio the tools to find and use any other', async (era) => {
  const { config } = await eraServer('handshake');
  const host = await connectHost(era, nodeServer(PATCHBAY, serveArguments({ birds: config }, '--search')));
  expect(await host.toolNames()).toHaveLength(era === 'stateless' ? 3 : 6);
  const use = { server_name: 'birds', tool_name: 'echo', tool_input: { text: 'found' } };
  expect(textOf(await host.call('use_tool_from_server', use))).toBe('found');
});

test.each(ERAS)(
  'on stdio, a %s client’s cancellation ends that one call, among calls before and beside it',
  async (era) => {
    const { config, count } = await eraServer('handshake');
    const { call } = await connectHost(era, nodeServer(PATCHBAY, serveArguments({ era: config })));
    const echo = async (text) => textOf(await call('echo', { text }));
    await Promise.all(['a', 'b', 'c'].map(echo));
    const [first, second] = [new AbortController(), new AbortController()];
    for (const { signal } of [first, second]) call('wait', {}, { signal }).catch(() => {});
    await expect.poll(() => count('waiting')).toBe(2);
    first.abort();
    await expect.poll(() => count('wait cancelled')).toBe(1);
    expect(await Promise.all(['d', 'e', 'f'].map(echo))).toEqual(['d', 'e', 'f']);
    expect(count('wait cancelled')).toBe(1);
  },
);

test('the end of stdin ends the gateway and its servers once it has answered, with only the protocol on stdout', async () => {
  const { config, journal } = await eraServer('handshake');
  const child = spawnPatchbay(serveArguments({ era: config }));
  const call = { method: 'tools/call', params: { name: 'echo', arguments: { text: 'piped' } } };
  const lines = [INITIALIZE, call].map((request, id) => JSON.stringify({ jsonrpc: '2.0', id, ...request }));
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  child.stdin.write(`not JSON\n${lines[0]}\n`);
  // On a busy machine, the server's start alone could use up the time for last answers.
  await expect.poll(journal).toContain('tools/list');
  child.stdin.end(lines[1]);
  const [output, stderr, ending] = await ended;
  expect([stderr, ending]).toEqual(['', [0, null]]);
  const answers = output
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter((message) => 'id' in message);
  expect(answers).toMatchObject([
    { id: 0, result: { serverInfo: { name: 'mcp-patchbay' } } },
    { id: 1, result: { content: [{ text: 'piped' }] } },
  ]);
  expect(isRunning(journal()[0].split(' ')[1])).toBe(false);
});
