import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { accept, eraServer, jsonOf, PAIRS, VERSIONS } from './support.js';

const STATUS = 'era://status';

describe.each(PAIRS)('a $era server over $transport', ({ era, transport }) => {
  async function connect(options = {}, config = {}) {
    const server = await eraServer(era, transport);
    const manager = testManager(options);
    await manager.connectServer('era', { ...server.config, ...config });
    return { ...server, manager, call: (name, args?, more?) => manager.executeTool(name, args, more) };
  }

  test('offers its tools, prompts, resources, completion, instructions and logs with no setting', async () => {
    const { manager, call } = await connect();
    expect(manager.getClient('era')).toMatchObject({
      protocolVersion: VERSIONS[era],
      instructions: 'Be kind to era.',
      description: 'Speaks one era.',
    });
    expect(textOf(await call('echo', { text: 'héllo\n🌍' }))).toBe('héllo\n🌍');
    expect(jsonOf(await call('meta', {}, { meta: { trace: 'abc' } }))).toMatchObject({ trace: 'abc' });
    await expect(call('fail')).rejects.toMatchObject({
      code: 'SERVER_ERROR',
      message: expect.stringContaining('disk is full'),
    });

    expect((await manager.getPrompt('greet', { who: 'you' })).messages[0].content.text).toBe('Hello you, from era.');
    expect(await manager.listAllResources()).toEqual([STATUS]);
    expect((await manager.readResource('era://notes/7')).contents[0].text).toBe('era://notes/7 at version 0');
    await expect(manager.readResource('era://notes/missing')).rejects.toMatchObject({ code: 'NOT_FOUND' });

    const ref = { type: 'ref/prompt', name: 'greet' };
    const { completion } = await manager.complete({ ref, argument: { name: 'who', value: 'A' } });
    expect(completion.values).toEqual(['A for greet']);

    const logs = collect(manager.logs$);
    await call('log', { text: 'Low on ink.' });
    expect(logs).toEqual([{ server: 'era', level: 'warning', logger: 'fixture', data: 'Low on ink.' }]);
  });

  test('has its list changes and watched resources followed', async () => {
    const { manager, call, count } = await connect();
    const changes = [manager.toolChanges$, manager.promptChanges$, manager.resourceChanges$].map(collect);
    // Such a server can tell of changes only once the client's stream is open.
    await expect.poll(() => count('GET')).toBe(Number(era === 'handshake' && transport === 'http'));
    await call('add', { kind: 'tools', item: 'fresh' });
    await call('add', { kind: 'prompts', item: 'novel' });
    await call('add', { kind: 'resources', item: 'era://new' });
    const added = () => changes.map((list) => list.flatMap((change) => change.added.map(({ name }) => name)));
    await expect.poll(added).toEqual([['fresh'], ['novel'], ['era://new']]);
    expect(textOf(await call('fresh'))).toBe('fresh');

    const updates = [];
    const watch = manager.watchResource(STATUS).subscribe((update) => updates.push(update));
    await expect.poll(() => call('touch').then(() => updates.length)).toBeGreaterThan(0);
    expect(updates[0]).toEqual({ server: 'era', uri: STATUS });

    const ending = era === 'stateless' ? 'subscriptions/listen' : 'resources/unsubscribe';
    const before = count(ending);
    watch.unsubscribe();
    await expect.poll(() => count(ending)).toBe(before + 1);
  });

  test('reports progress, which extends the timeout, and is told of a cancellation', async () => {
    const { call, count } = await connect();
    const steps = [];
    await call('count', { to: 3 }, { onProgress: (step) => steps.push(step) });
    expect(steps).toEqual([1, 2, 3].map((progress) => ({ progress, total: 3, message: `step ${progress}` })));
    expect(textOf(await call('count', { to: 12, everyMs: 100 }, { timeout: 1000 }))).toBe('counted');

    const cancellation = new AbortController();
    const waiting = call('wait', {}, { signal: cancellation.signal });
    await expect.poll(() => count('waiting')).toBe(1);
    cancellation.abort();
    await expect(waiting).rejects.toMatchObject({ code: 'ABORTED' });
    await expect.poll(() => count('wait cancelled')).toBe(1);
    expect(textOf(await call('echo', { text: 'still here' }))).toBe('still here');
    expect(count(era === 'stateless' ? 'server/discover' : 'initialize')).toBe(1);
  });

  test('has its requests answered by the same handlers', async () => {
    const questions = [];
    const { manager, call } = await connect({
      onElicitation(question, { server }) {
        questions.push({ ...question, server });
        return question.mode === 'url' ? { action: 'accept' } : accept(`re: ${question.message}`);
      },
      onSampling: ({ messages }) => ({ model: 'mirror', role: 'assistant', content: messages[0].content }),
      roots: [{ uri: 'file:///project', name: 'project' }],
    });
    const steps = [];
    expect(jsonOf(await call('ask', {}, { onProgress: (step) => steps.push(step) }))).toEqual({
      action: 'accept',
      content: { answer: 're: Who?', size: 'medium' },
    });
    expect(steps).toEqual([]);
    expect(jsonOf(await call('visit'))).toEqual({ action: 'accept' });
    expect(questions).toMatchObject([
      { server: 'era', mode: 'form', requestedSchema: { type: 'object' } },
      { server: 'era', mode: 'url', url: 'https://example.com/sign-in', elicitationId: expect.any(String) },
    ]);
    expect(jsonOf(await call('interview'))).toEqual(['re: Question 1', 're: Question 2']);
    expect((await manager.getPrompt('curious')).messages[0].content.text).toBe('re: Topic?');
    expect((await manager.readResource('era://notes/locked')).contents[0].text).toBe('re: Key?');
    expect(jsonOf(await call('sample'))).toMatchObject({ model: 'mirror', content: { text: 'Say hello.' } });
    expect(jsonOf(await call('roots'))).toEqual({ roots: [{ uri: 'file:///project', name: 'project' }] });

    // A call's own handler wins, and the time that a person takes is not the server's silence.
    const slowPerson = () => sleep(1200, { action: 'decline' });
    expect(jsonOf(await call('ask', {}, { onElicitation: slowPerson, timeout: 1000 }))).toEqual({ action: 'decline' });
  });

  test('cannot ask what no handler answers, and its death mid-call leaves the outcome unknown', async () => {
    const { call } = await connect();
    for (const tool of ['ask', 'sample', 'roots']) {
      const refusal = await call(tool).then(textOf, (error) => error.message);
      expect(refusal).toMatch(/declare the required capability/);
    }
    await expect(call('crash')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  });
});
