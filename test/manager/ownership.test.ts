// Whose a server's questions, logs and notifications are, when they come after the call that caused them.
import { AsyncLocalStorage } from 'node:async_hooks';
import { createMcpClient } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { eraServer } from '../eras/support.js';
import { askClient, connectPuppet, declaredTo, ERAS } from '../support/eras.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { recordingLogger, textOf } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { form, never, startPuppet, text } from '../support/puppet.js';

const SAMPLE = { messages: [], maxTokens: 1 };
const PAGE = { mode: 'url', elicitationId: 'p', url: 'https://example.com', message: 'Pay.' };
const accepting = () => vi.fn(() => ({ action: 'accept', content: {} }));
const queueOrHold = ({ arguments: { holds } }) => (holds ? never() : text('queued'));

/** Ann's call has been answered with "queued", and Bob's is open. `heard` is all that reaches his callbacks. */
async function afterAnnsCall(puppet, config = {}) {
  const { logger, entries, warnings } = recordingLogger();
  const operator = vi.fn(() => ({ action: 'decline' }));
  puppet.answers['tools/call'] = queueOrHold;
  const pool = testPool({
    logger,
    sharedServers: { s: puppet.config(config) },
    onElicitation: operator,
    onSampling: operator,
  });
  const [ann, bob] = await Promise.all([pool.get('ann'), pool.get('bob')]);
  expect(textOf(await ann.executeTool('echo'))).toBe('queued');
  const heard = collect(bob.logs$);
  const hear = (message) => (heard.push(message), { action: 'accept' });
  const options = {
    onElicitation: hear,
    onSampling: hear,
    onLog: hear,
    onNotification: hear,
    onElicitationComplete: hear,
  };
  bob.executeTool('echo', { holds: true }, options).catch(() => {});
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(2);
  return { heard, operator, entries, warnings };
}

