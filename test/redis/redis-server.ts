import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RedisStore } from 'mcp-patchbay/redis';
import { createClient } from 'redis';
import { expect, onTestFinished, vi } from 'vitest';
import { tempDir } from '../support/index.js';
import { reservePort } from '../support/ports.js';

/** Runs `program` on loopback for one test, with `lines` in its config file. */
async function startProgram(program, lines, readyText) {
  const [port, dir] = [await reservePort(), tempDir()];
  const file = join(dir, 'redis.conf');
  writeFileSync(file, [`port ${port}`, 'bind 127.0.0.1', `dir "${dir}"`, ...lines].join('\n'));
  let child;
  const start = () =>
    new Promise((resolve, reject) => {
      let log = '';
      child = spawn(program, [file], { stdio: ['ignore', 'pipe', 'inherit'] });
      child.once('error', (cause) => reject(new Error(`These tests need ${program} on the PATH.`, { cause })));
      child.once('exit', () => reject(new Error(`${program} ended:\n${log}`)));
      child.stdout.on('data', (chunk) => (log += chunk).includes(readyText) && resolve());
    });
  const kill = async () => child.kill('SIGKILL') && (await once(child, 'exit'));
  onTestFinished(kill);
  await start();
  return { port, url: `redis://127.0.0.1:${port}`, start, kill, signal: (name) => child.kill(name) };
}

/** A real redis-server for one test. With `durable`, its data survives a kill. */
export function startRedis({ durable = false, password = '', lines = [] } = {}) {
  const settings = ['save ""', `appendonly ${durable ? 'yes' : 'no'}`, 'appendfsync always'];
  const all = [...settings, `requirepass "${password}"`, 'repl-diskless-sync-delay 0', ...lines];
  return startProgram('redis-server', all, 'Ready to accept connections');
}

/** Sends one command to one server. */
export async function command({ url }, ...args) {
  const client = await createClient({ url, RESP: 2 }).connect();
  return client.sendCommand(args.map(String)).finally(() => client.destroy());
}

const untilReply = (server, args, pattern) =>
  expect.poll(async () => JSON.stringify(await command(server, ...args)), { timeout: 30_000 }).toMatch(pattern);

/** Three primaries, each with a third of the slots. `addNode` joins one that has none. */
export async function startCluster() {
  const nodes = [];
  const addNode = async () => {
    const busPort = await reservePort();
    const node = await startRedis({
      lines: ['cluster-enabled yes', `cluster-port ${busPort}`, 'cluster-node-timeout 2000'],
    });
    await command(node, 'CLUSTER', 'SET-CONFIG-EPOCH', nodes.length + 1);
    for (const other of nodes) await command(other, 'CLUSTER', 'MEET', '127.0.0.1', node.port, busPort);
    node.id = await command(node, 'CLUSTER', 'MYID');
    nodes.push(node);
    for (const member of nodes) {
      for (const { id } of nodes) await untilReply(member, ['CLUSTER', 'NODES'], id);
    }
    return node;
  };
  for (const [from, to] of [
    [0, 5460],
    [5461, 10_922],
    [10_923, 16_383],
  ]) {
    await command(await addNode(), 'CLUSTER', 'ADDSLOTSRANGE', from, to);
  }
  const untilUp = () => Promise.all(nodes.map((node) => untilReply(node, ['CLUSTER', 'INFO'], 'cluster_state:ok')));
  await untilUp();
  const addReplicaOf = async (primary) => {
    const replica = await addNode();
    await command(replica, 'CLUSTER', 'REPLICATE', primary.id);
    await untilReply(replica, ['INFO', 'replication'], 'master_link_status:up');
    for (const node of nodes) await untilReply(node, ['CLUSTER', 'REPLICAS', primary.id], replica.id);
    return replica;
  };
  return {
    nodes,
    addNode,
    addReplicaOf,
    untilUp,
    options: { cluster: { rootNodes: nodes.map(({ url }) => ({ url })) } },
  };
}

/** A primary and its replica, watched by three sentinels. */
export async function startSentinels() {
  const primary = await startRedis();
  const replica = await startRedis({ lines: [`replicaof 127.0.0.1 ${primary.port}`] });
  await untilReply(replica, ['INFO', 'replication'], 'master_link_status:up');
  const lines = [
    `sentinel monitor main 127.0.0.1 ${primary.port} 2`,
    'sentinel down-after-milliseconds main 1500',
    'sentinel failover-timeout main 3000',
  ];
  const sentinels = await Promise.all([1, 2, 3].map(() => startProgram('redis-sentinel', lines, '+monitor')));
  const untilAcquainted = () =>
    Promise.all(sentinels.map((sentinel) => untilReply(sentinel, ['INFO', 'sentinel'], 'slaves=1,sentinels=3')));
  const sentinelRootNodes = sentinels.map(({ port }) => ({ host: '127.0.0.1', port }));
  return { primary, replica, sentinels, untilAcquainted, options: { sentinel: { name: 'main', sentinelRootNodes } } };
}

export function openStore(options) {
  const store = new RedisStore(options);
  onTestFinished(() => store.close());
  return store;
}

/** Resolves once the store hears of changes, after the call that it makes on connecting. */
export async function watched(store, key) {
  const listener = vi.fn();
  store.watch(key, listener);
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
  return listener.mockClear();
}
