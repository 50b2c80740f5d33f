import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { REFUND } from '../deferred/support.js';
import { textOf } from '../support/index.js';
import { startPuppet, text } from '../support/puppet.js';
import { startRedis } from './redis-server.js';

const PHASES = ['defer', 'approve', 'run'];

function startReplica(redis, puppet) {
  const child = fork(fileURLToPath(new URL('deferring-replica.mjs', import.meta.url)), [redis.url, puppet.url]);
  const kill = async () => child.kill('SIGKILL') && (await once(child, 'exit'));
  onTestFinished(kill);
  const waiting = new Map();
  child.on('message', (reply) => waiting.get(reply.id ?? 'stopped')(reply));
  const replyTo = (id) => new Promise<Record<string, never>>((resolve) => waiting.set(id, resolve));
  function send(command, tenant?, argument?, stopAt?) {
    const id = crypto.randomUUID();
    child.send({ id, command, tenant, argument, stopAt });
    return replyTo(id);
  }
  return { send, kill, stopped: () => replyTo('stopped') };
}

async function startScene() {
  const [redis, puppet] = await Promise.all([startRedis({ durable: true }), startPuppet({ tools: [REFUND] })]);
  puppet.answers['tools/call'] = (params) => text(params.arguments.account);
  const runsOf = (tenant) => puppet.paramsOf('tools/call').filter((call) => call.arguments.account === tenant).length;
  const other = startReplica(redis, puppet);

  /** Takes a tenant's call up to a phase, which `victim` begins. `undefined` if that ends in fewer than `step` steps. */
  async function stopIn(victim, phase, step) {
    const tenant = `${phase}-${step}`;
    const argument = phase === 'defer' ? tenant : (await other.send('defer', tenant, tenant)).value.id;
    if (phase === 'run') await other.send('approve', tenant, argument);
    const stopping = victim.stopped();
    const ending = victim.send(phase, tenant, argument, step);
    const { stopped } = await Promise.race([stopping, ending]);
    // The other replica runs the call at the same time, at every second step.
    const rival = stopped && phase === 'run' && step % 2 === 0 ? other.send('run', tenant, argument) : undefined;
    return stopped && { tenant, phase, stopped, ending, rival };
  }

  /** The other replica takes the call to its end. */
  async function finish({ tenant, phase, stopped, rival }) {
    const startedAt = performance.now();
    if ((await other.send('list', tenant)).value.length === 0) await other.send('defer', tenant, tenant);
    const [{ id, state }] = (await other.send('list', tenant)).value;
    const unapproved = state === 'pending' ? [(await other.send('run', tenant, id)).code, runsOf(tenant)] : undefined;
    await other.send('approve', tenant, id);
    const replies = await Promise.all([rival ?? other.send('run', tenant, id), other.send('run', tenant, id)]);
    const endings = replies.map(({ code, value }) => code ?? (textOf(value) === tenant ? 'result' : 'wrong result'));
    return { tenant, phase, stopped, unapproved, endings, seconds: (performance.now() - startedAt) / 1000 };
  }

  function check(label, calls) {
    for (const { tenant, phase, stopped, unapproved, endings } of calls) {
      const [ending] = endings;
      expect({ stopped, unapproved: unapproved ?? ['APPROVAL_REQUIRED', 0], endings, runs: runsOf(tenant) }).toEqual({
        stopped,
        unapproved: ['APPROVAL_REQUIRED', 0],
        endings: Array(2).fill(phase === 'run' && ending === 'OUTCOME_UNKNOWN' ? ending : 'result'),
        runs: ending === 'result' ? 1 : Math.min(runsOf(tenant), 1),
      });
    }
    const steps = [
      'setIfAbsent deferred-call',
      'setIfAbsent deferred-decision',
      'setIfAbsent deferred-claim',
      'send',
      'answer',
    ];
    expect(calls.map(({ stopped }) => stopped)).toEqual(expect.arrayContaining(steps));
    const unknown = calls.filter(({ endings }) => endings[0] !== 'result');
    const longest = Math.max(...calls.map(({ seconds }) => seconds)).toFixed(1);
    console.log(
      `${label}: ${calls.length} kills, ${unknown.length} unknown outcomes, at most ${longest} s to an outcome`,
    );
    return unknown;
  }
  return { redis, puppet, other, stopIn, finish, check };
}

test('a replica is killed after each step of deferring, approving and running a call', async () => {
  const { redis, puppet, stopIn, finish, check } = await startScene();
  const finishing = [];
  let victim = startReplica(redis, puppet);
  for (const phase of PHASES) {
    for (let step = 1, call; (call = await stopIn(victim, phase, step)); step++) {
      await victim.kill();
      victim = startReplica(redis, puppet);
      finishing.push(finish(call));
    }
  }
  const unknown = check('Replicas', await Promise.all(finishing));
  expect(unknown.map(({ stopped }) => stopped)).toEqual(expect.arrayContaining(['send', 'answer']));
}, 240_000);

test('Redis is killed after each of those steps, and no outcome is lost', async () => {
  const { redis, puppet, other, stopIn, finish, check } = await startScene();
  const victim = startReplica(redis, puppet);
  const finishing = [];
  for (const phase of PHASES) {
    for (let step = 1, call; (call = await stopIn(victim, phase, step)); step++) {
      await redis.kill();
      void victim.send('resume');
      await Promise.all([call.ending, call.rival]);
      await redis.start();
      for (const replica of [victim, other])
        await expect.poll(async () => (await replica.send('list', 'any')).value).toEqual([]);
      finishing.push(await finish({ ...call, rival: undefined }));
    }
  }
  expect(check('Redis', finishing)).toEqual([]);
}, 400_000);
