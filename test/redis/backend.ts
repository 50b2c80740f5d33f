import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { pipeline } from 'node:stream';
import { expect, onTestFinished } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';
import { callbackFrom } from '../oauth/support.js';
import { listen } from '../remote/servers.js';
import { projectRoot } from '../support/index.js';
import { command, startRedis } from './redis-server.js';

/** examples/nest as a process. Its `url` is unset while it is down. `onEnd` is given the function that kills it. */
export function replicaWith(env, onEnd = onTestFinished) {
  let child;
  const replica = {
    url: undefined,
    output: '',
    start: () =>
      new Promise<void>((resolve, reject) => {
        const options = {
          cwd: projectRoot,
          env: { ...process.env, MODEL: '', REDIS_URL: '', ...env, PORT: '0', NO_COLOR: '1' },
        };
        child = spawn(process.execPath, ['--import', 'tsx', 'examples/nest/main.ts'], options);
        child.once('exit', () => reject(new Error(`The replica ended:\n${replica.output}`)));
        child.stderr.on('data', (chunk) => (replica.output += chunk));
        child.stdout.on('data', (chunk) => {
          replica.output += chunk;
          replica.url ??= /Listening on (\S+)\n/.exec(String(chunk))?.[1];
          if (replica.url) resolve();
        });
      }),
    async kill(signal = 'SIGKILL') {
      child.stdout.removeAllListeners('data');
      replica.url = undefined;
      if (child.kill(signal)) await once(child, 'exit');
    },
  };
  onEnd(() => replica.kill());
  return replica;
}

/** Gives each request to the next replica that is up, and names it in the header `x-replica`. */
function startProxy(replicas) {
  let turn = 0;
  return listen(
    createServer((request, response) => {
      const up = replicas.filter(({ url }) => url);
      const replica = up[turn++ % up.length];
      if (!replica) return void response.writeHead(502).end('{}');
      const { method, headers, url } = request;
      const upstream = forward(replica.url + url, { method, headers, agent: false }, (reply) => {
        response.writeHead(reply.statusCode, { ...reply.headers, 'x-replica': replicas.indexOf(replica) });
        pipeline(reply, response, () => {});
      });
      response.once('close', () => upstream.destroy());
      request.pipe(upstream.on('error', () => response.destroy()));
    }),
  );
}

/** Replicas, by default two, on one Redis behind a round-robin proxy, and a server with OAuth that users may add. */
export async function startBackend({ env = {}, remoteOptions = {}, count = 2 } = {}) {
  const replicas = [];
  const [redis, remote, proxy] = await Promise.all([
    startRedis({ durable: true }),
    startProtectedServer(remoteOptions),
    startProxy(replicas),
  ]);
  const settings = {
    REDIS_URL: redis.url,
    PUBLIC_URL: proxy.origin,
    ENCRYPTION_KEYS: randomBytes(32).toString('base64'),
    TRUSTED_ORIGINS: `${remote.origin},${remote.auth.origin}`,
    ...env,
  };
  replicas.push(...Array.from({ length: count }, () => replicaWith(settings)));
  await Promise.all(replicas.map((replica) => replica.start()));

  function as(user) {
    async function send(method, path, body?, signal?) {
      const headers = { 'content-type': 'application/json', cookie: `user=${user}` };
      const init = { method, headers, body: body && JSON.stringify(body), signal, redirect: 'manual' as const };
      const response = await fetch(new URL(path, proxy.origin), init);
      const text = await response.text();
      const isJson = response.headers.get('content-type')?.includes('json');
      return {
        status: response.status,
        replica: response.headers.get('x-replica'),
        body: isJson ? JSON.parse(text) : text,
      };
    }
    /** Sends a request through the proxy when it is not the turn of `replica`. Nothing else may send meanwhile. */
    async function sendAvoiding(replica, ...request: Parameters<typeof send>) {
      while ((await send('GET', '/health')).replica !== replica);
      return send(...request);
    }
    /** Sends a request twice, so that both replicas get it. */
    const sendToBoth = async (...request: Parameters<typeof send>) => [await send(...request), await send(...request)];
    async function waitingIn(list) {
      let items;
      await expect.poll(async () => (items = (await send('GET', list)).body), { timeout: 30_000 }).toHaveLength(1);
      return items[0];
    }
    async function beginLogin() {
      await send('PUT', '/servers/notes', { url: remote.url });
      const { replica, body } = await send('POST', '/servers/notes/login');
      return { replica, callback: await callbackFrom(body) };
    }
    return { send, sendAvoiding, sendToBoth, waitingIn, beginLogin };
  }

  /** Every key of Redis, with its value. */
  async function scan() {
    const keys = await command(redis, 'KEYS', '*');
    return Promise.all(keys.map(async (key) => `${key} ${JSON.stringify(await command(redis, 'GET', key))}`));
  }
  return { redis, remote, proxy, replicas, as, scan };
}
