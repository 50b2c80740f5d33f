import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { accept, ERAS, eraServer, jsonOf } from '../eras/support.js';
import { nodeServer, officialServer, tempDir, textOf } from '../support/index.js';
import { connectHost, PATCHBAY, postStateless, rawServer, serveArguments, startGateway } from './support.js';

const CROSSINGS = ERAS.flatMap((client) => ERAS.map((server) => ({ client, server })));
const sampled = (text) => ({ role: 'assistant', model: 'mock', content: { type: 'text', text } });
const onStdio = (servers) => nodeServer(PATCHBAY, serveArguments(servers));

async function gatewayFor(era) {
  const server = await eraServer(era);
  const gateway = await startGateway({ era: server.config });
  await gateway.started;
  return { ...server, ...gateway };
}

describe.each(CROSSINGS)('between a $client client and a $server server', ({ client: era, server }) => {
  test('sampling, roots and logs reach the caller, and nobody else', async () => {
    const gateway = await gatewayFor(server);
    const person = (name) =>
      connectHost(era, gateway, { onSampling: () => sampled(name), roots: () => [{ uri: `file:///${name}` }] });
    const [caller, bystander] = [await person('caller'), await person('bystander')];
    expect(jsonOf(await caller.call('sample')).content.text).toBe('caller');
    expect(jsonOf(await caller.call('roots'))).toEqual({ roots: [{ uri: 'file:///caller' }] });

    for (const level of ['error', 'warning']) {
      if (era === 'handshake') await caller.client.setLoggingLevel(level);
      const _meta = era === 'stateless' ? { 'io.modelcontextprotocol/logLevel': level } : undefined;
      await caller.client.callTool({ name: 'log', arguments: { text: `at ${level}` }, _meta });
    }
    const logs = ({ heard }) => heard('notifications/message').map(({ params }) => params);
    await expect.poll(() => logs(caller)).toEqual([{ level: 'warning', logger: 'fixture', data: 'at warning' }]);
    expect(logs(bystander)).toEqual([]);
  });

  test('a call that needs what the client lacks fails, and names it', async () => {
    const { call } = await connectHost(era, await gatewayFor(server));
    expect(await call('sample').then(textOf, ({ message }) => message)).toMatch(/sampling/);
  });
});

test('a stateless server’s -32021 reaches a stateless client as it is, with the status 400', async () => {
  const { url } = await gatewayFor('stateless');
  const error = { code: -32021, data: { requiredCapabilities: { sampling: {} } } };
  expect(await postStateless(url, 'tools/call', { name: 'sample' })).toMatchObject({ status: 400, error });
});

test('a handshake-era client that opens URLs is asked to visit a page, and hears when that is complete', async () => {
  const gateway = await startGateway({ raw: rawServer() });
  await gateway.started;
  const pages = [];
  const onElicitation = (page) => pages.push(page) && { action: 'accept' };
  const [{ call, heard }, bystander] = [
    await connectHost('handshake', gateway, { onElicitation }),
    await connectHost('handshake', gateway),
  ];
  const page = { mode: 'url', elicitationId: 'pay-1', message: 'Pay.', url: 'https://example.com/pay' };
  expect(jsonOf(await call('ask', { method: 'elicitation/create', params: page }))).toEqual({ action: 'accept' });
  expect(pages).toEqual([page]);
  await bystander.call('notify', { method: 'notifications/elicitation/complete', params: { elicitationId: 'pay-1' } });
  await expect.poll(() => heard('elicitation/complete')).toMatchObject([{ params: { elicitationId: 'pay-1' } }]);
  expect(bystander.heard('elicitation/complete')).toEqual([]);
});

test('a notification of an unknown method reaches the caller, and a server with several clients logs everything', async () => {
  const gateway = await startGateway({ raw: rawServer() });
  await gateway.started;
  const { call, heard, client } = await connectHost('handshake', gateway);
  await call('notify', { method: 'notifications/example/tick', params: { count: 1 } });
  expect(heard('example/tick')).toMatchObject([{ params: { count: 1 } }]);
  await client.setLoggingLevel('error');
  expect(textOf(await call('level'))).toBe('debug');
});

test('answers that come with the first request are used', async () => {
  const { url } = await gatewayFor('stateless');
  const params = { name: 'ask', inputResponses: { only: accept('early'), other: accept('ignored') } };
  const { result } = await postStateless(url, 'tools/call', params, { capabilities: { elicitation: {} } });
  expect(jsonOf(result).content.answer).toBe('early');
});

describe('on stdio, where the servers have one client', () => {
  test.each(ERAS)('a handshake-era server is told what that %s client can do, and no more', async (era) => {
    const capabilities = { elicitation: { form: {} }, extensions: { 'example.com/raw': { level: 2 } } };
    const { call } = await connectHost(era, onStdio({ raw: rawServer() }), { capabilities });
    const { elicitation, sampling, roots, extensions } = jsonOf(await call('declared'));
    expect([Object.keys(elicitation), sampling, roots]).toEqual([['form'], undefined, undefined]);
    expect(extensions).toMatchObject(capabilities.extensions);
    expect(extensions).not.toHaveProperty(['io.modelcontextprotocol/ui']);
  });

  test('the filesystem server gets the client’s roots as it starts, and again when they change', async () => {
    let folder = tempDir();
    const files = nodeServer(officialServer('filesystem'));
    const { call, client } = await connectHost('handshake', onStdio({ files }), {
      roots: () => [{ uri: pathToFileURL(folder).href }],
    });
    const allowed = async () => textOf(await call('list_allowed_directories'));
    await expect.poll(allowed).toContain(folder);
    folder = tempDir();
    await client.sendRootsListChanged();
    await expect.poll(allowed).toContain(folder);
  });

  test('the log level is passed on, and each log arrives once, also when no call is open', async () => {
    const { call, heard, client } = await connectHost('handshake', onStdio({ raw: rawServer() }));
    await client.setLoggingLevel('info');
    expect(textOf(await call('level'))).toBe('info');
    const log = (data, afterMs) =>
      call('notify', { method: 'notifications/message', params: { level: 'info', data }, afterMs });
    await log('during', 0);
    await log('after', 200);
    await expect
      .poll(() => heard('notifications/message').map(({ params }) => params.data))
      .toEqual(['during', 'after']);
  });
});
