import { describe, expect, test } from 'vitest';
import { leastCpuOf } from '../support/cpu.js';
import { connectPuppet, ERAS } from '../support/eras.js';
import { form, never, text } from '../support/puppet.js';

const MESSAGES = 50;
const ignore = () => {};

/**
 * How often the options of `openCalls` calls are read while the server sends its messages. Deciding whose a message is
 * reads the options of each call that it considers.
 */
async function optionReads(era, openCalls, { send, contextOf, areAbandoned = false }) {
  let [reads, received] = [0, 0];
  const { manager, puppet } = await connectPuppet(era, {
    options: { onElicitation: () => ({ action: 'decline' }), roots: [] },
    answers: { 'tools/call': () => (received++, never()) },
  });
  const controller = new AbortController();
  const signalOf = (index) => (areAbandoned && index > 0 ? controller.signal : undefined);
  for (let index = 0; index < openCalls; index++) {
    const given = { context: contextOf(index), signal: signalOf(index), onLog: ignore, onNotification: ignore };
    const options = new Proxy(given, { get: (target, name) => (reads++, target[name]) });
    manager.executeTool('echo', {}, options).catch(ignore);
  }
  await expect.poll(() => received).toBe(openCalls);
  controller.abort();
  const sendAll = async (count) => {
    await Promise.all(Array.from({ length: count }, () => send(puppet)));
    await puppet.ask('ping');
  };
  await sendAll(1);
  reads = 0;
  await sendAll(MESSAGES);
  return reads;
}

const log = (puppet) => puppet.notify('notifications/message', { level: 'info', data: 'Working' });
const oneContext = {};

describe.each([
  ['one caller', { contextOf: () => oneContext }],
  ['equal handlers', { contextOf: () => 'same' }],
  ['abandoned calls', { contextOf: () => oneContext, areAbandoned: true }],
])('with %s', (_, calls) => {
  test.each([
    ...ERAS.map((era) => [`a log in the ${era} era`, era, log]),
    ['a notification', 'stateless', (puppet) => puppet.notify('notifications/example', {})],
    ['an elicitation', 'handshake', (puppet) => puppet.ask('elicitation/create', form('Go on?'))],
    ['a request for roots', 'handshake', (puppet) => puppet.ask('roots/list')],
  ])('%s takes the same work however many calls are open', async (_name, era, send) => {
    const few = await optionReads(era, 3, { ...calls, send });
    expect(few).toBeGreaterThan(0);
    expect(await optionReads(era, 100, { ...calls, send })).toBe(few);
  });
});

test('messages cost about the same CPU among thousands of different callers as among a few', async () => {
  const cpuAmong = async (callers, tries) => {
    let received = 0;
    const { manager, puppet } = await connectPuppet('handshake', {
      options: { roots: [] },
      answers: { 'tools/call': () => (received++, never()) },
    });
    for (let user = 0; user < callers; user++) manager.executeTool('echo', {}, { context: { user } }).catch(ignore);
    await expect.poll(() => received).toBe(callers);
    const round = () => Promise.all(Array.from({ length: 300 }, () => (log(puppet), puppet.ask('roots/list'))));
    return leastCpuOf(round, tries);
  };
  const few = await cpuAmong(10, 3);
  expect(await cpuAmong(4000, 15)).toBeLessThan(few * 8);
});

test('calls that queue for maxConcurrent run in order, without those that were aborted', async () => {
  const { manager, puppet } = await connectPuppet('handshake', {
    config: { maxConcurrent: 1 },
    answers: { 'tools/call': () => text('done') },
  });
  const release = puppet.hold();
  const controllers = Array.from({ length: 6 }, () => new AbortController());
  const calls = controllers.map(({ signal }, index) => manager.executeTool('echo', { index }, { signal }));
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
  for (const index of [1, 3, 5]) controllers[index].abort();
  release();
  await Promise.allSettled(calls);
  expect(puppet.paramsOf('tools/call').map((call) => call.arguments.index)).toEqual([0, 2, 4]);
});
