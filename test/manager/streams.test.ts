import { firstValueFrom, lastValueFrom, toArray } from 'rxjs';
import { expect, it } from 'vitest';
import { collect, testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

const names = (items) => items.map(({ name }) => name);
const summary = ({ server, added, removed, updated }) => [server, names(added), names(removed), names(updated)];

it('emits one change for each real change, and none for a re-list or reconnect that changed nothing', async () => {
  const puppet = await startPuppet({ tools: ['keep', 'edit', 'drop'] });
  const manager = testManager();
  const changes = collect(manager.toolChanges$);
  await manager.connectServer('s', puppet.config());
  await manager.updateTools('s');
  await manager.reinitializeAll();
  puppet.announceTools(['new', 'keep', tool('edit', { description: 'Edited.' })]);
  await expect.poll(() => changes).toHaveLength(2);
  await manager.removeClient('s');
  expect(changes.map(summary)).toEqual([
    ['s', ['keep', 'edit', 'drop'], [], []],
    ['s', ['new'], ['drop'], ['edit']],
    ['s', [], ['new', 'keep', 'edit'], []],
  ]);
});

it('replays the present tools and states', async () => {
  const manager = testManager();
  const states = collect(manager.servers$);
  await manager.connectServer('s', (await startPuppet()).config());
  expect(names(await firstValueFrom(manager.tools$))).toEqual(['echo']);
  expect(states.map((list) => list.map(({ state }) => state))).toEqual([[], ['idle'], ['connecting'], ['ready']]);
});

it('updates the registry before the event, and keeps one order when a subscriber calls back', async () => {
  const manager = testManager();
  await manager.connectServer('a', (await startPuppet({ tools: ['one'] })).config());
  const seenInside = [];
  let lateChanges, lateTools;
  manager.toolChanges$.subscribe(({ server, added }) => {
    if (server !== 'b' || added.length === 0) return;
    seenInside.push(...Object.keys(manager.toolsManager.getTools()));
    void manager.removeClient('a');
    [lateChanges, lateTools] = [collect(manager.toolChanges$), collect(manager.tools$)];
  });
  const changes = collect(manager.toolChanges$);
  const snapshots = collect(manager.tools$);
  await manager.connectServer('b', (await startPuppet({ tools: ['two'] })).config());

  expect(seenInside).toEqual(['one', 'two']);
  expect(changes.map(summary)).toEqual([
    ['b', ['two'], [], []],
    ['a', [], ['one'], []],
  ]);
  expect(snapshots.map(names)).toEqual([['one'], ['one', 'two'], ['two']]);
  expect([lateChanges, lateTools.map(names)]).toEqual([[], [['two']]]);
});

it('follows the lists of prompts and resources', async () => {
  const puppet = await startPuppet();
  const manager = testManager();
  await manager.connectServer('s', puppet.config());
  const [prompts, resources] = [collect(manager.promptChanges$), collect(manager.resourceChanges$)];
  Object.assign(puppet, { prompts: [{ name: 'p' }], resources: [{ name: 'r', uri: 'x://r' }] });
  puppet.notify('notifications/prompts/list_changed');
  puppet.notify('notifications/resources/list_changed');
  await expect
    .poll(() => [...prompts, ...resources].map(summary))
    .toEqual([
      ['s', ['p'], [], []],
      ['s', ['r'], [], []],
    ]);
});

it('reports how each call ended, without its arguments', async () => {
  const puppet = await startPuppet({ tools: ['good', 'bad', 'broken'] });
  puppet.answers['tools/call'] = ({ name }) =>
    name === 'broken' ? Promise.reject(new Error('no')) : { ...text(''), isError: name === 'bad' };
  const manager = testManager();
  const calls = collect(manager.calls$);
  await manager.connectServer('s', puppet.config());
  for (const name of ['good', 'bad', 'broken']) await manager.executeTool(name, { pin: 'sesame' }).catch(() => {});
  expect(calls.map(({ toolName, outcome, error }) => [toolName, outcome, error?.code])).toEqual([
    ['good', 'ok', undefined],
    ['bad', 'tool-error', undefined],
    ['broken', 'failed', 'SERVER_ERROR'],
  ]);
  expect(JSON.stringify(calls)).not.toContain('sesame');
});

it('completes every stream on close, also for a subscriber who comes later', async () => {
  const manager = testManager();
  await manager.connectServer('s', (await startPuppet()).config());
  const streams = ['tools$', 'servers$', 'toolChanges$', 'promptChanges$', 'resourceChanges$', 'calls$', 'logs$'];
  const drain = () => Promise.all(streams.map((name) => lastValueFrom(manager[name].pipe(toArray()))));
  const draining = drain();
  await manager.close();
  expect((await draining)[0].map(names)).toEqual([['echo'], []]);
  expect(await drain()).toEqual([[[]], [[]], [], [], [], [], []]);
});
