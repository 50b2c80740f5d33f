import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { json } from 'node:stream/consumers';
import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { answerTo, JSON_TYPE } from '../remote/servers.js';
import { projectRoot, textOf } from '../support/index.js';

describe.each(['examples/nest/main.ts', 'examples/express.ts'])('%s', (script) => {
  const isNest = script.includes('nest');
  const events = { tools: [], approvals: [] };
  const remote = createServer(async (request, response) => {
    const answer = request.method === 'POST' && answerTo(await json(request), ['note']);
    response
      .writeHead(request.method === 'POST' ? (answer ? 200 : 202) : 405, JSON_TYPE)
      .end(answer ? JSON.stringify(answer) : '');
  });
  let remoteUrl = '';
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
    await once(remote.listen(0, '127.0.0.1'), 'listening');
    remoteUrl = `http://127.0.0.1:${remote.address().port}`;
    child = spawn(process.execPath, ['--import', 'tsx', script], {
      cwd: projectRoot,
      env: { ...process.env, PORT: '0', MODEL: '', REDIS_URL: '', TRUSTED_ORIGINS: remoteUrl },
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

  afterAll(() => {
    child.kill('SIGKILL');
    remote.close().closeAllConnections();
  });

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

  test.runIf(!isNest)('withdraws the approval of a caller who hangs up', async () => {
    const hangUp = new AbortController();
    const call = send('POST', '/tools/get-sum', { a: 0, b: 0 }, hangUp.signal).catch(() => {});
    const [{ id }] = await pending(1);
    hangUp.abort();
    await Promise.all([call, pending(0)]);
    expect((await send('POST', `/approvals/${id}`, { answer: 'once' })).status).toBe(404);
  });

  test.runIf(!isNest)('holds a call until it is answered, and remembers "always"', async () => {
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

  test.runIf(isNest)('defers a call until it is answered, and remembers "always"', async () => {
    const statuses = [];
    for (const answer of ['no', 'once', 'always']) {
      const deferral = await send('POST', '/tools/get-sum', { a: 2, b: 3 });
      const [{ id, args }] = await pending(1);
      expect([deferral.status, deferral.body.deferredCallId, args]).toEqual([202, id, { a: 2, b: 3 }]);
      expect((await send('POST', `/approvals/${id}`, { answer: 'maybe' })).status).toBe(400);
      expect((await send('POST', `/approvals/${id}/run`)).body.code).toBe('APPROVAL_REQUIRED');
      expect((await send('POST', `/approvals/${id}`, { answer })).status).toBe(204);
      statuses.push((await send('POST', `/approvals/${id}/run`)).status);
      await pending(0);
    }
    expect(statuses).toEqual([403, 200, 200]);
    expect(textOf((await send('POST', '/tools/get-sum', { a: 4, b: 5 })).body)).toContain('9');
  });

  test.runIf(isNest)('binds the customer, and refunds once', async () => {
    const refund = (await send('GET', '/tools')).body.find(({ name }) => name === 'refund_order');
    expect(Object.keys(refund.inputSchema.properties)).toEqual(['order', 'amount']);
    await send('POST', '/tools/refund_order', { customer: 'another', order: 1001, amount: 5 });
    const [{ id, args }] = await pending(1);
    expect(args).toEqual({ customer: 'demo', order: 1001, amount: 5 });
    expect((await send('POST', `/approvals/${id}`, { answer: 'always' })).status).toBe(400);
    await Promise.all([1, 2].map(() => send('POST', `/approvals/${id}`, { answer: 'once' })));
    expect((await send('POST', `/approvals/${id}/run`)).body.structuredContent.refundId).toMatch(/^\d{19}$/);
    expect(textOf((await send('POST', '/tools/list_orders')).body)).toContain('$24 ($5 refunded)');
  });

  test('streams tool changes', async () => {
    const [server, tool] = isNest ? ['notes', 'note'] : ['everything', 'echo'];
    if (isNest) await send('PUT', '/servers/notes', { url: remoteUrl });
    expect((await send('DELETE', `/servers/${server}`)).status).toBe(204);
    await expect.poll(() => events.tools.flatMap(({ removed }) => removed.map(({ name }) => name))).toContain(tool);
    expect((await send('GET', '/tools')).body.filter((listed) => listed.server === server)).toEqual([]);
  });

  test('ends on SIGTERM while a stream is open', async () => {
    child.kill('SIGTERM');
    const [code, signal] = await once(child, 'exit');
    expect([0, 'SIGTERM']).toContain(code ?? signal);
  });
});
