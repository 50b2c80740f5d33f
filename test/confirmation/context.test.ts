import { MemoryStore, TerminalPrompt, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { describe, expect, test, vi } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { form } from '../support/puppet.js';
import { open } from './replicas.js';
import { managerWith, outcomeOf, waiting } from './support.js';

const CONTEXT = { user: 'ann', accessToken: 'token-of-ann' };

async function call(approvals, context) {
  const { manager } = await managerWith({ confirmation: approvals });
  void outcomeOf(manager.executeTool('write', {}, { context }));
}

async function ask(questions, context) {
  void questions.handler(form('Sure?'), { server: 'shop', signal: new AbortController().signal, context });
}

describe.each([
  ['WebApprovals', WebApprovals, call],
  ['WebQuestions', WebQuestions, ask],
])('%s', (_, Kind, start) => {
  async function shownWith(options, context) {
    const store = new MemoryStore();
    const written = vi.spyOn(store, 'set');
    const requests = open(Kind, { store, ...options });
    await start(requests, context);
    const [item] = await waiting(requests, 1);
    const stored = JSON.stringify(written.mock.calls);
    expect(stored).toContain(item.id);
    expect(stored).not.toContain(CONTEXT.accessToken);
    return item.context;
  }

  test('keeps the context from the page and the store', async () => {
    expect(await shownWith({}, CONTEXT)).toBeUndefined();
  });

  test('shows what showContext picks, and does not ask it about a call with no context', async () => {
    const showContext = vi.fn(({ user }) => ({ user }));
    expect(await shownWith({ showContext }, CONTEXT)).toEqual({ user: 'ann' });
    expect(await shownWith({ showContext }, undefined)).toBeUndefined();
    expect(showContext).toHaveBeenCalledOnce();
  });

  test('still waits for an answer if showContext throws', async () => {
    const { logger, warnings } = recordingLogger();
    expect(await shownWith({ showContext: ({ chat }) => chat.id, logger }, CONTEXT)).toBeUndefined();
    expect(warnings()).toEqual([expect.stringContaining('showContext')]);
  });

  test('refuses an unknown option, and a showContext that is no function', () => {
    expect(() => new Kind({ timout: 5 })).toThrow('Did you mean "timeout"?');
    expect(() => new Kind({ showContext: true })).toThrow('"showContext" to be a function');
  });
});

test('TerminalPrompt refuses an unknown option', () => {
  expect(() => new TerminalPrompt({ ouput: process.stderr })).toThrow('Did you mean "output"');
});
