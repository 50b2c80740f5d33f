import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { RedisStore } from 'mcp-patchbay/redis';
import { onTestFinished } from 'vitest';
import { tempDir } from '../support/index.js';

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A real redis-server on loopback for one test. With `durable`, its data survives a kill. */
export async function startRedis({ durable = false, password } = {}) {
  const port = await freePort();
  const settings = {
    port,
    bind: '127.0.0.1',
    dir: tempDir(),
    save: '',
    appendonly: durable ? 'yes' : 'no',
    appendfsync: 'always',
    requirepass: password ?? '',
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  let child;
  const start = () =>
    new Promise((resolve, reject) => {
      let log = '';
      child = spawn('redis-server', args, { stdio: ['ignore', 'pipe', 'inherit'] });
      child.once('error', (cause) => reject(new Error('These tests need redis-server on the PATH.', { cause })));
      child.once('exit', () => reject(new Error(`redis-server ended:\n${log}`)));
      child.stdout.on('data', (chunk) => (log += chunk).includes('Ready to accept connections') && resolve());
    });
  const kill = async () => child.kill('SIGKILL') && (await once(child, 'exit'));
  onTestFinished(kill);
  await start();
  return { url: `redis://127.0.0.1:${port}`, start, kill, signal: (name) => child.kill(name) };
}

export function openStore(options) {
  const store = new RedisStore(options);
  onTestFinished(() => store.close());
  return store;
}
