import { MemoryStore, WebQuestions } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { nodeServer, officialServer, recordingLogger, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { open } from './replicas.js';
import { outcomeOf, waiting } from './support.js';

const source = (signal = new AbortController().signal) => ({ server: 'shop', signal });
const form = (properties, required) => ({
  message: 'Well?',
  requestedSchema: { type: 'object', properties, required },
});

async function asked(request, options) {
  const questions = open(WebQuestions, options);
  const result = questions.handler(request, source());
  const [question] = await waiting(questions, 1);
  return { questions, result, question, answer: (reply) => questions.answer(question.id, reply) };
}

test("answers the reference server's form from another replica", async () => {
  const store = new MemoryStore();
  const [a, b] = [open(WebQuestions, { store }), open(WebQuestions, { store })];
  const manager = testManager({ tenant: 'acme', onElicitation: a.handler });
  await manager.connectServer('everything', nodeServer(officialServer('everything')));
  await expect.poll(() => manager.getAllTools()).toHaveProperty('trigger-elicitation-request');
  const call = manager.executeTool('trigger-elicitation-request');
  const [{ id, server, mode }] = await waiting(b, 1, 'acme');
  expect([server, mode]).toEqual(['everything', 'form']);
  await expect(b.answer(id, { action: 'accept' }, 'acme')).rejects.toThrow(/"name" is required/);
  await b.answer(id, { action: 'accept', content: { name: 'Acme', email: 'shop@example.com' } }, 'acme');
  expect(textOf(await call)).toContain('shop@example.com');
});

test.each([
  [{ type: 'string', minLength: 2, maxLength: 2 }, '🎛é', ['a', 'abc', 12, null]],
  [{ type: 'string', format: 'email' }, 'a@example.com', ['a']],
  [{ type: 'string', format: 'uri' }, 'urn:isbn:1', ['no uri']],
  [{ type: 'string', format: 'date' }, '2024-02-29', ['2025-02-29']],
  [{ type: 'string', format: 'date-time' }, '2025-01-01T10:00:00+02:00', ['2025-01-01']],
  [{ type: 'string', pattern: '^(a+)+$' }, 'aaa', [`${'a'.repeat(60)}b`]],
  [{ type: 'string', enum: ['a', 'b'] }, 'b', ['c', ['a']]],
  [{ type: 'string', oneOf: [{ const: 'a', title: 'First' }] }, 'a', ['First']],
  [{ type: 'integer', minimum: 1, maximum: 3 }, 3, [0, 4, 1.5, '2']],
  [{ type: 'number' }, 1.5, [Number.NaN, 1n]],
  [{ type: 'boolean' }, false, ['true']],
  [{ type: 'array', minItems: 1, maxItems: 1, items: { enum: ['a', 'b'] } }, ['a'], [[], ['a', 'b'], ['c'], 'a']],
  [{ type: 'array', items: { anyOf: [{ const: 'a', title: 'First' }] } }, ['a'], [['First']]],
])('checks an answer against %j, and waits for a better one', async (field, good, bad) => {
  const { answer, result } = await asked(form({ field }));
  for (const value of bad) {
    await expect(answer({ action: 'accept', content: { field: value } })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENTS',
      message: expect.stringContaining('"field" must'),
    });
  }
  await answer({ action: 'accept', content: { field: good } });
  expect(await result).toEqual({ action: 'accept', content: { field: good } });
});

test('fills in defaults, and refuses what the form does not ask for', async () => {
  const { answer, result } = await asked(
    form({ size: { type: 'integer', default: 2 }, note: { type: 'string' } }, ['size']),
  );
  const replies = [undefined, 'accept', { action: 'yes' }, { action: 'accept', content: [] }];
  for (const reply of [...replies, { action: 'accept', content: { constructor: 'x' } }]) {
    expect(await outcomeOf(answer(reply))).toBe('INVALID_ARGUMENTS');
  }
  await answer({ action: 'accept' });
  expect(await result).toEqual({ action: 'accept', content: { size: 2 } });
});

test('a field that the person has cleared reaches the server with no value', async () => {
  const store = new MemoryStore();
  const [a, b] = [open(WebQuestions, { store }), open(WebQuestions, { store })];
  const puppet = await startPuppet();
  await testManager({ onElicitation: a.handler }).connectServer('mail', puppet.config());
  const address = { type: 'string', default: 'boss@example.com' };
  const response = puppet.ask('elicitation/create', form({ to: address, cc: address }, ['to']));
  const [{ id }] = await waiting(b, 1);
  await expect(b.answer(id, { action: 'accept', content: { to: null } })).rejects.toThrow('"to" is required');
  await b.answer(id, { action: 'accept', content: { cc: null } });
  expect((await response).result).toEqual({ action: 'accept', content: { to: 'boss@example.com' } });
});

test('takes a long integer as its digits, and compares it exactly', async () => {
  const { answer, result } = await asked(form({ id: { type: 'integer', minimum: 1234567890123456789n } }));
  for (const id of [5, '1234567890123456788']) {
    await expect(answer({ action: 'accept', content: { id } })).rejects.toThrow('at least 1234567890123456789');
  }
  await answer({ action: 'accept', content: { id: '1234567890123456789' } });
  expect((await result).content).toEqual({ id: '1234567890123456789' });
});

test('sends no content with a refusal, or for a URL', async () => {
  const declined = await asked(form({ pin: { type: 'string' } }));
  await declined.answer({ action: 'decline', content: { pin: '1234' } });
  const link = await asked({
    mode: 'url',
    message: 'Pay',
    url: 'https://example.com/pay',
    elicitationId: 'e1',
    id: 'own',
  });
  await link.answer({ action: 'accept', content: { pin: '1234' } });
  expect([await declined.result, await link.result]).toEqual([{ action: 'decline' }, { action: 'accept' }]);
  expect(link.question).toMatchObject({ mode: 'url', url: 'https://example.com/pay', elicitationId: 'e1' });
  expect(link.question.id).not.toBe('own');
});

test('cancels on a timeout, an abort, too many questions, a script for a URL and close()', async () => {
  const { logger, warnings } = recordingLogger();
  const { questions, result } = await asked(form({}), { maxPending: 1, logger });
  const controller = new AbortController();
  const results = [
    result,
    questions.handler(form({}), source()),
    questions.handler({ mode: 'url', message: 'Pay', url: 'javascript:alert(1)' }, source()),
    open(WebQuestions, { timeout: 10 }).handler(form({}), source()),
    open(WebQuestions).handler(form({}), source(controller.signal)),
  ];
  controller.abort();
  questions.close();
  expect(await Promise.all(results)).toEqual(results.map(() => ({ action: 'cancel' })));
  expect(warnings()).toEqual([expect.stringMatching(/not http/), expect.stringMatching(/maxPending/)]);
});

test('leaves to the server a pattern that would be slow to compile or to match', async () => {
  const fields = {
    long: { type: 'string', pattern: '(?:a|b)*a[ab]{900}c' },
    large: { type: 'string', pattern: '[ab]{1000}'.repeat(500) },
    plain: { type: 'string', pattern: '^a$' },
  };
  const { answer, result } = await asked(form(fields));
  const content = { long: 'ab'.repeat(500_000), large: 'c' };
  await expect(answer({ action: 'accept', content: { ...content, plain: 'b' } })).rejects.toThrow('"plain" must match');
  await answer({ action: 'accept', content });
  expect(await result).toMatchObject({ action: 'accept' });
});
