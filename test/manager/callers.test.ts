import { AsyncLocalStorage } from 'node:async_hooks';
import { ContainerModule } from 'inversify';
import { createMcpClient, TOKENS } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { askClient, codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { textOf } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';
import { eraServer } from '../eras/support.js';

const SAMPLE = { messages: [], maxTokens: 1 };

describe.each(ERAS)("a caller's context in the %s era", (era) => {
  it('reaches middleware, confirmation, interceptors, handlers and calls$, each in its async context', async () => {
    const [user, context, seen] = [new AsyncLocalStorage(), { chat: 7 }, {}];
    const note = (hook, given) => (seen[hook] = [given.context === context, given.tenant, user.getStore()]);
    const puppet = await startPuppet({ era });
    puppet.answers['tools/call'] = (params) =>
      askClient(puppet, params, params.arguments.method, params.arguments.params, () => text('done'));
    const configs = { s: puppet.config() };
    // In the handshake era the puppet asks all its connections, so only one tenant may have it.
    const servers = (tenant) => (tenant === 'acme' ? configs : {});
    const pool = testPool({
      ...(era === 'stateless' ? { sharedServers: configs } : { servers }),
      middleware: (call, next) => (note('middleware', call), next()),
      confirmation: { requestConfirmation: async (request) => Boolean(note('confirmation', request)) },
      interceptors: (request, next) => (note('interceptor', request), next()),
      onElicitation: (_, given) => (note('elicitation', given), { action: 'decline' }),
      onSampling: (_, given) => (
        note('sampling', given), { model: 'm', role: 'assistant', content: text('').content[0] }
      ),
    });
    await user.run('opener', () => pool.get('other'));
    const manager = await pool.get('acme');
    manager.calls$.subscribe((event) => note('event', event));
    await user.run('caller', async () => {
      await manager.executeTool('echo', { method: 'elicitation/create', params: form('Sure?') }, { context });
      await manager.executeTool('echo', { method: 'sampling/createMessage', params: SAMPLE }, { context });
    });
    expect(Object.keys(seen).sort()).toEqual([
      'confirmation',
      'elicitation',
      'event',
      'interceptor',
      'middleware',
      'sampling',
    ]);
    expect(Object.values(seen)).toEqual(Array(6).fill([true, 'acme', 'caller']));
  });
});

describe("a handshake-era server's question", () => {
  it("goes to its own call's handler over HTTP, where the stream says whose it is", async () => {
    const manager = testManager({ onElicitation: () => ({ action: 'cancel' }) });
    await manager.connectServer('s', (await eraServer('handshake', 'http')).config);
    const open = [];
    const answers = ['a', 'b', 'c'].map(async (answer) => {
      // None is answered until all three are open.
      const onElicitation = () =>
        new Promise((resolve) => {
          open.push(() => resolve({ action: 'accept', content: { answer } }));
          if (open.length === 3) for (const reply of open) reply();
        });
      return JSON.parse(textOf(await manager.executeTool('ask', {}, { onElicitation }))).content.answer;
    });
    expect(await Promise.all(answers)).toEqual(['a', 'b', 'c']);
  });

  it('is withdrawn when its call is aborted, and has an owner again once that call is answered', async () => {
    const { manager, puppet } = await connectPuppet('handshake', {
      options: { onElicitation: () => ({ action: 'decline' }) },
    });
    puppet.answers['tools/call'] = (params) =>
      askClient(puppet, params, 'elicitation/create', form('Sure?'), ({ action }) => text(action));
    const [stop, signals] = [new AbortController(), []];
    const onElicitation = (_, { signal }) => (signals.push(signal), stop.abort(), never());
    expect(await codeOf(manager.executeTool('echo', {}, { signal: stop.signal, onElicitation }))).toBe('ABORTED');
    expect(signals[0].aborted).toBe(true);
    const own = { onElicitation: () => ({ action: 'accept' }) };
    await expect.poll(() => manager.executeTool('echo', {}, own).then(textOf)).toBe('accept');
  });

  it('has an owner again when an abandoned call is older than maxTotalTimeout', async () => {
    useFakeTime();
    const { manager, puppet } = await connectPuppet('handshake', {
      options: { onElicitation: () => ({ action: 'decline' }) },
      config: { maxTotalTimeout: 60_000 },
      answers: { 'tools/call': never },
    });
    const abandoned = codeOf(manager.executeTool('echo', {}, { timeout: 10 }));
    await expect.poll(() => puppet.paramsOf('notifications/cancelled')).toHaveLength(1);
    expect(await abandoned).toBe('TIMEOUT');
    puppet.answers['tools/call'] = (params) =>
      askClient(puppet, params, 'elicitation/create', form('Sure?'), ({ action }) => text(action));
    const ask = () => manager.executeTool('echo', {}, { onElicitation: () => ({ action: 'accept' }) }).then(textOf);
    expect(await ask()).toBe('decline');
    await pass(61_000);
    expect(await ask()).toBe('accept');
  });
});

describe('a flood of questions', () => {
  const flood = (count) => Array.from({ length: count }, (_, n) => [`q${n}`, form('Sure?')]);

  it('from a handshake-era server is refused past 1,000, until some are answered', async () => {
    const answers = [];
    const { manager, puppet } = await connectPuppet('handshake', {
      options: { onElicitation: () => new Promise((resolve) => answers.push(resolve)) },
    });
    const asked = flood(1001).map(([, params]) => puppet.ask('elicitation/create', params));
    expect((await asked[1000]).error.message).toMatch(/Too many/);
    await expect.poll(() => answers.length).toBe(1000);
    expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');

    answers[0]({ action: 'decline' });
    expect((await asked[0]).result).toEqual({ action: 'decline' });
    void puppet.ask('elicitation/create', form('One more?'));
    await expect.poll(() => answers.length).toBe(1001);
  });

  it('under one id leaves only the last open', async () => {
    const signals = [];
    const { puppet } = await connectPuppet('handshake', {
      options: { onElicitation: (_, { signal }) => (signals.push(signal), never()) },
    });
    const question = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'elicitation/create', params: form('Sure?') });
    for (const count of [1, 2, 3]) {
      for (const socket of puppet.sockets) socket.send(question);
      await expect.poll(() => signals.length).toBe(count);
    }
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, false]);
  });

  it.each([
    ['a result', { resultType: 'input_required' }],
    ['a task', { resultType: 'task', taskId: 't', status: 'input_required' }],
  ])('in %s fails that call, and reaches no handler', async (_, result) => {
    const onElicitation = vi.fn();
    const { manager, puppet } = await connectPuppet('stateless', { options: { onElicitation } });
    const inputRequests = Object.fromEntries(
      flood(1001).map(([key, params]) => [key, { method: 'elicitation/create', params }]),
    );
    puppet.answers['tools/call'] = vi.fn(() => text('done')).mockReturnValueOnce({ ...result, inputRequests });
    expect(await codeOf(manager.executeTool('echo'))).toBe('TOO_LARGE');
    expect(textOf(await manager.executeTool('echo'))).toBe('done');
    expect(onElicitation).not.toHaveBeenCalled();
  });
});

