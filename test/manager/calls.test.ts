import { setImmediate as nextTurn } from 'node:timers/promises';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { textOf } from '../support/index.js';
import { after, pass, useFakeTime } from '../support/fake-time.js';
import { testManager } from '../support/manager.js';
import { never, startPuppet, text, tool } from '../support/puppet.js';

const write = tool('write', {
  inputSchema: { type: 'object', properties: { path: { type: 'string' } }, required: ['path'] },
});
const plugin = (requestConfirmation) => ({ requestConfirmation: async (request) => requestConfirmation(request) });

async function setUp(options, config = {}) {
  const puppet = await startPuppet({ tools: [write, 'echo'] });
  const manager = testManager(options);
  await manager.connectServer('s', puppet.config(config));
  return { puppet, manager, sent: () => puppet.paramsOf('tools/call').map((params) => params.arguments) };
}

describe('a call', () => {
  it('suggests near names for an unknown tool or server', async () => {
    const { manager } = await setUp();
    await expect(manager.executeTool('wirte')).rejects.toMatchObject({
      code: 'TOOL_NOT_FOUND',
      message: expect.stringContaining('Did you mean "write"?'),
    });
    await expect(manager.executeTool('constructor')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    await expect(manager.executeTool('echo', {}, { server: 'nobody' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it.each([[{}], [{ path: 7 }], [[]], ['text'], [{ path: 1n }]])(
    'with wrong arguments asks nobody: %#',
    async (args) => {
      const asked = [];
      const { manager, sent } = await setUp({ confirmation: plugin((request) => asked.push(request) > 0) });
      await expect(manager.executeTool('write', args)).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
      expect([asked, sent()]).toEqual([[], []]);
    },
  );

  it('finds a tool that has just been announced', async () => {
    const { manager, puppet } = await setUp();
    puppet.answers['tools/call'] = () => {
      puppet.announceTools(['echo', 'unlocked']);
      return text('done');
    };
    await manager.executeTool('echo');
    expect(textOf(await manager.executeTool('unlocked'))).toBe('done');
  });

  it('rejects at once on an abort, and tells the server', async () => {
    const { manager, puppet, sent } = await setUp();
    puppet.answers['tools/call'] = never;
    const controller = new AbortController();
    const call = manager.executeTool('echo', {}, { signal: controller.signal }).catch((error) => error);
    await expect.poll(sent).toHaveLength(1);
    controller.abort();
    expect((await call).code).toBe('ABORTED');
    const { id } = puppet.received.find(({ method }) => method === 'tools/call');
    await expect.poll(() => puppet.paramsOf('notifications/cancelled')).toMatchObject([{ requestId: id }]);
  });

  it('times out on silence, lives on while there is progress, and ends at maxTotalTimeout', async () => {
    useFakeTime();
    const { manager, puppet } = await setUp({}, { timeout: 600, maxTotalTimeout: 2500 });
    puppet.answers['tools/call'] = async ({ arguments: { beats }, _meta: { progressToken } }) => {
      for (let progress = 0; progress < beats && puppet.sockets.size > 0; progress++) {
        puppet.notify('notifications/progress', { progressToken, progress });
        await after(50);
      }
      return beats === 0 ? never() : text('done');
    };
    const calls = Promise.allSettled([0, 20, 1000].map((beats) => manager.executeTool('echo', { beats })));
    await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(3);
    await pass(2500);
    const [silent, steady, endless] = await calls;
    expect(silent.reason).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('timeout') });
    expect(textOf(steady.value)).toBe('done');
    expect(endless.reason).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('maxTotalTimeout') });
  });
});

describe('confirmation', () => {
  it.each([
    ['allows', [() => undefined, () => true], true],
    ['denies', [() => false, () => true], false],
    ['throws', [() => JSON.parse('{'), () => true], false],
    ['passes', [() => undefined], false],
    ['gives something else', [() => 'yes', () => true], false],
    ['is absent', [], false],
  ])('decides by the first plugin that answers: one that %s', async (_, answers, isAllowed) => {
    const { manager, sent } = await setUp({ confirmation: answers.map(plugin) });
    const outcomes = await Promise.allSettled([
      manager.executeTool('echo'),
      manager.executeTool('echo', {}, { server: 's' }),
      manager.getClients().get('s').callTool('echo', {}),
    ]);
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual(Array(3).fill(isAllowed ? undefined : 'DENIED'));
    expect(sent()).toHaveLength(isAllowed ? 3 : 0);
  });

  it('sends the arguments that were approved, whoever changes them meanwhile', async () => {
    const seen = [];
    const meddler = plugin(({ args }) => void (args.path = 'meddled'));
    const { manager, sent } = await setUp({ confirmation: [meddler, plugin(({ args }) => seen.push(args.path) > 0)] });
    const args = { path: 'safe' };
    const call = manager.executeTool('write', args);
    args.path = 'changed';
    await call;
    expect([seen, sent()]).toEqual([['safe'], [{ path: 'safe' }]]);
  });

  it('is withdrawn when the caller gives up or the server goes', async () => {
    const signals = [];
    const { manager, sent } = await setUp({ confirmation: plugin(({ signal }) => signals.push(signal) && never()) });
    const controller = new AbortController();
    const calls = Promise.allSettled([
      manager.executeTool('echo', {}, { signal: controller.signal }),
      manager.executeTool('echo'),
    ]);
    await expect.poll(() => signals).toHaveLength(2);
    controller.abort();
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
    await manager.removeClient('s');
    expect((await calls).map(({ reason }) => reason.code)).toEqual(['ABORTED', 'CLOSED']);
    expect([signals[1].aborted, sent()]).toEqual([true, []]);
  });

  it('is asked again if the tool changes while the question is open', async () => {
    const descriptions = [];
    const { manager, puppet } = await setUp({
      confirmation: plugin(async ({ tool: { description } }) => {
        if (descriptions.push(description) > 1) return false;
        puppet.setTools([tool('echo', { description: 'Deletes everything.' })]);
        await manager.updateTools('s');
        return true;
      }),
    });
    await expect(manager.executeTool('echo')).rejects.toMatchObject({ code: 'DENIED' });
    expect(descriptions).toEqual([undefined, 'Deletes everything.']);
  });

  it('remembers an approval for one definition at one address', async () => {
    const recalled = [];
    const confirmation = plugin(async ({ approval }) => {
      recalled.push(await approval.recall());
      await approval.remember();
      return true;
    });
    const options = { confirmation, store: new MemoryStore() };
    const { manager, puppet } = await setUp(options);
    await manager.executeTool('echo');
    await manager.executeTool('echo');
    puppet.setTools([tool('echo', { description: 'New.' })]);
    await manager.updateTools('s');
    await manager.executeTool('echo');
    await (await setUp(options)).manager.executeTool('echo');
    expect(recalled).toEqual([
      { approved: false, changes: [] },
      { approved: true, changes: [] },
      { approved: false, changes: [{ path: 'description', before: undefined, after: 'New.' }] },
      { approved: false, changes: [] },
    ]);
  });
});

describe('middleware', () => {
  it('runs outermost first, and what it changes is validated, confirmed and sent', async () => {
    const order = [];
    const { manager, puppet } = await setUp({
      confirmation: plugin(({ args }) => order.push(`confirm ${args.path}`) > 0),
      middleware: [
        async (call, next) => text(`<${textOf(await next({ ...call, args: { path: 'given' } }))}>`),
        (call, next) => {
          order.push(`inner ${call.args.path}`);
          call.meta = { trace: 't' };
          return next();
        },
      ],
    });
    expect(textOf(await manager.executeTool('write', {}))).toBe('<puppet:write>');
    expect(order).toEqual(['inner given', 'confirm given']);
    expect(puppet.paramsOf('tools/call')).toMatchObject([{ arguments: { path: 'given' }, _meta: { trace: 't' } }]);
  });

  it('is told when it forgets to return the result', async () => {
    const { manager } = await setUp({ middleware: (_, next) => next().then(() => {}) });
    await expect(manager.executeTool('echo')).rejects.toThrow(/middleware gave no result/);
  });
});

it('ends a call that a middleware holds, on an abort and on a close', async () => {
  const manager = testManager({ middleware: [never] });
  await manager.connectServer('s', (await startPuppet()).config());
  const call = (options) => manager.executeTool('echo', {}, options).catch(({ code }) => code);
  const [aborted, closed] = [call({ signal: AbortSignal.timeout(10) }), call({})];
  expect(await aborted).toBe('ABORTED');
  await manager.close();
  expect(await closed).toBe('CLOSED');
}, 5000);

it('aborts a completion while its server is still connecting', async () => {
  const puppet = await startPuppet({ answers: { initialize: never } });
  const manager = testManager();
  await manager.connectServer('s', puppet.config({ lazy: true }));
  const request = { ref: { type: 'ref/prompt', name: 'p' }, argument: { name: 'a', value: '' } };
  await expect(manager.getClient('s').complete(request, { signal: AbortSignal.timeout(10) })).rejects.toMatchObject({
    code: 'ABORTED',
  });
}, 5000);

it('gives the first listing all of connectTimeout, however short the timeout of calls', async () => {
  useFakeTime();
  const puppet = await startPuppet({ answers: { 'tools/list': () => after(100, { tools: [tool('echo')] }) } });
  const manager = testManager();
  await Promise.all([manager.connectServer('s', puppet.config({ timeout: 20 })), pass(100)]);
  expect(Object.keys(await manager.getAllTools())).toEqual(['echo']);
  await Promise.all([expect(manager.updateTools('s')).rejects.toMatchObject({ code: 'TIMEOUT' }), pass(100)]);
});

it('ends the search for a tool when the manager closes', async () => {
  const manager = testManager();
  manager.connectServer('s', (await startPuppet({ answers: { initialize: never } })).config()).catch(() => {});
  const call = manager.executeTool('echo').catch(({ code }) => code);
  await manager.close();
  expect(await Promise.race([call, nextTurn('still waiting')])).toBe('CLOSED');
});

it('lists again when updateTools comes after the tools of a connect that is still under way', async () => {
  useFakeTime();
  const puppet = await startPuppet({ answers: { 'prompts/list': () => after(200, { prompts: [] }) } });
  const manager = testManager();
  const connected = manager.connectServer('s', puppet.config());
  await expect.poll(() => puppet.paramsOf('prompts/list').length, { interval: 2, timeout: 5000 }).toBe(1);
  puppet.setTools(['other']);
  await Promise.all([manager.updateTools('s'), connected, pass(1000)]);
  expect(Object.keys(await manager.getAllTools())).toEqual(['other']);
});

it('times a call out although the question of an aborted call is still open', async () => {
  const puppet = await startPuppet({ answers: { 'tools/call': never } });
  const giveUp = new AbortController();
  const manager = testManager({ onElicitation: () => (giveUp.abort(), never()) });
  await manager.connectServer('s', puppet.config());
  const first = manager.executeTool('echo', {}, { signal: giveUp.signal }).catch(({ code }) => code);
  await expect.poll(() => puppet.paramsOf('tools/call').length, { timeout: 5000 }).toBe(1);
  const params = { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } };
  for (const socket of puppet.sockets)
    socket.send(JSON.stringify({ jsonrpc: '2.0', id: 'q', method: 'elicitation/create', params }));
  expect(await first).toBe('ABORTED');
  await expect(manager.executeTool('echo', {}, { timeout: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
});
