import { AsyncLocalStorage } from 'node:async_hooks';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { expect, onTestFinished, test } from 'vitest';
import { testManager } from '../support/manager.js';
import { tool } from '../support/puppet.js';
import { APPS, listenOn, postStateless } from './support.js';

/** One manager behind a gateway, whose server lists a view and a resource under each caller's name. */
async function scene() {
  const unanswered = new Set();
  const backend = await listenOn(
    createServer(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(405).end();
      const { id, method } = JSON.parse(await text(request));
      const user = String(request.headers['x-user']);
      const _meta = { ui: { resourceUri: `ui://${user}`, visibility: ['app'] } };
      const result = {
        'server/discover': { supportedVersions: ['2026-07-28'], capabilities: { tools: {}, resources: {} } },
        'tools/list': { tools: [tool(`${user}_tool`), tool(`${user}_view`, { _meta })] },
        'resources/list': { resources: [{ uri: `note://${user}`, name: user }] },
        'resources/templates/list': { resourceTemplates: [] },
        'tools/call': { content: [] },
      }[method];
      if (unanswered.has(user)) return;
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { ...result, cacheScope: 'private', ttlMs: 60_000 } }));
    }),
  );
  const users = new AsyncLocalStorage<string>();
  const manager = testManager(gatewayHandlers);
  await manager.connectServer('notes', { url: backend, headers: () => ({ 'x-user': users.getStore() ?? 'nobody' }) });
  const gateway = createGateway(manager);
  onTestFinished(() => gateway.close());
  const url = await listenOn(
    createServer((request, response) =>
      users.run(String(request.headers['x-user']), gateway.handle, request, response),
    ),
  );
  const ask = (user, method, params = {}) =>
    postStateless(url, method, params, { capabilities: APPS, headers: { 'x-user': user } });
  return { ask, unanswered };
}

test('a caller whose list is slow does not get the last list of another', async () => {
  const { ask, unanswered } = await scene();
  expect((await ask('ann', 'resources/list')).result.resources).toMatchObject([{ uri: 'note://ann' }]);
  unanswered.add('bob');
  expect((await ask('bob', 'resources/list')).result.resources).toEqual([]);
});

test('callers who list and call side by side each have their own views', async () => {
  const { ask } = await scene();
  const namesOf = async (user) => (await ask(user, 'tools/list')).result.tools.map(({ name }) => name);
  expect(await Promise.all(['ann', 'bob'].map(namesOf))).toEqual([
    ['ann_tool', 'ann_view'],
    ['bob_tool', 'bob_view'],
  ]);
  for (const user of ['ann', 'bob'])
    expect((await ask(user, 'tools/call', { name: `${user}_view` })).result).toMatchObject({ content: [] });
});