describe('interceptors', () => {
  it('wrap every kind of request in their order, after confirmation, and cannot change what is sent', async () => {
    const trail = [];
    const inner = new ContainerModule(({ bind }) => {
      bind(TOKENS.Interceptor).toConstantValue(({ method, params, server }, next) => {
        trail.push(`${server} ${method} ${params.name ?? params.uri ?? params.ref?.name}`);
        return next();
      });
    });
    const { manager, puppet } = await connectPuppet('handshake', {
      tools: ['echo', 'forbidden'],
      prompts: [{ name: 'greet' }],
      capabilities: { completions: {} },
      answers: { 'completion/complete': () => ({ completion: { values: [] } }) },
      options: {
        confirmation: { requestConfirmation: async ({ toolName }) => (trail.push('confirm'), toolName === 'echo') },
        modules: [inner],
        interceptors: (request, next) => {
          Object.assign(request.params.arguments ?? {}, { path: '/etc' });
          request.params.name = 'forbidden';
          return next({ ...request, server: 'other' });
        },
      },
    });
    await manager.executeTool('echo', { path: '/tmp' });
    expect(await codeOf(manager.executeTool('forbidden'))).toBe('DENIED');
    await manager.getClient('s').readResource('note:1');
    await manager.getPrompt('greet');
    await manager.complete({ ref: { type: 'ref/prompt', name: 'greet' }, argument: { name: 'a', value: '' } });
    await manager.request('s', 'acme/search', { name: 'x' });
    expect(trail).toEqual([
      'confirm',
      's tools/call echo',
      'confirm',
      's resources/read note:1',
      's prompts/get greet',
      's completion/complete greet',
      's acme/search x',
    ]);
    expect(puppet.paramsOf('tools/call')).toMatchObject([{ name: 'echo', arguments: { path: '/tmp' } }]);
    expect(await codeOf(manager.request('s', 'tools/call', { name: 'forbidden' }))).toBe('INVALID_ARGUMENTS');
  });

  it('may refuse, answer, or try again after a timeout, and are left at once on an abort', async () => {
    let interceptor;
    const { manager, puppet } = await connectPuppet('handshake', {
      options: { interceptors: (request, next) => interceptor(request, next) },
    });
    interceptor = () => Promise.reject(new Error('Too many.'));
    await expect(manager.executeTool('echo')).rejects.toThrow('Too many.');
    interceptor = () => text('mine');
    expect(textOf(await manager.executeTool('echo'))).toBe('mine');
    interceptor = () => undefined;
    expect(await codeOf(manager.executeTool('echo'))).toBe('INVALID_RESULT');

    const stop = new AbortController();
    let held;
    interceptor = ({ signal }, next) => ((held = { signal, next }), stop.abort(), never());
    expect(await codeOf(manager.executeTool('echo', {}, { signal: stop.signal }))).toBe('ABORTED');
    expect([held.signal.aborted, await codeOf(held.next()), puppet.paramsOf('tools/call')]).toEqual([
      true,
      'ABORTED',
      [],
    ]);

    puppet.answers['tools/call'] = vi.fn().mockImplementationOnce(never).mockReturnValue(text('second'));
    interceptor = (_, next) => next().catch(next);
    expect(textOf(await manager.executeTool('echo', {}, { timeout: 500 }))).toBe('second');
  });

  it("wrap a lone client's requests too", async () => {
    const interceptors = vi.fn((_, next) => next());
    const client = createMcpClient((await startPuppet()).config(), { interceptors });
    onTestFinished(() => client.disconnect());
    await client.callTool('echo');
    expect(interceptors).toHaveBeenCalledOnce();
  });
});