describe('a shared handshake-era server with one channel for all calls', () => {
  it.each([undefined, 1])(
    'is told that it cannot ask, and is refused if it does (maxConcurrent %s)',
    async (maxConcurrent) => {
      const puppet = await startPuppet();
      const { heard, operator, warnings } = await afterAnnsCall(puppet, { maxConcurrent });
      const responses = await Promise.all([
        puppet.ask('elicitation/create', form("Send Ann's payment?")),
        puppet.ask('elicitation/create', PAGE),
        puppet.ask('sampling/createMessage', SAMPLE),
      ]);
      puppet.notify('notifications/elicitation/complete', { elicitationId: 'p' });
      await puppet.ask('ping');
      expect(declaredTo(puppet)).toEqual({});
      expect(responses.map(({ error }) => error?.code)).toEqual([-32601, -32601, -32601]);
      expect([heard, operator.mock.calls]).toEqual([[], []]);
      expect(warnings()[0]).toMatch(/each tenant's own/);
    },
  );

  it("still gets the pool's roots", async () => {
    const [puppet, roots] = [await startPuppet(), [{ uri: 'file:///srv' }]];
    await testPool({ sharedServers: { s: puppet.config() }, roots }).get('ann');
    expect((await puppet.ask('roots/list')).result).toEqual({ roots });
  });

  it('has the page of its error -32042 visited by the caller, but tells nobody of an id that two tenants got', async () => {
    const puppet = await startPuppet();
    puppet.answers['tools/call'] = () =>
      Promise.reject({ code: -32042, message: 'Pay.', data: { elicitations: [PAGE] } });
    const pool = testPool({ sharedServers: { s: puppet.config() } });
    const [onElicitation, onElicitationComplete] = [vi.fn(never), vi.fn()];
    for (const tenant of ['ann', 'bob']) {
      pool.use(tenant, (own) => own.executeTool('echo', {}, { onElicitation, onElicitationComplete })).catch(() => {});
    }
    await expect.poll(() => onElicitation).toHaveBeenCalledTimes(2);
    expect(onElicitation.mock.calls.map(([, { tenant }]) => tenant)).toEqual(expect.arrayContaining(['ann', 'bob']));
    puppet.notify('notifications/elicitation/complete', { elicitationId: 'p' });
    await puppet.ask('ping');
    expect(onElicitationComplete).not.toHaveBeenCalled();
  });
});

it.each([
  ['sharedServers', 'handshake', 'stdio', false],
  ['sharedServers', 'handshake', 'http', true],
  ['sharedServers', 'stateless', 'stdio', true],
  ['servers', 'handshake', 'stdio', true],
])(
  "one of the %s on the SDK, in the %s era on %s, reaches a caller's handler: %s",
  async (option, era, transport, isAsked) => {
    const configs = { s: (await eraServer(era, transport)).config };
    const [operator, onElicitation] = [accepting(), vi.fn(() => ({ action: 'decline' }))];
    const pool = testPool({ [option]: option === 'servers' ? () => configs : configs, onElicitation: operator });
    await pool.use('ann', (ann) => ann.executeTool('ask', {}, { onElicitation })).catch(() => {});
    expect([onElicitation.mock.calls.length, operator.mock.calls.length]).toEqual([Number(isAsked), 0]);
  },
);

describe.each(ERAS)('in the %s era', (era) => {
  it.each([
    ['a WebSocket', startPuppet],
    ["HTTP's standalone stream", startHttpPuppet],
  ])("a shared server's late log on %s goes to the operator's logger alone", async (_, start) => {
    const puppet = await start({ era });
    const { heard, entries } = await afterAnnsCall(puppet);
    await expect.poll(() => (puppet.streams ?? puppet.sockets).size).toBe(1);
    puppet.notify('acme/paid', { by: 'ann' });
    puppet.notify('notifications/message', { level: 'warning', logger: 'bank', data: { paid: 'ann\n' } });
    await expect
      .poll(() => entries.at(-1))
      .toMatchObject({ level: 'warn', server: 's', message: 'bank: {"paid":"ann\\n"}' });
    expect(heard).toEqual([]);
  });

  it("a shared server's log on a call's own stream goes to that call", async () => {
    const puppet = await startHttpPuppet({ era });
    puppet.answers['tools/call'] = ({ arguments: { by } }, { notify }) => {
      notify('notifications/message', { level: 'info', data: by });
      return text('done');
    };
    const pool = testPool({ sharedServers: { s: puppet.config() } });
    const logsOf = async (by) => {
      const logs = [];
      await pool.use(by, (own) => own.executeTool('echo', { by }, { onLog: ({ data }) => logs.push(data) }));
      return logs;
    };
    expect(await Promise.all(['ann', 'bob'].map(logsOf))).toEqual([['ann'], ['bob']]);
  });
});

it("gives a question on a shared server's standalone stream to the pool's handler, as no tenant's", async () => {
  const puppet = await startHttpPuppet();
  const { heard, operator } = await afterAnnsCall(puppet);
  await expect.poll(() => puppet.streams.size).toBe(1);
  expect((await puppet.ask('elicitation/create', form("Send Ann's payment?"))).result).toEqual({ action: 'decline' });
  expect([heard, operator.mock.calls[0][1]]).toEqual([[], { server: 's', signal: expect.anything() }]);
});

it("guesses nothing on a client object that two tenants' managers use", async () => {
  const puppet = await startPuppet({ answers: { 'tools/call': queueOrHold } });
  const client = createMcpClient(puppet.config(), { onElicitation: () => ({ action: 'decline' }) });
  onTestFinished(() => client.disconnect());
  const [ann, bob] = ['ann', 'bob'].map((tenant) => testManager({ tenant }).registerOnly(client));
  await Promise.all([ann.initializeAll(), bob.initializeAll()]);
  await ann.executeTool('echo');
  bob.executeTool('echo', { holds: true }, { onElicitation: accepting() }).catch(() => {});
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(2);
  expect((await puppet.ask('elicitation/create', form('For Ann'))).result).toEqual({ action: 'decline' });
});

it("takes no question in Ann's session for Bob's call, where each one's headers open a session", async () => {
  const user = new AsyncLocalStorage();
  const puppet = await startPuppet({ answers: { 'tools/call': queueOrHold } });
  const manager = testManager({ onElicitation: () => ({ action: 'decline' }) });
  const headers = () => ({ 'x-user': user.getStore() });
  await user.run('ann', () => manager.connectServer('s', puppet.config({ headers })));
  user.run('bob', () => manager.executeTool('echo', { holds: true }, { onElicitation: accepting() })).catch(() => {});
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
  const sockets = [...puppet.sockets];
  const answerOn = async (socket) => {
    puppet.sockets = new Set([socket]);
    return (await puppet.ask('elicitation/create', form('Sure?'))).result.action;
  };
  expect([await answerOn(sockets[1]), await answerOn(sockets[0])]).toEqual(['accept', 'decline']);
});

it.each([
  [['ann', 'bob'], 'decline'],
  [['ann', 'ann'], 'accept'],
])("one manager's calls by %j get %s from a server that has been seen to ask late", async (contexts, action) => {
  const options = { onElicitation: () => ({ action: 'decline' }) };
  const { manager, puppet } = await connectPuppet('handshake', { options });
  puppet.answers['tools/call'] = (params) =>
    askClient(puppet, params, 'elicitation/create', form('Sure?'), (answer) => text(answer.action));
  const call = (context) => manager.executeTool('echo', {}, { context, onElicitation: accepting() }).then(textOf);
  for (const context of contexts) expect(await call(context)).toBe('accept');
  await puppet.ask('elicitation/create', form('One more thing'));
  expect(await call(contexts[1])).toBe(action);
});

it.each(ERAS)('leaves a default out of an answer that is relayed or clears the field, in the %s era', async (era) => {
  const { manager, puppet } = await connectPuppet(era, { options: { onElicitation: accepting() } });
  const requestedSchema = { type: 'object', properties: { cc: { type: 'string', default: 'boss' } } };
  puppet.answers['tools/call'] = (params) =>
    askClient(puppet, params, 'elicitation/create', { message: '', requestedSchema }, ({ content }) =>
      text(JSON.stringify(content)),
    );
  expect(textOf(await manager.executeTool('echo'))).toBe('{"cc":"boss"}');
  expect(textOf(await manager.executeTool('echo', {}, { capabilities: { elicitation: {} } }))).toBe('{}');
  const onElicitation = () => ({ action: 'accept', content: { cc: null } });
  expect(textOf(await manager.executeTool('echo', {}, { onElicitation }))).toBe('{}');
});
