import { describe, expect, test } from 'vitest';
import { connectPuppet } from '../support/eras.js';
import { after, pass, useFakeTime } from '../support/fake-time.js';
import { tool } from '../support/puppet.js';
import { tempDir, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { accept, eraServer, jsonOf } from './support.js';

const STATUS = 'era://status';
const HOUR = String(3_600_000);

async function connect(transport, flags = [], options = {}) {
  const server = await eraServer('stateless', transport, flags);
  const manager = testManager(options);
  await manager.connectServer('era', server.config);
  const read = async (uri = STATUS, more?) => (await manager.readResource(uri, more)).contents[0].text;
  return { ...server, manager, read, call: (name, args?, more?) => manager.executeTool(name, args, more) };
}

describe.each(['stdio', 'http'])('a stateless server over %s', (transport) => {
  test('is listened to again when the stream drops, and what changed meanwhile is not lost', async () => {
    const { manager, call, read, count } = await connect(transport, ['--ttl', HOUR]);
    const names = () => Object.keys(manager.toolsManager.getTools());
    await call('add', { item: 'unheard', dropFirst: true });
    await expect.poll(names).toContain('unheard');
    await call('add', { item: 'heard' });
    await expect.poll(names).toContain('heard');

    const updates = collect(manager.watchResource(STATUS));
    await expect.poll(() => call('touch').then(() => updates.length)).toBeGreaterThan(0);
    await read();
    const version = textOf(await call('touch', { dropFirst: true }));
    await expect.poll(read).toBe(`${STATUS} at version ${version}`);
    expect(count('server/discover')).toBe(1);
  });

  test('has each of many simultaneous questions answered by the call that raised it', async () => {
    const { call } = await connect(transport, [], { onElicitation: () => accept('the manager') });
    const asks = ['a', 'b', undefined, 'c'].map((own, index) =>
      call('ask', {}, { onElicitation: own && (() => after(40 - index * 10, accept(own))) }),
    );
    const answers = (await Promise.all(asks)).map((result) => jsonOf(result).content.answer);
    expect(answers).toEqual(['a', 'b', 'the manager', 'c']);
  });

  test('has an open question withdrawn when its call is aborted', async () => {
    const signals = [];
    const onElicitation = (_, { signal }) => new Promise(() => signals.push(signal));
    const { call } = await connect(transport, [], { onElicitation });
    const cancellation = new AbortController();
    const asking = call('ask', {}, { signal: cancellation.signal });
    await expect.poll(() => signals.length).toBe(1);
    cancellation.abort();
    await expect(asking).rejects.toMatchObject({ code: 'ABORTED' });
    expect(signals[0].aborted).toBe(true);
  });
});

test('structured content may be any JSON value, and results carry no protocol fields', async () => {
  const { call } = await connect('stdio');
  expect(await call('primes')).toEqual({ content: [{ type: 'text', text: '[2,3]' }], structuredContent: [2, 3] });
});

test('a result with no resultType is taken as complete', async () => {
  const { call } = await connect('stdio', ['--untyped']);
  expect(textOf(await call('echo', { text: 'done' }))).toBe('done');
});

test('a server that is restarted is listened to again', async () => {
  const { manager, call, count } = await connect('stdio');
  const updates = collect(manager.watchResource(STATUS));
  await expect(call('crash')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await expect.poll(() => call('touch').then(() => updates.length)).toBeGreaterThan(0);
  expect(count('start')).toBe(2);
});

describe('ttlMs', () => {
  test('a list is asked for again on the first use after it expires, and not by a timer', async () => {
    useFakeTime();
    let tools = [tool('echo')];
    const { manager, puppet } = await connectPuppet('stateless', {
      capabilities: { tools: {}, prompts: {}, resources: {} },
      answers: { 'tools/list': () => ({ tools, ttlMs: 200 }) },
    });
    const count = (method) => puppet.paramsOf(method).length;
    tools = [...tools, tool('quiet')];
    const before = count('tools/list');
    await pass(450);
    expect(count('tools/list')).toBe(before);
    await expect.poll(() => manager.getAllTools()).toHaveProperty('quiet');
    expect(count('subscriptions/listen')).toBe(0);
  });

  test('a fresh list or read is not asked for again, until the server tells of a change', async () => {
    const { manager, call, read, count } = await connect('stdio', ['--ttl', HOUR]);
    await manager.getAllTools();
    expect([await read(), await read()]).toEqual(Array(2).fill(`${STATUS} at version 0`));
    expect([count('tools/list'), count('resources/read')]).toEqual([1, 1]);

    const seen = [];
    manager.watchResource(STATUS).subscribe(() => seen.push(read()));
    await expect.poll(() => count('subscriptions/listen')).toBe(2);
    await call('touch');
    await expect.poll(() => seen.length).toBeGreaterThan(0);
    expect(await seen[0]).toBe(`${STATUS} at version 1`);
  });

  test('a read with no lifetime, or one that needed an answer, is never reused', async () => {
    const plain = await connect('stdio');
    await plain.read();
    await plain.call('touch');
    expect(await plain.read()).toBe(`${STATUS} at version 1`);

    const keys = ['first', 'second'];
    const { read } = await connect('stdio', ['--ttl', HOUR], { onElicitation: () => accept(keys.shift()) });
    expect([await read('era://notes/locked'), await read('era://notes/locked')]).toEqual(['first', 'second']);
  });
});

describe('cacheScope, when headers come from a function and so may be anyone’s', () => {
  test.each([
    { scope: 'public', requests: 1 },
    { scope: 'private', requests: 2 },
  ])('$scope lists and reads are asked for $requests time(s) by two users', async ({ scope, requests }) => {
    const { config, count } = await eraServer('stateless', 'http', ['--ttl', HOUR, '--scope', scope]);
    const stateDir = tempDir();
    let manager;
    for (const user of ['first', 'second']) {
      manager = testManager({ stateDir });
      await manager.initializeFromConfig({ era: { ...config, lazy: true, headers: () => ({ 'x-user': user }) } });
      expect(await manager.getAllTools()).toHaveProperty('echo');
    }
    expect(count('tools/list')).toBe(requests);

    await manager.readResource(STATUS);
    await manager.readResource(STATUS);
    expect(count('resources/read')).toBe(requests);
  });
});
