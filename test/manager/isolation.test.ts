import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, it, onTestFinished, vi } from 'vitest';
import { connectPuppet } from '../support/eras.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { nodeServer, recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';

/** Two tenants on one shared server, whose tool never answers unless the test says how. */
async function twoTenants(answer = never) {
  const puppet = await startPuppet({ answers: { 'tools/call': answer } });
  const pool = testPool({ sharedServers: { shared: puppet.config() } });
  const [ann, bob] = await Promise.all([pool.get('ann'), pool.get('bob')]);
  const calls = (count) => expect.poll(() => puppet.paramsOf('tools/call').length).toBe(count);
  return { puppet, pool, ann, bob, calls };
}

/** The same with two users of one manager, who differ in their `context`. */
async function twoContexts(answer = never, options = {}) {
  const operator = vi.fn(() => ({ action: 'decline' }));
  const { puppet, manager } = await connectPuppet('handshake', {
    answers: { 'tools/call': answer },
    options: { onElicitation: operator, ...options },
  });
  const [ann, bob] = ['ann', 'bob'].map((user) => ({
    executeTool: (name, args, more) => manager.executeTool(name, args, { context: { user }, ...more }),
  }));
  const calls = (count) => expect.poll(() => puppet.paramsOf('tools/call').length).toBe(count);
  return { puppet, operator, ann, bob, calls };
}

it.each(['aborted', 'timed out'])("asks no caller a question that another's %s call may have raised", async (how) => {
  const { puppet, operator, ann, bob, calls } = await twoContexts();
  const bobs = vi.fn(() => ({ action: 'accept', content: {} }));
  const stop = new AbortController();
  const annsCall = ann.executeTool('echo', {}, how === 'aborted' ? { signal: stop.signal } : { timeout: 100 });
  const ended = annsCall.catch(({ code }) => code);
  bob.executeTool('echo', {}, { onElicitation: bobs }).catch(() => {});
  await calls(2);
  stop.abort();
  expect(await ended).toMatch(/ABORTED|TIMEOUT/);

  expect((await puppet.ask('elicitation/create', form('For Ann'))).result).toEqual({ action: 'decline' });
  expect(bobs).not.toHaveBeenCalled();
  expect(operator.mock.calls[0][1].context).toBeUndefined();
});

it("runs each callback in its own caller's async context, whoever opened the server", async () => {
  const user = new AsyncLocalStorage();
  const { puppet, bob } = await user.run('ann', () =>
    twoContexts(async ({ _meta }) => {
      puppet.notify('notifications/progress', { progressToken: _meta.progressToken, progress: 1 });
      await puppet.ask('elicitation/create', form('Who?'));
      return text('done');
    }),
  );
  const seen = [];
  const note = () => (seen.push(user.getStore()), { action: 'decline' });
  await user.run('bob', () => bob.executeTool('echo', {}, { onProgress: note, onElicitation: note }));
  expect(seen).toEqual(['bob', 'bob']);
});

it('pauses only the calls that could have raised an open question', async () => {
  useFakeTime();
  const { puppet, ann, bob } = await twoContexts(async ({ arguments: { asks } }) =>
    asks ? text((await puppet.ask('elicitation/create', form('Sure?'))).result.action) : never(),
  );
  let answer;
  const onElicitation = () => new Promise((resolve) => (answer = resolve));
  const annsCall = ann.executeTool('echo', { asks: true }, { onElicitation, timeout: 1000 });
  await expect.poll(() => answer).toBeDefined();
  const bobsCall = bob.executeTool('echo', {}, { timeout: 300 }).catch(({ code }) => code);
  await pass(60_000);
  expect(await bobsCall).toBe('TIMEOUT');
  answer({ action: 'decline' });
  expect(textOf(await annsCall)).toBe('decline');
});

it("ends an evicted tenant's call on a shared server, tells the server, and leaves the others' alone", async () => {
  let answerBob;
  const { puppet, pool, ann, bob, calls } = await twoTenants(({ arguments: { isBobs } }) =>
    isBobs ? new Promise((resolve) => (answerBob = resolve)) : never(),
  );
  const annsCall = ann.executeTool('echo').catch(({ code }) => code);
  const bobsCall = bob.executeTool('echo', { isBobs: true });
  await calls(2);
  await pool.evict('ann');
  answerBob(text('done'));
  expect([await annsCall, textOf(await bobsCall)]).toEqual(['CLOSED', 'done']);
  await expect.poll(() => puppet.paramsOf('notifications/cancelled').length).toBe(1);
});

it("tells no caller of a page that another's call may have raised", async () => {
  const onElicitationComplete = vi.fn();
  const { puppet, ann, calls } = await twoContexts(never, { onElicitationComplete });
  const own = [vi.fn(), vi.fn()];
  for (const listener of own) ann.executeTool('echo', {}, { onElicitationComplete: listener }).catch(() => {});
  await calls(2);
  await puppet.ask('elicitation/create', { mode: 'url', elicitationId: 'p', url: 'https://example.com', message: '' });
  puppet.notify('notifications/elicitation/complete', { elicitationId: 'p' });
  await expect.poll(() => onElicitationComplete).toHaveBeenCalledOnce();
  expect(own.flatMap(({ mock }) => mock.calls)).toEqual([]);
});

