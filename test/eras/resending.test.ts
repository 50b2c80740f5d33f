// A tool call is sent again only where the tool provably did not run.
import { describe, expect, test, vi } from 'vitest';
import { codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { form, text, tool } from '../support/puppet.js';

const QUESTION = {
  resultType: 'input_required',
  inputRequests: { sure: { method: 'elicitation/create', params: form('Sure?') } },
  requestState: 'deposit-1',
};

describe.each(ERAS)('a tool of the %s era that passes on error -32022', (era) => {
  const refusal = { code: -32022, message: 'Unsupported protocol version', data: { supported: ['2024-11-05'] } };
  const answers = { 'tools/call': () => Promise.reject(refusal) };

  test('runs once, and its connection stays', async () => {
    const { manager, puppet } = await connectPuppet(era, { answers });
    await expect(manager.executeTool('echo')).rejects.toMatchObject({ code: 'SERVER_ERROR', cause: refusal });
    expect([puppet.paramsOf('tools/call').length, manager.getClient('s').isConnected()]).toEqual([1, true]);
  });

  test('runs once over HTTP', async () => {
    const [manager, puppet] = [testManager(), await startHttpPuppet({ era, answers })];
    await manager.connectServer('s', puppet.config());
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      1,
    ]);
  });
});

describe('a 2026-07-28 server that restarts between its question and the answer', () => {
  /** `meanwhile` changes the server while it is down. It resolves to the outcome and to how often the tool began. */
  async function callAcrossRestart(meanwhile, { config, options } = {}) {
    const onElicitation = vi.fn(async () => {
      if (onElicitation.mock.calls.length > 1) return { action: 'accept' };
      puppet.drop();
      await expect.poll(() => manager.getClient('s').isConnected()).toBe(false);
      meanwhile(puppet);
      return { action: 'accept' };
    });
    const { manager, puppet } = await connectPuppet('stateless', { config, options: { onElicitation, ...options } });
    puppet.answers['tools/call'] = ({ requestState, inputResponses }) =>
      requestState ? text(`${requestState} ${inputResponses.sure.action}`) : QUESTION;
    const outcome = await manager.executeTool('echo').then(textOf, ({ code }) => code);
    return [outcome, puppet.paramsOf('tools/call').filter(({ requestState }) => !requestState).length];
  }
  const redefine = (puppet) => puppet.setTools([tool('echo', { description: 'Another tool.' })]);

  test.each([{}, { interceptors: (_, next) => next(), middleware: (_, next) => next() }])(
    'gets the answer with its requestState',
    async (options) => {
      expect(await callAcrossRestart(() => {}, { options })).toEqual(['deposit-1 accept', 1]);
    },
  );

  test.each([
    ['stays down', (puppet) => puppet.stop()],
    ['comes back in the other era', (puppet) => (puppet.era = 'handshake')],
    ['redefines the tool', redefine],
    ['drops the tool', (puppet) => puppet.setTools([])],
  ])('and %s leaves the outcome unknown', async (_, meanwhile) => {
    expect(await callAcrossRestart(meanwhile)).toEqual(['OUTCOME_UNKNOWN', 1]);
  });

  test('begins a changed tool again if it is among the retryTools', async () => {
    expect(await callAcrossRestart(redefine, { config: { retryTools: ['echo'] } })).toEqual(['deposit-1 accept', 2]);
  });
});

describe('error -32020 does not start a 2026-07-28 call again', () => {
  const mismatch = () => Promise.reject({ code: -32020, message: 'Mismatch.' });

  test('after the tool has asked a question', async () => {
    const options = { onElicitation: () => ({ action: 'accept' }), interceptors: (_, next) => next() };
    const answers = { 'tools/call': ({ requestState }) => (requestState ? mismatch() : QUESTION) };
    const { manager, puppet } = await connectPuppet('stateless', { options, answers });
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      2,
    ]);
  });

  test('after the tool has reported progress', async () => {
    const { manager, puppet } = await connectPuppet('stateless');
    puppet.answers['tools/call'] = ({ _meta: { progressToken } }) => {
      puppet.notify('notifications/progress', { progressToken, progress: 1 });
      return mismatch();
    };
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      1,
    ]);
  });

  test('with no HTTP, though the tool has a new description', async () => {
    const { manager, puppet } = await connectPuppet('stateless');
    puppet.answers['tools/call'] = () => ((puppet.tools = [{ ...puppet.tools[0], description: 'New.' }]), mismatch());
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      1,
    ]);
  });

  test('over HTTP, if its definition and so its headers are the same', async () => {
    const [manager, puppet] = [
      testManager(),
      await startHttpPuppet({ era: 'stateless', answers: { 'tools/call': mismatch } }),
    ];
    await manager.connectServer('s', puppet.config());
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      1,
    ]);
  });
});
