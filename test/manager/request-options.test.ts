import { expect, test } from 'vitest';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

async function connected() {
  const puppet = await startPuppet({ prompts: [{ name: 'greet' }], resources: [{ uri: 'file:///a', name: 'a' }] });
  const manager = testManager();
  await manager.connectServer('one', puppet.config());
  await manager.listAllResources();
  await manager.getAllPrompts();
  return { puppet, manager };
}

const completion = { ref: { type: 'ref/prompt', name: 'greet' }, argument: { name: 'who', value: '' } };
const ROUTED = {
  executeTool: (manager, options) => manager.executeTool('echo', {}, options),
  startTask: (manager, options) => manager.startTask('echo', {}, options),
  readResource: (manager, options) => manager.readResource('file:///a', options),
};
const UNROUTED = {
  getPrompt: (manager, options) => manager.getPrompt('greet', {}, options),
  complete: (manager, options) => manager.complete(completion, options),
  request: (manager, options) => manager.request('one', 'acme/ping', {}, options),
  callTool: (manager, options) => manager.getClient('one').callTool('echo', {}, options),
};

test.each(Object.entries({ ...ROUTED, ...UNROUTED }))(
  '%s refuses a misspelt option or a wrong value',
  async (_, send) => {
    const { puppet, manager } = await connected();
    const before = puppet.received.length;
    await expect(send(manager, { timout: 5 })).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('Did you mean "timeout"?'),
    });
    for (const wrong of [{ timeout: '5' }, { bigIntegers: 'no' }, { signal: {} }, 5000])
      await expect(send(manager, wrong)).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
    expect(puppet.received).toHaveLength(before);
  },
);

test.each(Object.entries(ROUTED))('%s takes "server"', async (_, send) => {
  const { manager } = await connected();
  await send(manager, { server: 'one' });
  await expect(send(manager, { server: 'other' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test.each(Object.entries(UNROUTED))('%s refuses "server", which it would ignore', async (_, send) => {
  const { manager } = await connected();
  await send(manager, { server: undefined });
  await expect(send(manager, { server: 'one' })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
