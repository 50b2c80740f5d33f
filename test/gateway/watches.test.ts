import { PassThrough } from 'node:stream';
import { createGateway } from 'mcp-patchbay/gateway';
import { expect, it, onTestFinished } from 'vitest';
import { leastCpuOf } from '../support/cpu.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { INITIALIZE } from './support.js';

it('relays an update at about the same cost beside 500 sessions with 10,000 subscriptions as beside one', async () => {
  useFakeTime();
  const puppet = await startPuppet({ resourceTemplates: [{ name: 'any', uriTemplate: 'x://{id}' }] });
  const manager = testManager();
  await Promise.all([manager.connectServer('s', puppet.config()), pass(10)]);
  const gateway = createGateway(manager, {
    logger: recordingLogger().logger,
    budget: { requests: 20_000, bytes: 2 ** 28 },
  });
  onTestFinished(() => gateway.close());

  const subscribed = [];
  const openSession = (uris) => {
    const [input, output] = [new PassThrough(), new PassThrough()];
    const session = { updates: 0 };
    output.on('data', (chunk) => (session.updates += String(chunk).split('resources/updated').length - 1));
    void gateway.serveStreams(input, output);
    const requests = [INITIALIZE, ...uris.map((uri) => ({ method: 'resources/subscribe', params: { uri } }))];
    input.write(requests.map((request, id) => `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`).join(''));
    subscribed.push(...uris);
    return session;
  };
  const cpuOfUpdates = async (tries) => {
    await expect
      .poll(() => pass(100).then(() => puppet.paramsOf('resources/subscribe').length))
      .toBe(subscribed.length);
    return leastCpuOf(async () => {
      for (let count = 0; count < 2000; count++) puppet.notify('notifications/resources/updated', { uri: 'x://mine' });
      await pass(10);
    }, tries);
  };

  const mine = openSession(['x://mine']);
  const alone = await cpuOfUpdates(3);
  const heardAlone = mine.updates;
  const others = Array.from({ length: 500 }, (_, session) =>
    openSession(Array.from({ length: 20 }, (_, index) => `x://${session}-${index}`)),
  );
  expect((await cpuOfUpdates(15)) / alone).toBeLessThan(5);
  expect(mine.updates).toBeGreaterThan(heardAlone);
  expect(others.filter(({ updates }) => updates > 0)).toEqual([]);
});
