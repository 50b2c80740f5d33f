import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';
import { fixture, linesOf, nodeServer, tempDir, unruly } from '../support/index.js';
import { startRedis } from './redis-server.js';

function startReplica(url) {
  const child = fork(new URL('replica.mjs', import.meta.url), [url], { execArgv: [] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const waiting = [];
  child.on('message', ({ id, value, error }) =>
    error ? waiting[id].reject(new Error(error)) : waiting[id].resolve(value),
  );
  const ask = (command, ...args) =>
    new Promise((resolve, reject) => child.send({ id: waiting.push({ resolve, reject }) - 1, command, args }));
  const stop = async () => {
    child.disconnect();
    return (await once(child, 'exit'))[0];
  };
  return Object.assign(ask, { stop });
}

async function startCluster(options) {
  const redis = await startRedis(options);
  const replicas = [startReplica(redis.url), startReplica(redis.url)];
  const onBoth = (...command) => Promise.all(replicas.map((replica) => replica(...command)));
  const reconnected = () => expect.poll(() => onBoth('hasRedis')).toEqual([true, true]);
  await onBoth('added');
  await reconnected();
  return { redis, a: replicas[0], b: replicas[1], onBoth, restart: () => redis.start().then(reconnected) };
}

test('a replica lists from the catalogue that the other stored, and starts nothing', async () => {
  const { a, b } = await startCluster();
  const spawns = join(tempDir(), 'spawns');
  const servers = { fast: nodeServer(fixture('fast-server.mjs'), [], { lazy: true, env: { SPAWN_FILE: spawns } }) };
  for (const replica of [a, b]) {
    await replica('add', servers);
    expect(await replica('tools')).toEqual(['echo', 'blob']);
  }
  expect(linesOf(spawns)).toHaveLength(1);
  expect([await a.stop(), await b.stop()]).toEqual([0, 0]);
});

test.each([true, false])('tool changes cross before, during and after an outage (data kept: %s)', async (durable) => {
  const { redis, a, b, restart } = await startCluster({ durable });
  const servers = { changing: unruly('list-changed', { lazy: true }) };
  await a('add', servers);
  await a('tools');
  await b('add', servers);
  await a('call', 'mutate');
  await expect.poll(() => b('added')).toContain('gen_1');

  await redis.kill();
  await a('call', 'mutate');
  await expect.poll(() => a('added')).toContain('gen_2');
  expect(await b('tools')).toContain('gen_1');

  await restart();
  await expect.poll(() => b('added')).toContain('gen_2');
  await a('call', 'mutate');
  await expect.poll(() => b('added')).toContain('gen_3');
  expect(await b('tools')).toEqual(await a('tools'));
});

test('"always" is shared, and is asked for again while Redis is down', async () => {
  const { redis, a, b, onBoth, restart } = await startCluster({ durable: true });
  await onBoth('add', { server: unruly('ok') });
  const pids = [await a('call', 'pid'), await b('call', 'pid')];
  expect(await onBoth('takeQuestions')).toEqual([['pid'], []]);

  await redis.kill();
  expect(await onBoth('call', 'pid')).toEqual(pids);
  await b('answerWith', 'no');
  await expect(b('call', 'pid')).rejects.toThrow(/denied/);
  expect(await onBoth('takeQuestions')).toEqual([['pid'], ['pid', 'pid']]);

  await restart();
  expect(await onBoth('call', 'pid')).toEqual(pids);
  expect(await onBoth('takeQuestions')).toEqual([[], []]);
  await redis.kill();
  expect([await a.stop(), await b.stop()]).toEqual([0, 0]);
});

test('one login serves both, and a single-use refresh token is used once, also after an outage', async () => {
  const { redis, a, b, onBoth, restart } = await startCluster({ durable: true });
  const { url, auth } = await startProtectedServer();
  await a('add', { secured: { url } });
  await a('login', 'secured');
  await b('add', { secured: { url } });
  const echoOnBoth = async () => expect(await onBoth('call', 'echo', { text: 'hello' })).toEqual(['hello', 'hello']);
  await echoOnBoth();
  // A slow token endpoint makes sure that the two refreshes would overlap.
  auth.intercept = ({ url: path }) => path === '/token' && sleep(300);

  auth.accessTokens.clear();
  await echoOnBoth();
  expect(auth.refreshes()).toHaveLength(1);

  await redis.kill();
  await echoOnBoth();
  await restart();
  auth.accessTokens.clear();
  await echoOnBoth();
  expect([auth.logins.length, auth.refreshes().length]).toEqual([1, 2]);
});
