import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { officialServer, projectRoot, startHttpServer, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';

/** A server with one task, which the test moves on with `set`. */
async function taskServer(era, { pollMs = 50, ...rest } = {}) {
  const isStateless = era === 'stateless';
  const task = { taskId: 't1', status: 'working', createdAt: '2026-01-01T00:00:00Z' };
  Object.assign(task, isStateless ? { ttlMs: 9000, pollIntervalMs: pollMs } : { ttl: 9000, pollInterval: pollMs });
  let markEnded;
  const ended = new Promise((resolve) => (markEnded = resolve));
  const known = (answer) => (params) =>
    params.taskId === task.taskId ? answer() : Promise.reject({ code: -32602, message: 'Task not found.' });
  const answers = {
    'tools/call'({ name, task: asked }) {
      if (name === 'quick' || !(isStateless || asked)) return text('at once');
      return isStateless ? { resultType: 'task', ...task } : { task };
    },
    'tasks/get': known(() => (isStateless ? task : { ...task, result: undefined, error: undefined })),
    'tasks/cancel': known(() => Object.assign(task, { status: 'cancelled' })),
    'tasks/result': known(async () => {
      await ended;
      return task.error
        ? Promise.reject(task.error)
        : { ...task.result, _meta: { 'io.modelcontextprotocol/related-task': { taskId: 't1' } } };
    }),
  };
  const tools = [
    tool('slow', { execution: { taskSupport: 'required' } }),
    tool('either', { execution: { taskSupport: 'optional' } }),
    'quick',
  ];
  const capabilities = { tasks: { cancel: {}, requests: { tools: { call: {} } } } };
  const { manager, puppet } = await connectPuppet(era, { tools, answers, capabilities, ...rest });
  const set = (fields) => {
    if (fields.result || fields.error) markEnded();
    return Object.assign(task, fields);
  };
  const polls = () => puppet.paramsOf('tasks/get').length;
  return {
    manager,
    puppet,
    set,
    finish: () => set({ status: 'completed', statusMessage: undefined, result: text('done') }),
    push: () => puppet.notify(isStateless ? 'notifications/tasks' : 'notifications/tasks/status', task),
    polled: () => expect.poll(polls).toBeGreaterThan(0),
    polledAgain: (count) => expect.poll(polls).toBeGreaterThan(polls() + count),
    cancellations: () => puppet.paramsOf('tasks/cancel').length,
  };
}

describe.each(ERAS)('a task in the %s era', (era) => {
  test('is run by executeTool past its timeout, its idle time and a lost connection, with its status as progress', async () => {
    const { manager, puppet, set, finish, polled, polledAgain } = await taskServer(era, {
      config: { idleTimeout: 100 },
    });
    const steps = [];
    const call = manager.executeTool('slow', {}, { timeout: 1000, onProgress: ({ message }) => steps.push(message) });
    await polled();
    const connections = puppet.connections;
    set({ statusMessage: 'Half way.' });
    // Polls are at least 50 ms apart, so these outlast the timeout.
    await polledAgain(24);
    expect(puppet.connections).toBe(connections);
    puppet.drop();
    finish();
    expect(await call).toEqual(text('done'));
    expect([steps, puppet.paramsOf('tools/call').length]).toEqual([['working', 'Half way.', 'completed'], 1]);
  });

  test("has its question put to its own caller once, beside another's call", async () => {
    const { manager, puppet, set, finish, polled, polledAgain } = await taskServer(era, {
      options: { onElicitation: () => ({ action: 'cancel' }) },
    });
    const onElicitation = vi.fn(() => polledAgain(3).then(() => ({ action: 'decline' })));
    const call = manager.executeTool('slow', {}, { onElicitation });
    await polled();
    puppet.answers['resources/read'] = () => call.then(() => ({ contents: [] }));
    const other = manager.readResource('note:1', { server: 's' });
    set({
      status: 'input_required',
      inputRequests: era === 'stateless' ? { q: { method: 'elicitation/create', params: form('Sure?') } } : undefined,
    });
    await expect.poll(() => puppet.paramsOf(era === 'stateless' ? 'tasks/update' : 'tasks/result').length).toBe(1);
    const _meta = { 'io.modelcontextprotocol/related-task': { taskId: 't1' } };
    const answer =
      era === 'stateless'
        ? puppet.paramsOf('tasks/update')[0].inputResponses.q
        : (await puppet.ask('elicitation/create', { ...form('Sure?'), _meta })).result;
    expect(answer).toEqual({ action: 'decline', ...(era === 'handshake' && { _meta }) });
    finish();
    await Promise.all([call, other]);
    expect(onElicitation).toHaveBeenCalledOnce();
  });

  test('takes notifications in place of polls, and a flood of them costs few reports', async () => {
    const { manager, puppet, set, finish, push } = await taskServer(era, { pollMs: 3_600_000 });
    const steps = [];
    const call = manager.executeTool('slow', {}, { onProgress: (step) => steps.push(step) });
    await expect.poll(() => steps.length).toBe(1);
    for (let count = 0; count < 2000; count++) push(set({ statusMessage: `Step ${count}` }));
    push(finish());
    expect(textOf(await call)).toBe('done');
    expect([steps.length < 200, puppet.paramsOf('tasks/get')]).toEqual([true, []]);
    const listens = puppet.paramsOf('subscriptions/listen').flatMap(({ notifications }) => notifications.taskIds ?? []);
    expect(listens).toEqual(era === 'stateless' ? ['t1'] : []);
  });

  test.each([
    ['an abort', 'ABORTED', {}, ({ stop }) => stop.abort()],
    ['close()', 'CLOSED', {}, ({ manager }) => manager.close()],
    ['maxTotalTimeout', 'TIMEOUT', { maxTotalTimeout: 1500 }, () => {}],
    ['a silent server', 'TIMEOUT', { timeout: 1000 }, ({ puppet }) => puppet.hold()],
  ])('of executeTool is cancelled by %s', async (_, code, config, end) => {
    const { manager, puppet, polled, cancellations } = await taskServer(era, { config });
    const stop = new AbortController();
    const call = codeOf(manager.executeTool('slow', {}, { signal: stop.signal }));
    await polled();
    await end({ manager, puppet, stop });
    expect(await call).toBe(code);
    await expect.poll(cancellations).toBe(1);
  });

  test('is cancelled if the server makes it only after the abort', async () => {
    const { manager, puppet, cancellations } = await taskServer(era);
    const release = puppet.hold();
    expect(await codeOf(manager.executeTool('slow', {}, { timeout: 100 }))).toBe('TIMEOUT');
    release();
    await expect.poll(cancellations).toBe(1);
    // The client asked for the handshake-era task, and so knows that only tasks/cancel stops it.
    expect(puppet.paramsOf('notifications/cancelled').length).toBe(era === 'handshake' ? 0 : 1);
  });

  test('that failed with isError resolves to that result', async () => {
    const { manager, set, polled } = await taskServer(era);
    const call = manager.executeTool('slow');
    await polled();
    const result = { ...text('No such scene.'), isError: true };
    set({ status: 'failed', result });
    expect(await call).toEqual(result);
  });

  test('ends with a disconnect, and does not connect again', async () => {
    const { manager, puppet, cancellations } = await taskServer(era, { pollMs: 300 });
    const onProgress = vi.fn();
    const call = codeOf(manager.executeTool('slow', {}, { onProgress }));
    await expect.poll(() => onProgress).toHaveBeenCalled();
    const { connections } = puppet;
    await manager.getClient('s').disconnect();
    expect([await call, cancellations(), puppet.connections]).toEqual(['CLOSED', 1, connections]);
  });

  test('is cancelled by its handle after it is no longer followed', async () => {
    const { manager, cancellations } = await taskServer(era, { config: { maxTotalTimeout: 1000 } });
    const handle = await manager.startTask('slow');
    expect([await codeOf(handle.result()), cancellations()]).toEqual(['TIMEOUT', 0]);
    await handle.cancel();
    expect(cancellations()).toBe(1);
  });

  test.each([
    [{ status: 'failed', error: { code: -32020, message: 'Mismatch.' } }, 'SERVER_ERROR', /Mismatch/],
    [
      { status: 'failed', statusMessage: 'Out of disk.', error: { code: -32000, message: 'Out of disk.' } },
      'SERVER_ERROR',
      /Out of disk/,
    ],
    [{ status: 'failed', statusMessage: 'Out of disk.', result: {} }, 'SERVER_ERROR', /failed. Out of disk/],
    [{ status: 'cancelled' }, 'ABORTED', /was cancelled/],
    [{ status: 'completed', result: { content: 7 } }, 'INVALID_RESULT', /malformed/],
    [{ taskId: 'gone' }, 'NOT_FOUND', /does not know the task "t1"/],
  ])('that ends as %j gives a clear error, and the server stays usable', async (fields, code, message) => {
    const { manager, puppet, set, polled } = await taskServer(era);
    const call = manager.executeTool('slow').catch((error) => error);
    await polled();
    set(fields);
    expect(await call).toMatchObject({ code, message: expect.stringMatching(message), server: 's' });
    expect(puppet.paramsOf('tools/call').length).toBe(1);
    expect(textOf(await manager.executeTool('quick'))).toBe('at once');
  });

  test('from startTask outlasts its manager, and is resumed by the same tenant and server only', async () => {
    const { manager, puppet, finish, cancellations } = await taskServer(era, { options: { tenant: 'ann' } });
    const handle = await manager.startTask('either');
    const json = JSON.parse(JSON.stringify(handle));
    await manager.close();
    expect([handle.id, await codeOf(handle.result()), cancellations()]).toEqual(['t1', 'CLOSED', 0]);

    const resume = async (tenant, server, given = json) => {
      const next = testManager({ tenant });
      await next.connectServer('s', server.config());
      return next.resumeTask(given);
    };
    expect(await codeOf(resume('bob', puppet))).toBe('NOT_FOUND');
    expect(await codeOf(resume('ann', await startPuppet({ era })))).toBe('NOT_FOUND');
    expect(await codeOf(resume('ann', puppet, { ...json, id: 't2' }))).toBe('NOT_FOUND');
    expect(await codeOf(resume('ann', puppet, { ...json, tool: 'quick' }))).toBe('NOT_FOUND');
    expect(await codeOf(resume('ann', puppet, 't1'))).toBe('INVALID_ARGUMENTS');
    const resumed = await resume('ann', puppet);
    const statuses = collect(resumed.status$);
    finish();
    expect(textOf(await resumed.result())).toBe('done');
    expect(statuses).toMatchObject([{ status: 'working', ttlMs: 9000, pollIntervalMs: 50 }, { status: 'completed' }]);
  });

  test('from startTask is validated, confirmed and cancelled, and may be over at once', async () => {
    const confirmation = { requestConfirmation: async ({ args }) => !args.no };
    const { manager, cancellations } = await taskServer(era, {
      options: { confirmation, middleware: (_, next) => next() },
    });
    expect([await codeOf(manager.startTask('slow', [])), await codeOf(manager.startTask('slow', { no: 1 }))]).toEqual([
      'INVALID_ARGUMENTS',
      'DENIED',
    ]);
    const handle = await manager.startTask('slow');
    await handle.cancel();
    expect([cancellations(), await codeOf(handle.result()), collect(handle.status$)[0].status]).toEqual([
      1,
      'ABORTED',
      'cancelled',
    ]);

    const quick = await manager.startTask('quick');
    const again = await manager.resumeTask(JSON.stringify(quick));
    await again.cancel();
    expect([again.id, await again.result(), collect(again.status$)[0].status]).toEqual([
      quick.id,
      text('at once'),
      'completed',
    ]);
  });
});

test("a handshake-era task is not taken for a restarted server's task of the same id", async () => {
  const { manager, puppet, set, polled, cancellations } = await taskServer('handshake');
  const call = manager.executeTool('slow').catch((error) => error);
  await polled();
  puppet.drop();
  set({ createdAt: '2026-02-02T00:00:00Z', status: 'completed', result: text("another's") });
  expect(await call).toMatchObject({ code: 'NOT_FOUND', message: expect.stringContaining('session that was lost') });
  expect(cancellations()).toBe(0);
});

test("a restarted server is not asked for the result of an ended task's id", async () => {
  const { manager, puppet, set, finish, polled } = await taskServer('handshake');
  const fetchResult = puppet.answers['tasks/result'];
  puppet.answers['tasks/result'] = () => {
    puppet.answers['tasks/result'] = fetchResult;
    set({ createdAt: '2026-02-02T00:00:00Z', result: text("another's") });
    puppet.drop();
  };
  const call = codeOf(manager.executeTool('slow'));
  await polled();
  finish();
  expect(await call).toBe('NOT_FOUND');
});

test('a handle says so if its server cannot cancel tasks, and sends nothing', async () => {
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const { manager, cancellations } = await taskServer('handshake', { capabilities });
  await expect((await manager.startTask('slow')).cancel()).rejects.toThrow(/cannot cancel tasks/);
  expect(cancellations()).toBe(0);
});

test('a cancelled call whose task never comes is withdrawn after all', async () => {
  const { manager, puppet } = await taskServer('handshake');
  puppet.hold();
  expect(await codeOf(manager.executeTool('slow', {}, { timeout: 100 }))).toBe('TIMEOUT');
  await expect.poll(() => puppet.paramsOf('notifications/cancelled').length).toBe(1);
});

test("a task's question is asked again if a late notification withdrew it", async () => {
  const { manager, puppet, set } = await taskServer('stateless');
  const onElicitation = vi.fn().mockImplementationOnce(never).mockReturnValue({ action: 'decline' });
  set({ status: 'input_required', inputRequests: { q: { method: 'elicitation/create', params: form('Sure?') } } });
  await manager.startTask('slow', {}, { onElicitation });
  await expect.poll(() => onElicitation).toHaveBeenCalled();
  puppet.notify('notifications/tasks', { taskId: 't1', status: 'working' });
  await expect
    .poll(() => puppet.paramsOf('tasks/update'))
    .toMatchObject([{ inputResponses: { q: { action: 'decline' } } }]);
});

test("server-everything's research runs through executeTool, with its question", async () => {
  const manager = testManager({ onElicitation: () => ({ action: 'accept', content: { interpretation: 'snake' } }) });
  await manager.connectServer('everything', { script: officialServer('everything') });
  const onProgress = vi.fn();
  const result = await manager.executeTool(
    'simulate-research-query',
    { topic: 'python', ambiguous: true },
    { onProgress },
  );
  expect(textOf(result)).toContain('Research Report: python (snake)');
  expect(onProgress.mock.calls.map(([{ message }]) => message)).toContain('Analyzing content...');
});

test('a task on the official SDK is started in one process, which is killed, and finished in another', async () => {
  const { url } = await startHttpServer(join(projectRoot, 'test/eras/task-server.mjs'));
  const program = `
    const { createClientManager } = await import('mcp-patchbay');
    const manager = createClientManager({ confirmation: 'allow', onElicitation: () => new Promise(() => {}) });
    await manager.connectServer('reports', { url: process.argv[1] });
    console.log(JSON.stringify(await manager.startTask('report')));`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', program, url], {
    cwd: projectRoot,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [json] = await once(createInterface({ input: child.stdout }), 'line');
  child.kill('SIGKILL');
  await once(child, 'exit');

  const manager = testManager({ onElicitation: () => ({ action: 'accept', content: { title: 'Tides' } }) });
  await manager.connectServer('reports', { url });
  expect(await (await manager.resumeTask(json)).result()).toEqual(text('Report: Tides'));
});

test('an elicitation that came before its call became a task is withdrawn when that task is aborted', async () => {
  const signals = [];
  const { manager, puppet, polled } = await taskServer('handshake');
  const createTask = puppet.answers['tools/call'];
  puppet.answers['tools/call'] = (params) => (void puppet.ask('elicitation/create', form('Sure?')), createTask(params));
  const controller = new AbortController();
  const onElicitation = (_, { signal }) => (signals.push(signal), never());
  const call = manager.executeTool('slow', {}, { signal: controller.signal, onElicitation });
  await polled();
  await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([false]);
  controller.abort();
  expect(await codeOf(call)).toBe('ABORTED');
  await expect.poll(() => signals[0].aborted).toBe(true);
});
