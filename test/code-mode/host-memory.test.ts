import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { projectRoot } from '../support/index.js';
import { text } from '../support/puppet.js';
import { setUp } from './support.js';

/** Rejects if the host dies. */
async function outcomeOf(program: string): Promise<unknown> {
  const args = ['--max-old-space-size=256', join(projectRoot, 'test/code-mode/small-heap-host.mjs'), program];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

describe('in a host with a heap of 256 MB', { timeout: 180_000 }, () => {
  it.each([
    'await tools.big.text({ mb: 100 })',
    'await tools.big.text({ mb: 60 })',
    'await tools.big.text({ mb: 20, char: "\\u0001" })',
    'await tools.big.halves({ mb: 50 })',
    'await tools.big.data({ mb: 100 })',
    'await tools.big.captioned({ mb: 100 })',
    'await tools.big.failure({ mb: 100 }).catch(() => {})',
    'for (let i = 0; i < 30; i++) tools.big.text({ mb: 20 }); for (;;);',
    'await Promise.all(Array.from({ length: 100 }, () => tools.big.text({ mb: 10 })))',
    'const words = "x".repeat(1e7); for (;;) tools.big.hang({ words })',
    'const row = Array(1000).fill([]); await tools.big.text({ rows: Array(2000).fill(row) })',
    'for (;;) tools.big.hang()',
    'console.log("x".repeat(1e7))',
    'return "x".repeat(1e7)',
  ])('%j fails with TOO_LARGE', async (program) => {
    expect(await outcomeOf(program)).toMatchObject({ code: 'TOO_LARGE' });
  });

  it.each([
    'await tools.big.text({ mb: 20 })',
    'for (let i = 0; i < 30; i++) await tools.big.failure({ mb: 10 }).catch(() => {})',
    'for (let i = 0; i < 30; i++) await tools.big.refusal({ mb: 10 }).catch(() => {})',
    'const words = "x".repeat(1e7); for (let i = 0; i < 30; i++) await tools.big.text({ words })',
    'const name = "x".repeat(1e7); for (let i = 0; i < 30; i++) await tools.big[name]().catch(() => {})',
  ])('%j returns', async (program) => {
    expect(await outcomeOf(`${program}; return 'done'`)).toEqual({ value: 'done', logs: [] });
  });

  it('an image of 100 MB is left out', async () => {
    expect(await outcomeOf('return tools.big.image({ mb: 100 })')).toMatchObject({
      logs: [expect.stringContaining('over the limit')],
    });
  });
});

it('has 32 calls in flight, and sends the others in order', async () => {
  const { valueOf, puppet } = await setUp();
  const held: (() => void)[] = [];
  puppet.answers['tools/call'] = ({ arguments: { index } }) =>
    new Promise((resolve) => held.push(() => resolve(text(String(index)))));
  const running = valueOf('return Promise.all(Array.from({ length: 40 }, (_, index) => tools.shop.reply({ index })))');
  await expect.poll(() => held.length).toBe(32);
  held[0]!();
  await expect.poll(() => held.length).toBe(33);
  expect(puppet.paramsOf('tools/call').at(-1).arguments).toEqual({ index: 32 });
  puppet.answers['tools/call'] = ({ arguments: { index } }) => text(String(index));
  for (const answer of held) answer();
  expect(await running).toEqual(Array.from({ length: 40 }, (_, index) => String(index)));
});

it('neither sends nor lists the calls that still wait when the program fails', async () => {
  const { errorOf } = await setUp();
  const error = await errorOf('for (let i = 0; i < 5000; i++) tools.shop.hang()');
  expect(error).toMatchObject({ code: 'TOO_LARGE', calls: { length: 32 } });
});

it('lists a call without its arguments once 8 MiB are kept', async () => {
  const { errorOf } = await setUp();
  const large = 'await tools.shop["say-it"]({ padding: "x".repeat(5e6) });';
  const { calls, code } = await errorOf(`${large} ${large} await tools.shop.fail({ order: 7 })`);
  expect(code).toBe('SERVER_ERROR');
  expect(calls.map(({ args }) => args && Object.keys(args))).toEqual([['padding'], undefined, ['order']]);
});
