import { describe, expect, it } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { testManager, testPool } from '../support/manager.js';
import { never, startPuppet, tool } from '../support/puppet.js';

const argument = () => ({ name: 'who', value: 'A' });
const REQUESTS = {
  executeTool: (manager, options) => manager.executeTool('show', {}, options),
  startTask: (manager, options) => manager.startTask('show', {}, options),
  getToolView: (manager, options) => manager.getToolView('show', options),
  'getToolView on a server': (manager, options) => manager.getToolView('show', { ...options, server: 'slow' }),
  readResource: (manager, options) => manager.readResource('ui://page', options),
  getPrompt: (manager, options) => manager.getPrompt('greet', {}, options),
  'complete for a prompt': (manager, options) =>
    manager.complete({ ref: { type: 'ref/prompt', name: 'greet' }, argument: argument() }, options),
  'complete for a template': (manager, options) =>
    manager.complete({ ref: { type: 'ref/resource', uri: 'x://{who}' }, argument: argument() }, options),
  request: (manager, options) => manager.request('slow', 'acme/ping', {}, options),
};

/** A lazy server that answers nothing, and so lists nothing, until `release`. */
async function slowServer() {
  const puppet = await startPuppet({
    tools: [tool('show', { _meta: { ui: { resourceUri: 'ui://page' } } })],
    prompts: [{ name: 'greet' }],
    resources: [{ name: 'page', uri: 'ui://page' }],
    resourceTemplates: [{ name: 'any', uriTemplate: 'x://{who}' }],
    capabilities: { completions: {} },
    answers: { 'completion/complete': () => ({ completion: { values: ['Ada'] } }) },
  });
  const config = puppet.config({ lazy: true, protocol: 'legacy', connectTimeout: 3_600_000 });
  return { puppet, release: puppet.hold(), servers: { slow: config } };
}

describe.each(Object.entries(REQUESTS))('%s, while its server has yet to list,', (_, send) => {
  it('ends at an abort', async () => {
    useFakeTime();
    const manager = testManager();
    await manager.initializeFromConfig((await slowServer()).servers);
    const stop = new AbortController();
    const sent = send(manager, { signal: stop.signal });
    await pass(10);
    stop.abort();
    await expect(sent).rejects.toMatchObject({ code: 'ABORTED' });
  });

  it("ends when its tenant's manager closes, though the shared server goes on starting", async () => {
    useFakeTime();
    const manager = await testPool({ sharedServers: (await slowServer()).servers }).get('ann');
    const sent = send(manager, {}).catch((error) => error);
    await pass(10);
    await manager.close();
    expect(await sent).toMatchObject({ code: 'CLOSED' });
  });

  it('keeps its tenant from being closed as idle', async () => {
    useFakeTime();
    const { servers, release } = await slowServer();
    const pool = testPool({ sharedServers: servers, idleTimeout: 100 });
    const sent = send(await pool.get('ann'), {});
    await pass(1000);
    release();
    await pass(10);
    await expect(sent).resolves.toBeDefined();
  });

  it('has copied its meta already', async () => {
    useFakeTime();
    const { servers, release, puppet } = await slowServer();
    const manager = testManager();
    await manager.initializeFromConfig(servers);
    const meta = { trace: { id: 'first' } };
    const sent = send(manager, { meta });
    meta.trace.id = 'changed';
    release();
    await pass(10);
    await sent;
    expect(puppet.received.at(-1).params._meta.trace).toEqual({ id: 'first' });
  });
});

it('copies the arguments of a prompt and a completion before it waits for their server', async () => {
  const { servers, release, puppet } = await slowServer();
  const manager = testManager();
  await manager.initializeFromConfig(servers);
  const args = { who: 'Ada' };
  const params = { ref: { type: 'ref/prompt', name: 'greet' }, argument: argument() };
  const sent = [manager.getPrompt('greet', args), manager.complete(params)];
  args.who = params.argument.value = params.ref.name = 'changed';
  release();
  await Promise.all(sent);
  expect(puppet.paramsOf('prompts/get')).toMatchObject([{ arguments: { who: 'Ada' } }]);
  expect(puppet.paramsOf('completion/complete')).toMatchObject([{ ref: { name: 'greet' }, argument: argument() }]);
});

it('refuses arguments that are not JSON before it starts a server', async () => {
  const { servers, puppet } = await slowServer();
  const manager = testManager();
  await manager.initializeFromConfig(servers);
  await expect(manager.getPrompt('greet', { who: never() })).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
  expect(puppet.connections).toBe(0);
});
