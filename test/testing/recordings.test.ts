import { execFile } from 'node:child_process';
import { cpSync, readFileSync, rmSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { recordCalls, replayCalls } from 'mcp-patchbay/testing';
import { describe, expect, it } from 'vitest';
import { contentOf, localServer, lockedManager, lockOf } from '../lock/support.js';
import { startTool } from '../nestjs/support.js';
import { fixture, nodeServer, officialServer, projectRoot, tempDir, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { startPuppet, text } from '../support/puppet.js';
import { symlink } from '../support/platform.js';

const newPath = () => join(tempDir(), 'recordings/calls.json');
const managerWith = async (interceptors, lock, servers, more = {}) =>
  (await lockedManager(lock, servers, { interceptors, ...more })).manager;

/** A server that answers each call with the number of calls so far. */
async function counter() {
  let count = 0;
  const puppet = await startPuppet({
    tools: ['count', 'other'],
    answers: { 'tools/call': () => text(String(++count)) },
  });
  const servers = { s: puppet.config() };
  return { puppet, servers, lock: await lockOf(servers), path: newPath() };
}

describe('a replay', () => {
  it('gives what the official servers gave, in another folder and with none of them installed', async () => {
    const configs = (folder, scriptOf) => ({
      everything: nodeServer(scriptOf('everything'), [], { env: { PLAIN_SETTING: 'a-value-of-mine' } }),
      files: { script: scriptOf('filesystem'), args: [folder] },
    });
    const run = async (manager, folder) => [
      await manager.executeTool('write_file', { path: join(folder, 'a.txt'), content: 'one' }),
      await manager.executeTool('read_text_file', { path: join(folder, 'a.txt') }),
      await manager.executeTool('read_text_file', { path: join(folder, 'missing.txt') }),
      await manager.executeTool('get-tiny-image'),
      await (await manager.startTask('get-sum', { a: 1, b: 2 })).result(),
      await manager.getPrompt('args-prompt', { city: 'Oslo' }),
      await manager.readResource('demo://resource/dynamic/text/1'),
      textOf(await manager.executeTool('get-env')).includes('a-value-of-mine'),
    ];
    const [path, here, there] = [newPath(), tempDir(), tempDir()];
    const lock = await lockOf(configs(here, officialServer));
    const live = await run(await managerWith(recordCalls(path), lock, configs(here, officialServer)), here);
    const replayed = await run(
      await managerWith(
        replayCalls(path),
        lock,
        configs(there, (name) => `not-installed/${name}.js`),
      ),
      there,
    );
    expect(replayed).toEqual(
      JSON.parse(
        JSON.stringify(live).replaceAll(JSON.stringify(here).slice(1, -1), JSON.stringify(there).slice(1, -1)),
      ),
    );
    for (const value of [basename(here), 'a-value-of-mine']) expect(readFileSync(path, 'utf8')).not.toContain(value);
  });

  it("has no server's secret, in a call to any server, and matches with another key", async () => {
    const [one, other, path] = [localServer(), localServer(), newPath()];
    const puppet = await startPuppet({
      answers: { 'tools/call': ({ arguments: data }) => Promise.reject({ code: 7, message: 'No.', data }) },
    });
    const serversOf = ({ config }) => ({ local: config, s: puppet.config() });
    const run = async (manager, { data, key }) => [
      textOf(await manager.executeTool('open', { root: data, key })),
      await manager
        .executeTool('echo', { [key]: `Bearer ${key}` })
        .catch(({ code, cause }) => [code, cause.code, cause.data]),
      (await manager.readResource(`${pathToFileURL(data).href}/a.txt`)).contents[0].text,
    ];
    const lock = await lockOf(serversOf(one));
    await run(await managerWith(recordCalls(path), lock, serversOf(one)), one);
    expect(readFileSync(path, 'utf8')).not.toContain(one.key);
    const { key, data } = other;
    expect(await run(await managerWith(replayCalls(path), lock, serversOf(other)), other)).toEqual([
      `${JSON.stringify({ root: data, key })} by ${key}`,
      ['SERVER_ERROR', 7, { [key]: `Bearer ${key}` }],
      'The text of a.',
    ]);
    expect(other.starts()).toBe(0);
  });

  it('answers a repeated call in order and then as last time, whatever the order of keys and the meta', async () => {
    const { puppet, servers, lock, path } = await counter();
    const recording = await managerWith(recordCalls(path), lock, servers);
    for (const args of [{ a: 1, b: 2 }, {}, { a: 1, b: 2 }])
      await recording.executeTool('count', args, { meta: { trace: 1 } });
    const connections = puppet.connections;
    const manager = await managerWith(replayCalls(path), lock, servers);
    const answers = [];
    for (let call = 0; call < 3; call++) {
      const result = await manager.executeTool('count', { b: 2, a: 1 }, { meta: { trace: 2 } });
      answers.push(textOf(result));
      result.content.length = 0;
    }
    expect([answers, puppet.connections]).toEqual([['1', '3', '3'], connections]);
  });

  it.each([true, false])('sends no call that was not recorded, and shows the nearest (lock: %s)', async (hasLock) => {
    const { puppet, servers, lock, path } = await counter();
    const recording = await managerWith(recordCalls(path), lock, servers);
    await recording.executeTool('other', { city: 'Olso', days: 2 });
    for (const city of ['Rome', 'Oslo', 'Paris']) await recording.executeTool('count', { city, days: 2 });
    const manager = await managerWith(replayCalls(path), hasLock ? lock : undefined, servers);
    await expect(manager.executeTool('count', { city: 'Olso', days: 2 })).rejects.toThrow(
      /has no tools\/call to "s".*The nearest is .*"count".*\n {2}params.arguments.city: "Oslo" was recorded, and now it is "Olso"$/,
    );
    expect(puppet.paramsOf('tools/call')).toHaveLength(4);
  });

  it('answers equal calls in the order in which they began', async () => {
    const { puppet, servers, lock, path } = await counter();
    let [count, release] = [0, () => {}];
    puppet.answers['tools/call'] = () =>
      ++count === 1 ? new Promise((resolve) => (release = () => resolve(text('slow')))) : text('quick');
    const recording = await managerWith(recordCalls(path), lock, servers);
    const slow = recording.executeTool('count');
    await expect.poll(() => count).toBe(1);
    await recording.executeTool('count');
    release();
    await slow;
    const manager = await managerWith(replayCalls(path), lock, servers);
    expect([textOf(await manager.executeTool('count')), textOf(await manager.executeTool('count'))]).toEqual([
      'slow',
      'quick',
    ]);
  });

  it('restores each form of a value that it hid, and hides those of servers that do not run', async () => {
    const base64 = (content) => Buffer.from(content).toString('base64');
    const args = {
      pin: 48291736,
      forms: ['Acme%20Corp', 'bare-token', 'key-of-disabled', 'key-of-unlocked', 'reproduction'],
      file: { uri: 'db://inventory/x', blob: base64('inventory rows') },
    };
    const puppet = await startPuppet({
      resources: [{ uri: 'db://inventory/x', name: 'x' }],
      answers: { 'tools/call': (params) => ({ content: [], structuredContent: params.arguments }) },
    });
    const headers = {
      pin: '48291736',
      org: 'Acme Corp',
      db: 'inventory',
      mode: 'production',
      authorization: 'Bearer bare-token',
    };
    const [path, lock] = [newPath(), await lockOf({ s: puppet.config() })];
    const run = async (interceptors) => {
      const manager = testManager({ lock, interceptors });
      await manager.initializeFromConfig({
        s: puppet.config({ headers }),
        off: { command: 'x', env: { KEY: 'key-of-disabled' }, disabled: true },
        unlocked: { command: 'x', env: { KEY: 'key-of-unlocked' } },
      });
      return [
        (await manager.executeTool('echo', args)).structuredContent,
        (await manager.readResource(args.file.uri)).contents[0].uri,
      ];
    };
    await run(recordCalls(path));
    expect(contentOf(path).calls[0].params.arguments).toEqual({
      pin: '⟦pin as number⟧',
      forms: ['⟦org in URL⟧', '⟦authorization without scheme⟧', '⟦off KEY⟧', '⟦unlocked KEY⟧', 'reproduction'],
      file: { uri: 'db://⟦db⟧/x', blob: base64('⟦db⟧ rows') },
    });
    expect(await run(replayCalls(path))).toEqual([args, args.file.uri]);
  });

  it("matches any text where it hid a function's header, and only there", async () => {
    const { puppet, lock, path } = await counter();
    const servers = { s: puppet.config({ headers: () => ({ 'x-org': 'acme-corp' }) }) };
    await (await managerWith(recordCalls(path), lock, servers)).executeTool('count', { of: 'all of acme-corp' });
    expect(readFileSync(path, 'utf8')).toContain('all of [redacted]');
    const manager = await managerWith(replayCalls(path), lock, servers);
    expect(textOf(await manager.executeTool('count', { of: 'all of acme-corp' }))).toBe('1');
    await expect(manager.executeTool('count', { of: 'none of acme-corp' })).rejects.toThrow('has no tools/call');
  });

  it("keeps tenants' answers apart", async () => {
    const { servers, lock, path } = await counter();
    const call = (pool, tenant) => pool.use(tenant, async (manager) => textOf(await manager.executeTool('count')));
    const recording = testPool({ lock, servers: () => servers, interceptors: recordCalls(path) });
    for (const tenant of ['alice', 'bob']) await call(recording, tenant);
    const pool = testPool({ lock, servers: () => servers, interceptors: replayCalls(path) });
    expect([await call(pool, 'bob'), await call(pool, 'alice')]).toEqual(['2', '1']);
    await expect(call(pool, 'carol')).rejects.toThrow('for "carol"');
  });

  it('keeps large integers exact, in the form that the caller asks for', async () => {
    const id = 2n ** 63n + 1n;
    const client = {
      name: 'ids',
      connect: async () => {},
      disconnect: async () => {},
      isConnected: () => true,
      listTools: async () => [{ name: 'next', inputSchema: { type: 'object' } }],
      callTool: async (_, args) => ({ content: [], structuredContent: { id: BigInt(args.id) + 1n } }),
    };
    const path = newPath();
    const call = async (interceptors, id, bigIntegers) =>
      (
        await testManager({ interceptors })
          .registerOnly(client)
          .executeTool('next', { id }, { server: 'ids', bigIntegers })
      ).structuredContent;
    await call(recordCalls(path), id, true);
    expect(await call(replayCalls(path), id, true)).toEqual({ id: id + 1n });
    expect(await call(replayCalls(path), id, false)).toEqual({ id: String(id + 1n) });
    await expect(call(replayCalls(path), id + 1n, true)).rejects.toThrow('has no tools/call');
  });

  it("runs the application's own tools, and opens a recording of version 1", async () => {
    const [lock, interceptors] = [fixture('lock-v1/patchbay.lock.json'), replayCalls(fixture('lock-v1/calls.json'))];
    const { manager } = await startTool(
      () => 'own',
      {},
      { lock, interceptors, servers: { shop: { command: 'not-installed' } } },
    );
    expect(textOf(await manager.executeTool('run'))).toBe('own');
    expect(textOf(await manager.executeTool('get_stock', { product: 'tea' }))).toBe('2 units');
  });
});

describe('a recording', () => {
  it("replaces an earlier run's, and adds to that of another recorder of this run", async () => {
    const { servers, lock, path } = await counter();
    cpSync(fixture('lock-v1/calls.json'), path);
    for (const names of [['count', 'other'], ['count']]) {
      const manager = await managerWith(recordCalls(path), lock, servers);
      for (const name of names) await manager.executeTool(name, { text: 'é' });
    }
    expect(contentOf(path).calls.map(({ params, result }) => [params.name, textOf(result)])).toEqual([
      ['count', '3'],
      ['other', '2'],
    ]);
  });

  it('is refused if it is missing, damaged or newer, and no other file is written over', () => {
    const path = join(tempDir(), 'calls.json');
    expect(() => replayCalls(path)).toThrow('does not exist');
    for (const [content, cause] of [
      ['{ "version": 2 }', 'Upgrade'],
      ['{ "version": 1, "calls": [{ "server": "s", "method": "m", "params": {} }] }', 'call 1 needs a "result"'],
      [readFileSync(fixture('lock-v1/patchbay.lock.json'), 'utf8'), 'no list of "calls"'],
    ]) {
      writeFileSync(path, content);
      for (const open of [replayCalls, recordCalls]) expect(() => open(path)).toThrow(cause);
    }
  });
});

it("runs the example application's tests with no server installed", async () => {
  const cwd = tempDir();
  cpSync(join(projectRoot, 'examples/testing'), cwd, { recursive: true });
  rmSync(join(cwd, 'shop-server.ts'));
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  mkdirSync(join(cwd, 'node_modules'));
  symlink(projectRoot, join(cwd, 'node_modules/mcp-patchbay'));
  symlink(join(projectRoot, 'node_modules/tsx'), join(cwd, 'node_modules/tsx'));
  const args = ['--import', 'tsx', '--test-reporter=tap', 'restock.test.ts'];
  expect((await promisify(execFile)(process.execPath, args, { cwd })).stdout).toMatch(/# pass 2\n# fail 0/);
});
