import { expect, it } from 'vitest';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

async function setUp() {
  const shared = { name: 'shared', uri: 'db://shared' };
  const a = await startPuppet({
    label: 'a',
    resources: [shared],
    resourceTemplates: [{ name: 'any', uriTemplate: 'db://{+path}' }],
  });
  const b = await startPuppet({
    label: 'b',
    resources: [shared, { name: 'own', uri: 'db://own' }],
    resourceTemplates: [{ name: 'user', uriTemplate: 'db://users/{id}' }],
  });
  const manager = testManager();
  await manager.initializeFromConfig({ a: a.config(), b: b.config() });
  return { manager, b };
}

it('routes a URI to the first server that lists it, else to the closest template', async () => {
  const { manager } = await setUp();
  const reader = async (uri, options) => (await manager.readResource(uri, options)).contents[0].text;
  expect(await manager.listAllResources()).toEqual(['db://shared', 'db://own']);
  expect(await Promise.all(['db://shared', 'db://own', 'db://users/7', 'db://x/y'].map((uri) => reader(uri)))).toEqual([
    'a',
    'b',
    'b',
    'a',
  ]);
  expect(await reader('db://shared', { server: 'b' })).toBe('b');
  expect([manager.getResourceClient('db://users/7').name, manager.getResourceClient('other://x')]).toEqual([
    'b',
    undefined,
  ]);
});

it('reads a link from the server that gave it, and does not choose if another offers or gave it too', async () => {
  const { manager, b } = await setUp();
  const uris = ['other://report', 'db://report'];
  b.answers['tools/call'] = () => ({ content: uris.map((uri) => ({ type: 'resource_link', uri, name: uri })) });
  await manager.executeTool('echo', {}, { server: 'b' });
  expect((await manager.readResource('other://report')).contents).toMatchObject([{ text: 'b' }]);
  const unclear = { code: 'INVALID_ARGUMENTS', message: expect.stringContaining('of "a" or of "b"') };
  await expect(manager.readResource('db://report')).rejects.toMatchObject(unclear);
  expect((await manager.readResource('db://report', { server: 'b' })).contents).toMatchObject([{ text: 'b' }]);
});

it('gives NOT_FOUND for a URI that no server offers, or that its server lacks', async () => {
  const { manager, b } = await setUp();
  b.answers['resources/read'] = () => Promise.reject({ code: -32002, message: 'No such user.' });
  await expect(manager.readResource('other://x')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await expect(manager.readResource('db://users/8')).rejects.toMatchObject({ code: 'NOT_FOUND', server: 'b' });
});

it('gives INVALID_RESULT for a malformed resource or prompt', async () => {
  const answers = {
    'resources/read': () => ({ contents: [null] }),
    'prompts/get': () => ({ messages: [{ role: 'user' }] }),
  };
  const manager = testManager();
  await manager.connectServer('s', (await startPuppet({ answers, prompts: [{ name: 'p' }] })).config());
  await expect(manager.readResource('x://y', { server: 's' })).rejects.toMatchObject({ code: 'INVALID_RESULT' });
  await expect(manager.getPrompt('p')).rejects.toMatchObject({ code: 'INVALID_RESULT' });
});
