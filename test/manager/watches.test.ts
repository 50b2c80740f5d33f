import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from 'vitest';
import { leastCpuOf } from '../support/cpu.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

const resource = (uri) => ({ name: uri, uri });
const update = (puppet, uri) => puppet.notify('notifications/resources/updated', { uri });

/** Servers in memory on fake time, so that `pass` delivers every message. */
async function connect(servers) {
  useFakeTime();
  const manager = testManager();
  const puppets = {};
  for (const [name, fields] of Object.entries(servers)) {
    puppets[name] = await startPuppet(fields);
    await Promise.all([manager.connectServer(name, puppets[name].config()), pass(10)]);
  }
  return { manager, ...puppets };
}

it('gives an update to the watches of its URI and of the paths above it, and to no other', async () => {
  const { manager, s } = await connect({ s: {} });
  const reached = ['x://a/b/c', 'x://a/b/', 'x://a/b', 'x://a', 'x://'];
  const others = ['x://a/b/c/', 'x://a/b/cd', 'x://a/c', 'x://b', 'x://a/b/d'];
  const heard = [];
  const watch = (uri) => manager.watchResource(uri, { server: 's' }).subscribe(() => heard.push(uri));
  reached.forEach(watch);
  others.forEach(watch);
  watch('x://c').unsubscribe();
  update(s, 'x://a/b/c');
  await pass(10);
  expect(heard).toEqual(reached.toReversed());

  heard.length = 0;
  update(s, 'x://ab');
  await pass(10);
  expect(heard).toEqual(['x://']);
});

it.each([
  ['lists it', (s) => ((s.resources = [resource('x://new')]), s.notify('notifications/resources/list_changed'))],
  [
    'lists a template for it',
    (s) => {
      s.resourceTemplates = [{ name: 'any', uriTemplate: 'x://{id}' }];
      s.notify('notifications/resources/list_changed');
    },
  ],
  [
    'links to it',
    (s, manager) => {
      s.answers['tools/call'] = () => ({ content: [{ type: 'resource_link', ...resource('x://new') }] });
      return manager.executeTool('echo');
    },
  ],
])('begins a watch, in its own async context, when a server %s', async (_, offer) => {
  const { manager, s } = await connect({ s: {} });
  const user = new AsyncLocalStorage();
  const updates = [];
  user.run('ann', () => manager.watchResource('x://new').subscribe((got) => updates.push([user.getStore(), got])));
  await pass(10);
  await Promise.all([user.run('bob', () => offer(s, manager)), pass(1000)]);
  update(s, 'x://new');
  await pass(10);
  expect(updates).toEqual([['ann', { server: 's', uri: 'x://new' }]]);
});

it('moves a watch to the next server that lists its URI', async () => {
  const resources = [resource('x://both')];
  const { manager, a, b } = await connect({ a: { resources }, b: { resources } });
  const updates = collect(manager.watchResource('x://both'));
  a.resources = [];
  a.notify('notifications/resources/list_changed');
  await pass(1000);
  for (const puppet of [a, b]) update(puppet, 'x://both');
  await pass(10);
  expect(updates).toEqual([{ server: 'b', uri: 'x://both' }]);
});

it('does not send every watched URI again to add one on a 2026-07-28 server', async () => {
  const { manager, s } = await connect({ s: { era: 'stateless' } });
  const uris = Array.from({ length: 3001 }, (_, index) => `x://${index}`);
  const watch = (uri) => manager.watchResource(uri, { server: 's' }).subscribe();
  const sent = () =>
    s.paramsOf('subscriptions/listen').flatMap(({ notifications }) => notifications.resourceSubscriptions ?? []);
  const [first] = uris.slice(0, -1).map(watch);
  await pass(10);
  watch(uris.at(-1));
  await pass(10);
  expect(sent().sort()).toEqual(uris.toSorted());

  s.received.length = 0;
  first.unsubscribe();
  await pass(10);
  expect(sent()).toEqual(uris.slice(1, 500));
});

describe('beside 10,000 unrelated watches, it costs about the same as beside 20 to', () => {
  const ROUNDS = 60;

  it.each([
    ['get an update', ({ s }) => Array.from({ length: 10 }, () => update(s, 'x://mine'))],
    ['add and end a watch', ({ manager }) => manager.watchResource('x://brief').subscribe().unsubscribe()],
    ['get a change of tools', ({ s }, round) => s.announceTools([`tool${round % 2}`])],
    [
      'get a change of resources',
      ({ s }, round) => {
        s.resources = [resource(`y://${round % 2}`)];
        s.notify('notifications/resources/list_changed');
      },
    ],
  ])('%s', async (_, step) => {
    const scene = await connect({ s: { resourceTemplates: [{ name: 'any', uriTemplate: 'x://{id}' }] } });
    let watches = 0;
    const cpuWith = async (count, tries) => {
      for (; watches < count; watches++) {
        scene.manager.watchResource(`x://other-${watches}`, watches % 2 ? { server: 's' } : {}).subscribe();
      }
      await pass(10);
      return leastCpuOf(async () => {
        for (let round = 0; round < ROUNDS; round++) await Promise.all([step(scene, round), pass(1000)]);
      }, tries);
    };
    scene.manager.watchResource('x://mine').subscribe();
    const few = await cpuWith(20, 3);
    expect((await cpuWith(10_000, 15)) / few).toBeLessThan(5);
  });
});
