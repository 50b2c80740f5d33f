import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { projectRoot, textOf } from '../support/index.js';

describe.each(['examples/nest/main.ts', 'examples/express.ts'])('%s', (script) => {
  const events = { tools: [], approvals: [] };
  let child;
  let base = '';
  let output = '';

  async function send(method, path, body, signal) {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(base + path, { method, headers, body: body && JSON.stringify(body), signal });
    const text = await response.text();
    return { status: response.status, body: text && JSON.parse(text) };
  }

  async function pending(count) {
    await expect.poll(() => events.approvals.at(-1)).toHaveLength(count);
    return events.approvals.at(-1);
  }

  beforeAll(async () => {
    child = spawn(process.execPath, ['--import', 'tsx', script], {
      cwd: projectRoot,
      env: { ...process.env, PORT: '0' },
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    base = await new Promise((resolve, reject) => {
      child.once('exit', () => reject(new Error(`It ended early: ${output}`)));
      child.stdout.on('data', (chunk) => {
        const [, url] = /Listening on (\S+)\n/.exec((output += chunk)) ?? [];
        if (url) resolve(url);
      });
    });
    const parser = createParser({ onEvent: ({ event, data }) => events[event].push(JSON.parse(data)) });
    const [stream] = await once(get(`${base}/events`), 'response');
    stream.setEncoding('utf8').on('data', (text) => parser.feed(text));
  });

  afterAll(() => void child.kill('SIGKILL'));

  test('listens on loopback, for loopback host names only', async () => {
    expect(new URL(base).hostname).toBe('127.0.0.1');
    const [response] = await once(get(`${base}/tools`, { headers: { host: 'rebound.example' } }), 'response');
    expect(response.resume().statusCode).toBe(403);
  });

  test('lists tools and calls one', async () => {
    expect((await send('GET', '/tools')).body).toContainEqual(
      expect.objectContaining({ name: 'echo', server: 'everything' }),
    );
    expect(textOf((await send('POST', '/tools/echo', { message: 'hello' })).body)).toBe('Echo: hello');
    expect(await send('POST', '/tools/echo', {})).toMatchObject({ status: 400, body: { code: 'INVALID_ARGUMENTS' } });
    expect(await send('POST', '/tools/ecko', {})).toMatchObject({ status: 404, body: { code: 'TOOL_NOT_FOUND' } });
  });

  test('withdraws the approval of a caller who hangs up', async () => {
    const hangUp = new AbortController();
    const call = send('POST', '/tools/get-sum', { a: 0, b: 0 }, hangUp.signal).catch(() => {});
    const [{ id }] = await pending(1);
    hangUp.abort();
    await Promise.all([call, pending(0)]);
    expect((await send('POST', `/approvals/${id}`, { answer: 'once' })).status).toBe(404);
  });

  test('holds a call until it is answered, and remembers "always"', async () => {
    const statuses = [];
    for (const answer of ['no', 'once', 'always']) {
      const call = send('POST', '/tools/get-sum', { a: 2, b: 3 });
      const [{ id, args }] = await pending(1);
      expect(args).toEqual({ a: 2, b: 3 });
      expect((await send('POST', `/approvals/${id}`, { answer: 'maybe' })).status).toBe(400);
      expect((await send('POST', `/approvals/${id}`, { answer })).status).toBe(204);
      statuses.push((await call).status);
      await pending(0);
    }
    expect(statuses).toEqual([403, 200, 200]);
    expect(textOf((await send('POST', '/tools/get-sum', { a: 4, b: 5 })).body)).toContain('9');
  });

  test('streams tool changes', async () => {
    expect((await send('DELETE', '/servers/everything')).status).toBe(204);
    await expect.poll(() => events.tools.flatMap(({ removed }) => removed.map(({ name }) => name))).toContain('echo');
    expect((await send('GET', '/tools')).body).toEqual([]);
  });

  test('ends on SIGTERM while a stream is open', async () => {
    child.kill('SIGTERM');
    const [code, signal] = await once(child, 'exit');
    expect([0, 'SIGTERM']).toContain(code ?? signal);
  });
});
