import { expect, it } from 'vitest';
import { recordingLogger, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { never, startPuppet, text } from '../support/puppet.js';

const resources = [{ name: 'note', uri: 'x://note' }];

async function setUp(config = {}) {
  const puppet = await startPuppet({ resources });
  const manager = testManager();
  await manager.connectServer('s', puppet.config(config));
  const lose = async () => {
    puppet.drop();
    await expect.poll(() => manager.getFailedConnections()).toHaveProperty('s');
  };
  return { puppet, manager, lose };
}

/** The first request gets its connection cut, and later ones `result`. */
const cutOnce = (puppet, result) => () => (puppet.connections > 1 ? result : (puppet.drop(), never()));

it('shares one reconnect among all callers, and keeps the tools listed meanwhile', async () => {
  const { puppet, manager, lose } = await setUp();
  const changes = collect(manager.toolChanges$);
  await lose();
  expect([Object.keys(await manager.getAllTools()), puppet.connections]).toEqual([['echo'], 1]);
  await Promise.all(Array.from({ length: 20 }, () => manager.executeTool('echo')));
  expect([puppet.connections, changes, manager.getFailedConnections()]).toEqual([2, [], {}]);
});

it('does not send a call twice when its outcome is unknown', async () => {
  const { puppet, manager } = await setUp();
  puppet.answers['tools/call'] = cutOnce(puppet, text('done'));
  await expect(manager.executeTool('echo')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(puppet.paramsOf('tools/call')).toHaveLength(1);
  expect(textOf(await manager.executeTool('echo'))).toBe('done');
});

it('sends it again for a tool in retryTools', async () => {
  const { puppet, manager } = await setUp({ retryTools: ['ec*'] });
  puppet.answers['tools/call'] = cutOnce(puppet, text('done'));
  expect(textOf(await manager.executeTool('echo'))).toBe('done');
});

it('sends a read again', async () => {
  const { puppet, manager } = await setUp();
  puppet.answers['resources/read'] = cutOnce(puppet, { contents: [] });
  expect(await manager.readResource('x://note')).toEqual({ contents: [] });
});

it('fails fast in a crash loop, and recovers later', async () => {
  const { puppet, manager, lose } = await setUp();
  puppet.answers.initialize = () => (puppet.drop(), never());
  await lose();
  const attempt = () => manager.executeTool('echo').then(textOf, (error) => error.message);
  await expect.poll(attempt).toMatch(/keeps failing/);
  const { connections } = puppet;
  expect(await attempt()).toMatch(/keeps failing/);
  expect(puppet.connections).toBe(connections);
  delete puppet.answers.initialize;
  await expect.poll(attempt).toBe('puppet:echo');
});

it('restores a subscription with no call, and ends it with its last watcher', async () => {
  const { puppet, manager } = await setUp();
  const updates = [];
  const watchers = [1, 2].map(() => manager.watchResource('x://note').subscribe((update) => updates.push(update)));
  await expect.poll(() => puppet.paramsOf('resources/subscribe')).toHaveLength(1);
  puppet.drop();
  await expect.poll(() => puppet.paramsOf('resources/subscribe')).toHaveLength(2);
  puppet.notify('notifications/resources/updated', { uri: 'x://note' });
  await expect.poll(() => updates).toEqual(Array(2).fill({ server: 's', uri: 'x://note' }));
  for (const watcher of watchers) watcher.unsubscribe();
  await expect.poll(() => puppet.paramsOf('resources/unsubscribe')).toHaveLength(1);
});

it('watches a resource whose server joins later, and says that it is waiting', async () => {
  const puppet = await startPuppet({ resources });
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ logger });
  const updates = collect(manager.watchResource('x://note'));
  await expect.poll(warnings).toEqual([expect.stringContaining('x://note')]);
  await manager.connectServer('s', puppet.config());
  await expect.poll(() => puppet.paramsOf('resources/subscribe')).toHaveLength(1);
  puppet.notify('notifications/resources/updated', { uri: 'x://note' });
  await expect.poll(() => updates).toHaveLength(1);
});

it('keeps the old tools when a re-list fails, and tries again', async () => {
  const { puppet, manager } = await setUp();
  puppet.answers['tools/list'] = () => {
    delete puppet.answers['tools/list'];
    throw new Error('Busy.');
  };
  const changes = collect(manager.toolChanges$);
  puppet.announceTools(['echo', 'more']);
  await expect.poll(() => changes).toMatchObject([{ added: [{ name: 'more' }], removed: [] }]);
});
