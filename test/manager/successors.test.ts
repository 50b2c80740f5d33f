import { expect, it } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { testManager } from '../support/manager.js';
import { text, tool } from '../support/puppet.js';

/** A transport whose servers each take one lock, and let go of it only when the test allows. */
function locking() {
  const events = [];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const answers = {
    initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
    'tools/list': { tools: [tool('echo')] },
    'tools/call': text('done'),
  };
  const create = ({ label }) => ({
    start: async () => void events.push(`start ${label}`),
    async send({ id, method }) {
      if (id !== undefined) queueMicrotask(() => this.onmessage({ jsonrpc: '2.0', id, result: answers[method] }));
    },
    async close() {
      if (label === 'old') await released;
      events.push(`end ${label}`);
    },
  });
  return { events, release, manager: testManager({ transports: [{ type: 'locking', create }] }) };
}

const config = (label) => ({ type: 'locking', label });

it.each([
  ['a call', (manager) => [manager.applyConfig({ s: config('new') }), manager.executeTool('echo')]],
  ['a second change', (manager) => ['middle', 'new'].map((label) => manager.applyConfig({ s: config(label) }))],
  ['a new connect', (manager) => [manager.removeClient('s'), manager.connectServer('s', config('new'))]],
])('starts no server for %s until the last of its name has ended', async (_, hurry) => {
  useFakeTime();
  const { manager, events, release } = locking();
  await manager.connectServer('s', config('old'));
  await Promise.all([...hurry(manager), pass(1000).then(release)]);
  expect(events).toEqual(['start old', 'end old', 'start new']);
});

it('restarts a server without waiting for another to stop', async () => {
  const { manager, events, release } = locking();
  await manager.applyConfig({ slow: config('old'), quick: config('quick') });
  events.length = 0;
  const restarted = manager.reinitializeAll();
  try {
    await expect.poll(() => events).toEqual(['end quick', 'start quick']);
  } finally {
    release();
  }
  await restarted;
  expect(events.slice(2)).toEqual(['end old', 'start old']);
});
