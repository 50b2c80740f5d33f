// The documented defaults, each held to the moment, on a clock that only the test moves.
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { askClient, codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { after, pass, useFakeTime } from '../support/fake-time.js';
import { testManager, testPool } from '../support/manager.js';
import { form, never, startPuppet, text } from '../support/puppet.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

beforeEach(useFakeTime);

/** A function that gives the outcome of `promise` so far. */
function watch(promise) {
  let outcome = 'waiting';
  void codeOf(promise).then((code) => (outcome = code));
  return () => outcome;
}

/** What `look` gives just before `ms` have passed, and just after. */
async function around(ms, look) {
  await pass(ms - 1);
  const before = look();
  await pass(2);
  return [before, look()];
}

/** After a first call, which loads the validators, a call is sent with no time passing. */
async function warmPuppet(era, settings) {
  const connected = await connectPuppet(era, settings);
  await connected.manager.executeTool('echo');
  return connected;
}

describe.each(ERAS)('in the %s era', (era) => {
  it('a silent call ends after a minute, and the server is told', async () => {
    const { manager, puppet } = await warmPuppet(era);
    puppet.answers['tools/call'] = never;
    expect(await around(MINUTE, watch(manager.executeTool('echo')))).toEqual(['waiting', 'TIMEOUT']);
    expect(puppet.paramsOf('notifications/cancelled')).toHaveLength(1);
  });

  it('progress keeps a call alive for an hour', async () => {
    const { manager, puppet } = await warmPuppet(era);
    puppet.answers['tools/call'] = ({ _meta: { progressToken } }) => {
      setInterval(() => puppet.notify('notifications/progress', { progressToken, progress: Date.now() }), MINUTE - 1);
      return never();
    };
    expect(await around(HOUR, watch(manager.executeTool('echo')))).toEqual(['waiting', 'TIMEOUT']);
  });

  it("a person's time to answer is not the server's silence", async () => {
    const onElicitation = vi.fn(() => after(30 * MINUTE, { action: 'decline' }));
    const { manager, puppet } = await warmPuppet(era, { options: { onElicitation } });
    puppet.answers['tools/call'] = (params) => askClient(puppet, params, 'elicitation/create', form('Sure?'), never);
    const outcome = watch(manager.executeTool('echo'));
    await expect.poll(() => onElicitation, { interval: 0 }).toHaveBeenCalled();
    expect(await around(31 * MINUTE, outcome)).toEqual(['waiting', 'TIMEOUT']);
  });

  it('a lazy server stops five minutes after its last call', async () => {
    const { manager, puppet } = await warmPuppet(era, { config: { lazy: true } });
    await pass(4 * MINUTE);
    await manager.executeTool('echo');
    expect(await around(5 * MINUTE, () => puppet.sockets.size)).toEqual([1, 0]);
  });
});

it('a server that never answers fails after 30 seconds', async () => {
  const puppet = await startPuppet({ answers: { initialize: never } });
  const outcome = watch(testManager().connectServer('s', puppet.config()));
  await expect.poll(() => puppet.connections, { interval: 0 }).toBe(1);
  expect(await around(30_000, outcome)).toEqual(['waiting', 'TIMEOUT']);
});

it('a server that keeps failing is tried ever less often, but at least every 30 seconds', async () => {
  const { manager, puppet } = await warmPuppet('handshake');
  const triedAt = [];
  puppet.answers.initialize = () => (triedAt.push(Date.now()), Promise.reject(new Error('Broken.')));
  puppet.drop();
  for (let second = 0; second < 300; second++) {
    manager.executeTool('echo').catch(() => {});
    await pass(1000);
  }
  const lastGaps = triedAt.slice(-5).map((time, index) => time - triedAt.at(index - 6));
  expect(Math.min(...lastGaps)).toBeGreaterThanOrEqual(15_000);
  expect(Math.max(...lastGaps)).toBeLessThanOrEqual(31_000);
});

it('a pool closes a tenant ten minutes after its last use', async () => {
  const puppet = await startPuppet({ answers: { 'tools/call': () => text('done') } });
  const pool = testPool({ servers: () => ({ s: puppet.config() }) });
  await pool.use('acme', (manager) => manager.executeTool('echo'));
  expect(await around(10 * MINUTE, () => pool.size)).toEqual([1, 0]);
});
