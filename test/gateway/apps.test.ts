import { Server } from '@modelcontextprotocol/server';
import { describe, expect, test } from 'vitest';
import { ERAS } from '../eras/support.js';
import { textOf } from '../support/index.js';
import { APPS, connectHost, startGateway } from './support.js';

const appOnly = { visibility: ['app'] };

/** A server whose tools, given as `{ name: ui }`, answer with its name. Its views are not listed. */
function serverWith(name, tools) {
  const server = new Server({ name, version: '1.0.0' }, { capabilities: { tools: {}, resources: {} } });
  server.setRequestHandler('tools/list', () => ({
    tools: Object.entries(tools).map(([tool, ui]) => ({ name: tool, inputSchema: { type: 'object' }, _meta: { ui } })),
  }));
  server.setRequestHandler('tools/call', () => ({ content: [{ type: 'text', text: name }] }));
  server.setRequestHandler('resources/list', () => ({ resources: [] }));
  server.setRequestHandler('resources/read', ({ params: { uri } }) => ({ contents: [{ uri, text: name }] }));
  return server;
}

describe.each(ERAS)('for a %s client', (era) => {
  async function connect(toolsByServer, capabilities = APPS) {
    const servers = Object.entries(toolsByServer).map(([name, tools]) => [name, serverWith(name, tools)]);
    const gateway = await startGateway(
      Object.fromEntries(servers.map(([name, server]) => [name, { type: 'in-memory', server }])),
    );
    await gateway.started;
    return { servers: Object.fromEntries(servers), ...(await connectHost(era, gateway, { capabilities })) };
  }

  test('that renders views, an app’s tools, view and extension are relayed', async () => {
    const show = { resourceUri: 'ui://b/view' };
    const { client, call, servers } = await connect({ a: { plain: {} }, b: { show, save: appOnly } });
    expect(servers.b.getClientCapabilities()).toMatchObject(APPS);
    const { tools } = await client.listTools();
    expect(tools.map(({ name, _meta }) => [name, _meta.ui])).toEqual([
      ['plain', {}],
      ['show', show],
      ['save', appOnly],
    ]);
    expect((await client.readResource({ uri: show.resourceUri })).contents[0].text).toBe('b');
    expect([await call('save'), await call('b__save')].map(textOf)).toEqual(['b', 'b']);
  });

  test('that renders none, app-only tools are not listed, and names stay as they are', async () => {
    const { toolNames, call } = await connect({ a: { save: {} }, b: { save: appOnly, undo: appOnly } }, {});
    expect(await toolNames()).toEqual(['save']);
    expect(textOf(await call('save'))).toBe('a');
  });

  test.each([
    ['both are only for apps', appOnly, appOnly],
    ['the first is for models', { visibility: ['model'] }, appOnly],
    ['both are for all', {}, { resourceUri: 'ui://b/view' }],
  ])('a view’s call never runs on another server’s tool of that name, where %s', async (_case, first, second) => {
    const { toolNames, call } = await connect({ a: { save: first }, b: { save: second } });
    expect(await toolNames()).toEqual(['a__save', 'b__save']);
    await expect(call('save')).rejects.toThrow('Call "a__save" or "b__save"');
    expect([await call('a__save'), await call('b__save')].map(textOf)).toEqual(['a', 'b']);
  });

  test.each([
    ['a server’s name has "__"', { a: { b__c: appOnly }, a__b: { c: appOnly }, x: { b__c: appOnly, c: appOnly } }],
    ['a tool has the qualified name', { a: { save: appOnly }, b: { save: appOnly }, c: { a__save: {} } }],
    ['a view’s tool has it', { a: { save: {} }, b: { save: appOnly }, c: { a__save: appOnly } }],
  ])('each listed name runs its own tool, where %s', async (_case, toolsByServer) => {
    const { toolNames, call } = await connect(toolsByServer);
    const ran = await Promise.all((await toolNames()).map(async (name) => textOf(await call(name))));
    const servers = Object.entries(toolsByServer).flatMap(([server, tools]) => Object.keys(tools).map(() => server));
    expect(ran.sort((one, other) => one.localeCompare(other))).toEqual(servers);
  });

  test('a contested name stays plain where only its holder has views', async () => {
    const { toolNames, call } = await connect({ a: { save: { resourceUri: 'ui://a/view' } }, b: { save: {} } });
    expect(await toolNames()).toEqual(['save', 'b__save']);
    expect(textOf(await call('save'))).toBe('a');
  });
});