it("lets no tenant turn down a shared server's logs", async () => {
  const { puppet, ann } = await twoTenants();
  await expect(ann.request('shared', 'logging/setLevel', { level: 'error' })).rejects.toMatchObject({ code: 'DENIED' });
  await ann.request('shared', 'logging/setLevel', { level: 'debug' });
  expect(puppet.paramsOf('logging/setLevel')).toEqual([{ level: 'debug' }]);
});

it("shows a shared server's stderr to the operator alone", async () => {
  const script = join(tempDir(), 'server.mjs');
  writeFileSync(
    script,
    `for await (const line of (await import('node:readline')).createInterface({ input: process.stdin })) {
       const { id, method, params } = JSON.parse(line);
       if (method === 'tools/call') console.error('Called with', params.arguments.note);
       if (params?.arguments?.note === 'crash') process.exit(1);
       const tools = [{ name: 'note', inputSchema: { type: 'object' } }];
       const result = { protocolVersion: '2025-11-25', capabilities: { tools: {} }, tools, content: [] };
       if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
     }`,
  );
  const { logger, warnings } = recordingLogger();
  const pool = testPool({ logger, sharedServers: { shared: nodeServer(script) } });
  const [ann, bob] = await Promise.all([pool.get('ann'), pool.get('bob')]);
  await ann.executeTool('note', { note: 'diagnosis' });
  const failure = await bob.executeTool('note', { note: 'crash' }).catch((error) => error);

  expect(failure.code).toBe('OUTCOME_UNKNOWN');
  expect(Object.keys(bob.getFailedConnections())).toEqual(['shared']);
  expect(inspect([failure, bob.getFailedConnections()], { depth: 9 })).not.toContain('diagnosis');
  expect(warnings().join()).toContain('diagnosis');
});

it("sends a call's answers and its cancellation with that caller's credentials", async () => {
  const posts = [];
  const event = (message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    posts.push(`${method ?? 'answer'} ${request.headers.authorization}`);
    if (!method || id === undefined) return response.writeHead(202).end();
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (params?.name === 'ask') return response.write(event({ id: 1, method: 'elicitation/create', params: form('') }));
    const result = { protocolVersion: '2025-11-25', capabilities: { tools: {} }, tools: [tool('ask'), tool('echo')] };
    response.end(event({ id, result }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const user = new AsyncLocalStorage();
  const manager = testManager({ onElicitation: () => ({ action: 'decline' }) });
  const headers = () => ({ authorization: user.getStore() });
  const config = { url: `http://127.0.0.1:${server.address().port}`, protocol: 'legacy', headers };
  await user.run('ann', () => manager.connectServer('s', config));
  await user.run('ann', () => Promise.all(['echo', 'echo'].map((name) => manager.executeTool(name))));

  const stop = new AbortController();
  const call = user.run('bob', () => manager.executeTool('ask', {}, { signal: stop.signal }).catch(() => {}));
  const sent = (start) => posts.find((post) => post.startsWith(start));
  await expect.poll(() => sent('answer')).toBeDefined();
  user.run('ann', () => stop.abort());
  await call;
  await expect.poll(() => sent('notifications/cancelled')).toBeDefined();
  expect([sent('answer'), sent('notifications/cancelled')]).toEqual(['answer bob', 'notifications/cancelled bob']);
});

it('shows a private list only to the credentials that it was given to', async () => {
  let listings = 0;
  const server = createServer(async (request, response) => {
    const { id, method } = await json(request);
    const name = request.headers.authorization;
    if (name === 'revoked') return response.writeHead(403).end();
    listings += Number(method === 'resources/list');
    const result = {
      resultType: 'complete',
      ttlMs: 3_600_000,
      cacheScope: 'private',
      supportedVersions: ['2026-07-28'],
      capabilities: { tools: {}, prompts: {}, resources: {} },
      tools: [tool(name)],
      prompts: [{ name }],
      resources: [{ name, uri: `note:${name}` }],
    };
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', id, result }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const user = new AsyncLocalStorage();
  const manager = testManager();
  const headers = () => ({ authorization: user.getStore() });
  await user.run('ann', () =>
    manager.connectServer('s', { url: `http://127.0.0.1:${server.address().port}`, headers }),
  );
  const view = (name) =>
    user.run(name, async () => [
      ...(await manager.listAllResources()),
      ...(await manager.getClient('s').listResources()).map(({ uri }) => uri),
      ...Object.keys(await manager.getAllTools()),
      ...(await manager.listAllPrompts()),
    ]);
  const own = (name) => [`note:${name}`, `note:${name}`, name, name];

  expect([await view('ann'), listings]).toEqual([own('ann'), 1]);
  expect([await view('bob'), listings]).toEqual([own('bob'), 2]);
  expect(await Promise.all(['ann', 'bob', 'cy'].map(view))).toEqual(['ann', 'bob', 'cy'].map(own));
  expect(await view('revoked')).toEqual([]);
  expect(await view('ann')).toEqual(own('ann'));
});
