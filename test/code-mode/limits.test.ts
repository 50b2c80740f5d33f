import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { text } from '../support/puppet.js';
import { setUp } from './support.js';

const stubborn = (work) => `for (;;) try { ${work} } catch {}`;
const NEXT = 'return (await tools.shop.add({ a: 1, b: 2 })).sum';

it.each([
  'while (true) {}',
  stubborn('for (;;);'),
  stubborn('await (async () => { for (;;); })()'),
  'for (;;) await 0',
  '/^(a+)+$/.test("a".repeat(60) + "b")',
  'Array(2 ** 32 - 1).indexOf(1)',
  'return { toJSON() { for (;;); } }',
  '(async () => { await 0; await 0; await 0; for (;;); })(); return 1',
  'for (;;) { await tools.shop.add({ a: 1, b: 1 }); for (const end = Date.now() + 40; Date.now() < end; ); }',
])('ends %j by its timeout', async (program) => {
  const { errorOf, valueOf } = await setUp({ timeout: 500 });
  expect(await errorOf(program)).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('"timeout"') });
  expect(await valueOf(NEXT)).toBe(3);
});

it.each([
  ['memoryBytes', 'const all = []; for (;;) all.push({ a: all.length })'],
  ['memoryBytes', `const all = []; ${stubborn('all.push(new Uint8Array(1e6).fill(1))')}`],
  ['memoryBytes', 'let text = "x"; for (;;) text += text'],
  ['memoryBytes', 'new ArrayBuffer(2 ** 31 - 1)'],
  ['memoryBytes', 'await tools.shop["say-it"]({ words: "0123456789", times: 900_000 })'],
  ['memoryBytes', 'const words = "x".repeat(1e6); for (;;) tools.shop.hang({ words })'],
  ['Stack overflow', 'const f = () => f() + 1; f()'],
  ['Stack overflow', 'const f = async () => { await f(); }; await f()'],
  ['Stack overflow', 'JSON.parse("[".repeat(1e6))'],
  ['Stack overflow', 'let a = []; for (let i = 0; i < 8000; i++) a = [a]; return a'],
  ['Stack overflow', 'return eval("(".repeat(2e5) + ")".repeat(2e5))'],
  ['maxCalls', stubborn('tools.shop.hang()')],
  ['maxCalls', stubborn('await tools.shop.nothing()')],
  ['maxOutputChars', stubborn('console.log("more")')],
  ['maxOutputChars', stubborn('console.log()')],
  ['maxOutputChars', 'return "x".repeat(1e5)'],
])('ends with an error that names %s: %j', async (limit, program) => {
  const { errorOf, valueOf } = await setUp({ memoryBytes: 16 * 2 ** 20, maxCalls: 30, timeout: 50_000 });
  expect(await errorOf(program)).toMatchObject({ code: 'TOO_LARGE', message: expect.stringContaining(limit) });
  expect(await valueOf(NEXT)).toBe(3);
});

it('allows all that is within the limits', async () => {
  const { valueOf, errorOf, puppet } = await setUp({ maxCalls: 2, maxOutputChars: 10 });
  const twoCalls = 'await tools.shop.add({ a: 1, b: 1 }); await tools.shop.add({ a: 1, b: 1 });\n';
  expect(await valueOf(`${twoCalls} console.log('abc'); return 'defg'`)).toBe('defg');
  expect(await errorOf("console.log('abc'); return 'defgh'")).toMatchObject({ code: 'TOO_LARGE', logs: ['abc'] });
  expect(await errorOf(twoCalls + twoCalls)).toMatchObject({ line: 2, calls: { length: 2 } });
  expect(puppet.paramsOf('tools/call')).toHaveLength(4);
  expect(await valueOf('return new Uint8Array(60 * 2 ** 20).length')).toBe(60 * 2 ** 20);
  expect(await valueOf('for (let i = 0; i < 300; i++) new Uint8Array(1e6); return 1')).toBe(1);
  expect(await valueOf('const f = (n) => (n ? f(n - 1) + 1 : 0); return f(2000)')).toBe(2000);
});

it('refuses a program of over a million characters', async () => {
  expect(await (await setUp()).errorOf(' '.repeat(1_000_001))).toMatchObject({ code: 'TOO_LARGE' });
});

it('does not count the wait for a tool', async () => {
  const { valueOf, puppet } = await setUp({ timeout: 500 });
  puppet.answers['tools/call'] = () => sleep(1200, text('late'));
  expect(await valueOf('return tools.shop.reply()')).toBe('late');
});

it('leaves the host free while it loops, and an abort ends it and its calls', async () => {
  const { errorOf, valueOf, puppet } = await setUp({ timeout: Infinity });
  const controller = new AbortController();
  const failure = errorOf('tools.shop.hang(); for (;;);', { signal: controller.signal });
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
  expect(await valueOf(NEXT)).toBe(3);
  controller.abort('enough');
  expect(await failure).toMatchObject({ code: 'ABORTED', cause: 'enough', calls: [{ outcome: 'cancelled' }] });
  await expect.poll(() => puppet.paramsOf('notifications/cancelled')).toHaveLength(1);
  expect(await errorOf(NEXT, { signal: controller.signal })).toMatchObject({ code: 'ABORTED', calls: [] });
});

it('queues programs beyond maxConcurrent, and lets one leave the queue', async () => {
  const { errorOf, valueOf, puppet } = await setUp({ maxConcurrent: 1 });
  const [first, second] = [new AbortController(), new AbortController()];
  const running = errorOf('await tools.shop.hang()', { signal: first.signal });
  const leaving = errorOf('await tools.shop.fail()', { signal: second.signal });
  const waiting = valueOf(NEXT);
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
  second.abort();
  expect(await leaving).toMatchObject({ code: 'ABORTED', calls: [] });
  first.abort();
  expect([(await running).code, await waiting]).toEqual(['ABORTED', 3]);
  expect(puppet.paramsOf('tools/call').map(({ name }) => name)).toEqual(['hang', 'add']);
});
