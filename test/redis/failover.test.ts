import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { hold } from '../stores/contract.js';
import { reservePort } from '../support/ports.js';
import { command, openStore, startRedis, watched } from './redis-server.js';

/** A primary and its replica behind one address. An open connection stays with the server that it reached. */
async function startManagedRedis() {
  const old = await startRedis();
  const next = await startRedis({ lines: [`replicaof 127.0.0.1 ${old.port}`] });
  await expect.poll(() => command(next, 'INFO', 'replication')).toContain('master_link_status:up');
  const address = { target: old, connections: 0 };
  const relay = createServer((socket) => {
    address.connections++;
    const upstream = connect(address.target.port, '127.0.0.1');
    socket.pipe(upstream).pipe(socket);
    socket.on('error', () => upstream.destroy());
    upstream.on('error', () => socket.destroy());
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void relay.close());
  const failOver = async ({ follows = true, target = next } = {}) => {
    await command(old, 'SET', 'last', 'write');
    await expect.poll(() => command(next, 'GET', 'last')).toBe('write');
    await command(next, 'REPLICAOF', 'NO', 'ONE');
    address.target = target;
    await command(old, 'REPLICAOF', '127.0.0.1', follows ? next.port : await reservePort());
  };
  return { url: `redis://127.0.0.1:${relay.address().port}`, old, next, address, failOver };
}

test('writes that the old primary refuses reach the new one, once each and in order', async () => {
  const { url, next, failOver } = await startManagedRedis();
  const store = openStore({ url, timeout: 15_000 });
  await watched(store, 'key');
  await failOver();
  await command(next, 'CONFIG', 'RESETSTAT');
  const writes = [];
  for (let count = 1; count <= 50; count++) {
    writes.push(store.set('key', String(count)), store.setIfAbsent('first', String(count)));
    await new Promise(setImmediate);
  }
  expect((await Promise.all(writes)).filter(Boolean)).toHaveLength(1);
  expect([await store.get('key'), await store.get('first')]).toEqual(['50', '1']);
  expect(await command(next, 'INFO', 'commandstats')).toContain('cmdstat_set:calls=100,');
});

test('a lock that is held through a failover excludes others, and passes on', async () => {
  const { url, failOver } = await startManagedRedis();
  const [holder, rival] = [openStore({ url, timeout: 15_000 }), openStore({ url, timeout: 15_000 })];
  await rival.get('key');
  const release = await hold(holder, 'key');
  await failOver({ follows: false });
  await expect(rival.withLock('key', async () => {}, AbortSignal.timeout(300))).rejects.toThrow(/timeout/);
  await release();
  expect(await rival.withLock('key', async () => 'taken')).toBe('taken');
});

test('a store that only reads and watches leaves an old primary that gets no more changes', async () => {
  const { url, next, failOver } = await startManagedRedis();
  const reader = openStore(url);
  const listener = await watched(reader, 'key');
  await failOver({ follows: false });
  const writer = openStore(next.url);
  await writer.set('key', 'one');
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
  expect(await reader.get('key')).toBe('one');
  listener.mockClear();
  await writer.set('key', 'two');
  await expect.poll(() => listener.mock.calls.length).toBe(1);
});

test('while the address still leads to the old primary, writes fail and do not each reconnect', async () => {
  const { url, old, next, address, failOver } = await startManagedRedis();
  const store = openStore({ url, timeout: 15_000 });
  await store.set('key', 'before');
  await failOver({ target: old });
  for (let count = 0; count < 50; count++) await expect(store.set('key', 'lost')).rejects.toThrow('READONLY');
  expect(address.connections).toBeLessThan(50);
  expect(await store.get('key')).toBe('before');
  address.target = next;
  await expect.poll(() => store.setIfAbsent('other', 'after')).toBe(true);
  expect(await store.get('key')).toBe('before');
});
