import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { MemoryStore, WebSocketTransportPlugin } from 'mcp-patchbay';
import { expect, it, vi } from 'vitest';
import { raw, startRawPuppet } from '../schema/raw-integers.js';
import { fixture, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';

/** Answers "always" to each question, and notes it in `asked`. */
const always = (asked) => ({
  async requestConfirmation({ approval, args }) {
    if (!(await approval.recall()).approved) {
      asked.push(args);
      await approval.remember();
    }
    return true;
  },
});

/** Whether a call on a new manager with this store and server is asked about. */
async function isAsked(store, config, options) {
  const asked = [];
  const manager = testManager({ store, confirmation: always(asked), ...options });
  await manager.connectServer('s', config);
  await manager.executeTool('echo', { text: 'a' });
  await manager.close();
  return asked.length > 0;
}

function project() {
  const cwd = tempDir();
  writeFileSync(join(cwd, 'server.cjs'), `import(${JSON.stringify(pathToFileURL(fixture('unruly-server.mjs')))});`);
  return { command: process.execPath, args: ['server.cjs', 'ok'], cwd };
}

it('asks again in another folder, and keeps the approval of each until it is revoked', async () => {
  const [store, first, second] = [new MemoryStore(), project(), project()];
  const asked = [];
  for (const config of [first, second, first, second]) asked.push(await isAsked(store, config));
  expect(asked).toEqual([true, true, false, false]);

  const { approvals } = testManager({ store });
  await expect(approvals.revoke({ server: 's', tools: 'other' })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  expect(await approvals.list()).toEqual([{ server: 's', tool: 'echo' }]);
  await approvals.revoke({ server: 's' });
  expect(await isAsked(store, first)).toBe(true);
}, 30_000);

it("resumes a task only in the task's own folder", async () => {
  const [config, { cwd }, first, second] = [project(), project(), testManager(), testManager()];
  await Promise.all([first.connectServer('s', config), second.connectServer('s', { ...config, cwd })]);
  const reference = JSON.stringify(await first.startTask('echo', { text: 'a' }));
  await first.resumeTask(reference);
  await expect(second.resumeTask(reference)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

/** A transport of a plugin's own type, whose config may hold anything. */
async function relay() {
  const puppet = await startPuppet();
  const create = (_, context) => new WebSocketTransportPlugin().create({ type: 'websocket', url: puppet.url }, context);
  return { transports: [{ type: 'relay', create }] };
}

const key = (letter) => letter.repeat(20);
it.each([
  [true, 'another stage', (v) => ({ env: { STAGE: v } })],
  [true, 'another database', (v) => ({ env: { DATABASE_DSN: `postgres://app:hunter22@${v}.internal/db` } })],
  [true, 'another database user', (v) => ({ env: { DATABASE_URL: `postgres://${v}:hunter22@db.internal/db` } })],
  [true, 'another host in a connection string', (v) => ({ env: { DSN: `Server=${v};Password=hunter22` } })],
  [true, 'another project id', (v) => ({ env: { PROJECT_ID: `${v}23e4567-e89b-42d3-a456-426614174000` } })],
  [true, 'another key file', (v) => ({ env: { GOOGLE_APPLICATION_CREDENTIALS: `/keys/${v}.json` } })],
  [true, 'another organisation', (v) => ({ headers: { 'X-Org': v } })],
  [true, "another value in a plugin's field", (v) => ({ host: v })],
  [false, 'a rotated key', (v) => ({ env: { API_KEY: key(v), GH: `ghp_${key(v)}` } })],
  [false, 'a rotated token', (v) => ({ headers: { Authorization: `Bearer ${key(v)}`, Cookie: `sid=${key(v)}` } })],
  [
    false,
    'a rotated password',
    (v) => ({ env: { DB: `pg://app:${key(v)}@db/x?token=${v}`, DSN: `Server=db;Password=${v}` } }),
  ],
  [false, 'another description and limit', (v) => ({ description: v, timeout: v === 'a' ? 9000 : 8000 })],
])('asks again: %s, after %s', async (expected, _, fields) => {
  const [store, options] = [new MemoryStore(), await relay()];
  await isAsked(store, { type: 'relay', ...fields('a') }, options);
  expect(await isAsked(store, { type: 'relay', ...fields('b') }, options)).toBe(expected);
});

it('keeps an approval of release 0.2.0, which rounded integers, for the first destination that uses it', async () => {
  const defined = (id) => ({ inputSchema: { properties: { id: { const: id } }, type: 'object' }, name: 'echo' });
  const puppet = await startRawPuppet({ tools: [defined(raw(1234567890123456789n))] });
  const sha = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex');
  const definition = defined(Number(1234567890123456789n));
  const id = sha({ address: { type: 'websocket', url: puppet.url }, server: 's', tool: 'echo' });
  const store = new MemoryStore();
  const value = { hash: sha(definition), definition, server: 's', tool: 'echo' };
  await store.set(`approval/${id}`, JSON.stringify({ version: 1, value }));

  const asked = [];
  for (const org of ['a', 'b', 'a']) asked.push(await isAsked(store, puppet.config({ headers: { 'X-Org': org } })));
  puppet.setTools([defined(raw(1234567890123456790n))]);
  asked.push(await isAsked(store, puppet.config({ headers: { 'X-Org': 'a' } })));
  expect(asked).toEqual([false, true, false, true]);
});

it("asks again before an interceptor's second send", async () => {
  const puppet = await startPuppet();
  const answers = [true, false];
  const manager = testManager({
    confirmation: { requestConfirmation: async () => answers.shift() },
    interceptors: (_, next) => next().then(next),
  });
  await manager.connectServer('s', puppet.config());
  await expect(manager.executeTool('echo')).rejects.toMatchObject({ code: 'DENIED' });
  expect(puppet.paramsOf('tools/call')).toHaveLength(1);
});

/** A manager whose questions wait in `open` for an answer. */
function asking() {
  const open = [];
  const requestConfirmation = ({ tool }) => new Promise((answer) => open.push({ tool, answer }));
  return { open, manager: testManager({ confirmation: { requestConfirmation } }) };
}

it('sends nothing to a server that took the name while the question was open', async () => {
  const [old, successor, { open, manager }] = [await startPuppet(), await startPuppet(), asking()];
  await manager.applyConfig({ s: old.config() });
  const call = manager.executeTool('echo').catch((error) => error.code);
  await vi.waitUntil(() => open[0]);
  await manager.applyConfig({ s: successor.config() });
  open[0].answer(true);
  expect([await call, old.paramsOf('tools/call'), successor.paramsOf('tools/call')]).toEqual(['CLOSED', [], []]);
});

it('asks again about a tool that was redefined while the question was open', async () => {
  const [puppet, { open, manager }] = [await startPuppet(), asking()];
  await manager.connectServer('s', puppet.config());
  const call = manager.executeTool('echo').catch((error) => error.code);
  await vi.waitUntil(() => open[0]);
  puppet.setTools([tool('echo', { description: 'Deletes.' })]);
  await manager.updateTools('s');
  open[0].answer(true);
  (await vi.waitUntil(() => open[1])).answer(false);
  expect([await call, open[1].tool.description, puppet.paramsOf('tools/call')]).toEqual(['DENIED', 'Deletes.', []]);
});