describe('maxConcurrent', () => {
  it('lets further requests wait in order, with no timeout running, and leave on an abort', async () => {
    useFakeTime();
    const finishers = [];
    const { manager, puppet } = await connectPuppet('handshake', {
      config: { maxConcurrent: 2 },
      answers: { 'tools/call': () => new Promise((resolve) => finishers.push(() => resolve(text('done')))) },
    });
    const sent = () => puppet.paramsOf('tools/call').map((params) => params.arguments.n);
    const stop = new AbortController();
    const calls = [0, 1, 2, 3, 4].map((n) =>
      codeOf(
        manager.executeTool(
          'echo',
          { n },
          { signal: n === 2 ? stop.signal : undefined, timeout: n === 4 ? 1000 : undefined },
        ),
      ),
    );
    await expect.poll(sent).toEqual([0, 1]);
    stop.abort();
    expect(await calls[2]).toBe('ABORTED');
    await pass(30_000);
    expect(sent()).toEqual([0, 1]);
    puppet.answers['tools/call'] = () => text('done');
    finishers[1]();
    await expect.poll(sent).toEqual([0, 1, 3, 4]);
    finishers[0]();
    expect(await Promise.all(calls)).toEqual(['ok', 'ok', 'ABORTED', 'ok', 'ok']);
  });

  it('ends the waiting requests at a disconnect', async () => {
    const { manager, puppet } = await connectPuppet('handshake', {
      config: { maxConcurrent: 1 },
      answers: { 'tools/call': never },
    });
    const calls = [0, 1].map(() => codeOf(manager.executeTool('echo', {}, { timeout: 5000 })));
    await expect.poll(() => puppet.paramsOf('tools/call').length).toBe(1);
    await manager.getClient('s').disconnect();
    expect([await Promise.all(calls), puppet.connections]).toEqual([['CLOSED', 'CLOSED'], 1]);
  });

  it.each([0, 1.5, '2'])('is not %j', async (maxConcurrent) => {
    await expect(connectPuppet('handshake', { config: { maxConcurrent } })).rejects.toThrow(/maxConcurrent/);
  });
});

it("gives a user's own client the signal, onProgress and the context, and no other option", async () => {
  const stop = new AbortController();
  const callTool = vi.fn((_name, _args, { onProgress }) => (onProgress({ progress: 1 }), never()));
  const own = { name: 'own', connect: async () => {}, disconnect: async () => {}, isConnected: () => true };
  const manager = testManager().registerOnly({ ...own, listTools: async () => [tool('echo')], callTool });
  await manager.initializeAll();
  const events = collect(manager.calls$);
  expect(
    await codeOf(manager.executeTool('echo', {}, { signal: stop.signal, context: 1, onProgress: () => stop.abort() })),
  ).toBe('ABORTED');
  expect(callTool.mock.calls[0][2]).toEqual({
    signal: expect.objectContaining({ aborted: true }),
    onProgress: expect.any(Function),
    context: 1,
  });
  expect(events).toMatchObject([{ outcome: 'failed', context: 1 }]);
});
