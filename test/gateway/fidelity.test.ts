import { createServer } from 'node:http';
import { join } from 'node:path';
import { TenantPool } from 'mcp-patchbay';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ERAS, jsonOf } from '../eras/support.js';
import { nodeServer, recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { form, startPuppet, text, tool } from '../support/puppet.js';
import {
  APPS,
  connectHost,
  connectLines,
  INITIALIZE,
  listenOn,
  PATCHBAY,
  rawServer,
  serveArguments,
  startGateway,
} from './support.js';

function mount(source, options = {}) {
  const gateway = createGateway(source, options);
  onTestFinished(() => gateway.close());
  return listenOn(createServer(gateway.handle));
}

describe.each(ERAS)('a %s host', (era) => {
  test.each(['http', 'stdio'])('on %s has its answer relayed without a default that it cleared', async (transport) => {
    const servers = { raw: rawServer() };
    const target = transport === 'http' ? await startGateway(servers) : nodeServer(PATCHBAY, serveArguments(servers));
    const answer = { action: 'accept', content: { to: 'ann' } };
    const { call } = await connectHost(era, target, { onElicitation: () => answer });
    const properties = { to: { type: 'string' }, cc: { type: 'string', default: 'everyone' } };
    const params = { message: 'Send?', requestedSchema: { type: 'object', properties } };
    expect(jsonOf(await call('ask', { method: 'elicitation/create', params }))).toEqual(answer);
  });
});

test.each([false, true])('large integers stay numbers outside results too (bigIntegers: %s)', async (bigIntegers) => {
  const id = '1234567890123456789';
  const schema = { type: 'object', properties: { id: { enum: ['INTEGER', id], maximum: 'INTEGER' } } };
  const _meta = { id: 'INTEGER' };
  const puppet = await startPuppet({
    tools: [tool('echo', { inputSchema: schema, outputSchema: schema })],
    prompts: [{ name: 'p', _meta }],
    resources: [{ name: 'r', uri: 'a:b', _meta }],
    resourceTemplates: [{ name: 't', uriTemplate: 'a:{b}', _meta }],
    capabilities: { logging: {} },
  });
  const exact = (json) => json.replaceAll('"INTEGER"', id);
  // The puppet writes with JSON.stringify, which has no form for such an integer.
  const addSocket = puppet.sockets.add.bind(puppet.sockets);
  puppet.sockets.add = (socket) => {
    const send = socket.send.bind(socket);
    return addSocket(Object.assign(socket, { send: (json) => send(exact(json)) }));
  };
  puppet.answers['tools/call'] = () => {
    puppet.notify('notifications/message', { level: 'error', data: _meta });
    puppet.notify('notifications/ids/made', _meta);
    throw { code: -31_999, message: 'Taken.', data: _meta };
  };
  const { request, lines } = await connectLines({ ids: puppet.config() }, { bigIntegers });
  await request('initialize', INITIALIZE.params);
  for (const list of ['tools', 'prompts', 'resources', 'resources/templates']) await request(`${list}/list`);
  await request('tools/call', { name: 'echo' });
  const parts = [{ id: 1 }, { outputSchema: schema }, _meta, _meta, _meta, _meta, _meta, _meta];
  expect(lines[1]).toContain(`"inputSchema":${exact(JSON.stringify(schema))}`);
  expect(lines).toEqual(parts.map((part) => expect.stringContaining(exact(JSON.stringify(part)).slice(1, -1))));
});

test('the text of the application’s own error goes to the logger, and not to the client', async () => {
  const fail = () => Promise.reject(new Error('Cannot reach db.internal'));
  for (const hooks of [{ middleware: fail }, { confirmation: { requestConfirmation: fail } }]) {
    const { logger, warnings } = recordingLogger();
    const manager = testManager(hooks);
    await manager.connectServer('one', (await startPuppet()).config());
    const { call } = await connectHost('handshake', { url: await mount(manager, { logger }) });
    expect(await call('echo').then(textOf, ({ message }) => message)).toMatch(/^(?!.*db\.internal).*not shown/);
    expect(warnings()).toEqual([expect.stringContaining('db.internal')]);
  }
});

test.each([{}, APPS])(
  'the name of a server that is down does not fall to one with views (%j)',
  async (capabilities) => {
    const tools = [tool('reset', { _meta: { ui: { resourceUri: 'ui://reset' } } })];
    const [staging, production] = [await startPuppet({ tools }), await startPuppet({ tools })];
    const stateDir = tempDir();
    const first = testManager({ stateDir });
    await first.initializeFromConfig({ staging: staging.config(), production: production.config() });
    await first.close();

    const manager = testManager({ stateDir });
    await manager.initializeFromConfig({
      staging: { command: join(stateDir, 'missing') },
      production: production.config(),
    });
    const { call } = await connectHost('handshake', { url: await mount(manager) }, { capabilities });
    await expect(call('reset')).rejects.toThrow('staging');
    expect(production.paramsOf('tools/call')).toEqual([]);
  },
);

test('a shared server’s late question and log reach no other tenant’s client', async () => {
  let late;
  const queue = await startPuppet({ tools: ['queue', 'other'], capabilities: { logging: {} } });
  queue.answers['tools/call'] = async ({ name }) => {
    if (name === 'queue') return text('queued');
    queue.notify('notifications/message', { level: 'error', data: 'About Ann’s call' });
    late = await queue.ask('elicitation/create', form('Confirm Ann’s call?'));
    return text('done');
  };
  const { logger } = recordingLogger();
  const pool = new TenantPool({
    ...gatewayHandlers,
    logger,
    confirmation: 'allow',
    sharedServers: { queue: queue.config() },
  });
  onTestFinished(() => pool.close());
  const url = await mount({ pool, tenantOf: ({ headers }) => headers['x-user'] });
  const asked = [];
  const onElicitation = (question) => asked.push(question) && { action: 'accept', content: {} };
  const hostOf = (user) => connectHost('handshake', { url }, { onElicitation, headers: { 'x-user': user } });
  const [ann, bob] = [await hostOf('ann'), await hostOf('bob')];
  await ann.call('queue');
  expect(textOf(await bob.call('other'))).toBe('done');
  expect([asked, bob.heard('notifications/message')]).toEqual([[], []]);
  expect(late.result?.action).not.toBe('accept');
});
