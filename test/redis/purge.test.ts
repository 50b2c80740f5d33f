import { connect, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { outcomeOf } from '../confirmation/support.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { listen } from '../remote/servers.js';
import { recordingLogger } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { command, openStore, startRedis } from './redis-server.js';

test('a login on a replica that is cut off from Redis does not return after a purge', async () => {
  const [redis, remote] = [await startRedis(), await startProtectedServer()];
  let isCut = true;
  const relay = await listen(
    createServer((socket) => {
      if (isCut) return socket.destroy();
      const upstream = connect(redis.port, '127.0.0.1').on('error', () => socket.destroy());
      socket.on('error', () => upstream.destroy());
      socket.pipe(upstream).pipe(socket);
    }),
  );
  const { logger, warnings } = recordingLogger();
  const options = { servers: () => ({ remote: { url: remote.url } }), oauth: { openUrl: browse, interactive: false } };
  const [a, b] = [redis, relay].map(({ port }) =>
    testPool({ ...options, logger, store: openStore(`redis://127.0.0.1:${port}`) }),
  );
  const echo = (pool) => outcomeOf(pool.use('ann', (manager) => manager.executeTool('echo', { text: 'hi' })));
  await b.use('ann', (manager) => manager.login('remote'));
  expect(await echo(b)).toBe('ran');
  await b.evict('ann');
  await a.purge('ann');

  isCut = false;
  await expect.poll(warnings).toContainEqual(expect.stringMatching(/not stored.*purged/));
  expect([await echo(a), await echo(b)]).not.toContain('ran');
  expect(await command(redis, 'KEYS', '*oauth*')).toEqual([]);
});
