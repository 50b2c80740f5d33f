import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { helper, user } from './support.js';
import { unixOnly } from '../support/platform.js';

const url = 'https://example.test/mcp';
const NODE_OPTIONS = `--import=${pathToFileURL(helper('interrupt-write.mjs')).href}`;

async function withOwnFile() {
  const { run } = user();
  const { file } = JSON.parse((await run(['add', '--user', '--json', 'first', url])).stdout);
  const text = () => readFileSync(file, 'utf8');
  return { run, file, text, names: () => Object.keys(JSON.parse(text()).mcpServers) };
}

it.each([
  ['SIGINT', 130],
  ['SIGTERM', 143],
  ['SIGKILL', null],
])('an add that gets %s leaves the file as it was, and the next one works', async (signal, code) => {
  unixOnly('signals');
  const { run, file, text, names } = await withOwnFile();
  const before = JSON.stringify({ ...JSON.parse(text()), history: 'x'.repeat(2_000_000) });
  writeFileSync(file, before);

  const stopped = await run(['add', '--user', 'second', url], { env: { NODE_OPTIONS, INTERRUPT_WITH: signal } });
  expect([stopped.code, text() === before]).toEqual([code, true]);
  // Nothing can clean up after SIGKILL, until the next edit.
  expect(readdirSync(dirname(file))).toHaveLength(signal === 'SIGKILL' ? 3 : 1);

  expect((await run(['add', '--user', 'second', url])).code).toBe(0);
  expect([names(), readdirSync(dirname(file))]).toEqual([['first', 'second'], ['mcp.json']]);
});

it("keeps what the file's own host writes during an edit", async () => {
  const { run, file, names } = await withOwnFile();
  const RIVAL_TEXT = JSON.stringify({ mcpServers: { theirs: { url } } });
  await run(['add', '--user', 'second', url], { env: { NODE_OPTIONS, RIVAL_FILE: file, RIVAL_TEXT } });
  expect(names()).toEqual(['theirs', 'second']);
});
