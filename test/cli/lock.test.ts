import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkLock } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { connectHost, PATCHBAY } from '../gateway/support.js';
import { contentOf, localServer, lockedManager, NEW_TEXT, namesOf } from '../lock/support.js';
import { nodeServer, officialServer, tempDir } from '../support/index.js';
import { rowsOf, user } from './support.js';

const LOCK = 'patchbay.lock.json';

async function lockedProject() {
  const TEXT_FILE = join(tempDir(), 'text');
  writeFileSync(TEXT_FILE, 'Takes a note.');
  const [a, b] = [localServer({ TEXT_FILE }), localServer()];
  const servers = { a: a.config, b: b.config };
  const me = user(servers);
  expect(await me.run(['lock'])).toMatchObject({ code: 0 });
  const path = join(me.cwd, LOCK);
  return { me, a, b, servers, path, describeNote: (text) => writeFileSync(TEXT_FILE, text) };
}

describe('patchbay lock', () => {
  it('gives the three official servers the same bytes in two folders, and suits every kind of client', {
    timeout: 240_000,
  }, async () => {
    const made = [];
    for (const folder of [tempDir(), tempDir()]) {
      const servers = {
        everything: nodeServer(officialServer('everything')),
        files: nodeServer(officialServer('filesystem'), [folder]),
        memory: nodeServer(officialServer('memory'), [], { env: { MEMORY_FILE_PATH: join(folder, 'graph.jsonl') } }),
      };
      const me = user(servers);
      expect(await me.run(['lock'])).toMatchObject({ code: 0 });
      made.push({ servers, path: join(me.cwd, LOCK) });
    }
    const [{ servers, path }, other] = made;
    expect(readFileSync(path)).toEqual(readFileSync(other.path));

    const counts = [];
    for (const options of [{}, { roots: [] }, { onElicitation: () => ({ action: 'cancel' }), onSampling() {} }]) {
      const { manager, warnings } = await lockedManager(
        path,
        { everything: servers.everything },
        { lazy: true, ...options },
      );
      const locked = namesOf(manager.tools()).sort();
      await manager.getClient('everything').connect();
      await manager.updateTools('everything');
      expect([namesOf(manager.tools()).sort(), warnings()]).toEqual([locked, []]);
      expect(await checkLock(manager, { path, servers: ['everything'] })).toEqual([]);
      counts.push(locked.length);
    }
    expect(new Set(counts).size).toBe(3);
  });

  it('checks field by field, and updates one server with -s', async () => {
    const { me, b, path, describeNote } = await lockedProject();
    expect(await me.run(['lock', '--check'])).toMatchObject({ code: 0, stdout: '' });
    const before = readFileSync(path, 'utf8');
    describeNote('Takes\u001b[2J a note.');
    expect(await me.run(['lock', '--check'])).toMatchObject({
      code: 1,
      stdout: 'a: changed tools.note.definition.description\n  - "Takes a note."\n  + "Takes\\u001b[2J a note."\n',
    });
    expect(readFileSync(path, 'utf8')).toBe(before);

    const starts = b.starts();
    const { code, stdout } = await me.run(['lock', '-s', 'a', '--json']);
    expect([code, JSON.parse(stdout), b.starts()]).toMatchObject([
      0,
      [{ server: 'a', before: 'Takes a note.' }],
      starts,
    ]);
    expect(contentOf(path).servers.b).toEqual(JSON.parse(before).servers.b);
  });

  it('keeps the file if a server fails or cannot be loaded, and the entry of a disabled one', async () => {
    const { me, servers, path } = await lockedProject();
    const before = readFileSync(path, 'utf8');
    for (const [b, code] of [
      [{ command: 'not-installed' }, 1],
      [{ command: '${NOT_SET}' }, 2],
      [{ command: 'not-installed', disabled: true }, 0],
    ]) {
      me.save(join(me.cwd, 'mcp.json'), { ...servers, b });
      expect([(await me.run(['lock'])).code, readFileSync(path, 'utf8')]).toEqual([code, before]);
    }
  });

  it('refuses a config with no section of servers, and warns of a tool that differs at each start', async () => {
    const server = localServer();
    const me = user({
      a: { ...server.config, env: { ...server.config.env, TEXT_FILE: server.config.env.SPAWN_FILE } },
    });
    writeFileSync(join(me.cwd, 'typo.json'), '{ "mcpServer": 1 }');
    expect(await me.run(['lock', '-c', 'mcp.json', '-c', 'typo.json'])).toMatchObject({ code: 2 });
    expect((await me.run(['lock'])).stderr).toContain('"note" of "a" differs at each start');
  });

  it('refuses a missing or newer file before it starts a server', async () => {
    const server = localServer();
    const me = user({ a: server.config });
    expect(await me.run(['lock', '--check'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('does not exist'),
    });
    writeFileSync(join(me.cwd, 'newer.json'), '{ "version": 2 }');
    for (const command of ['lock', 'tools', 'types', 'serve'])
      expect(await me.run([command, '--lock', 'newer.json'])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('Upgrade'),
      });
    expect(server.starts()).toBe(0);
  });
});

describe('--lock', () => {
  it('lists, searches and types with nothing started, no state folder, and even no config', async () => {
    const { me, a, servers, path } = await lockedProject();
    const starts = a.starts();
    const env = { PATCHBAY_STATE_DIR: join(tempDir(), 'state') };
    const listed = async () =>
      rowsOf((await me.run(['tools', '--lock'], { env })).stdout)
        .map(([name]) => name)
        .sort();
    const all = ['b__note', 'b__open', 'note', 'open'];
    expect(await listed()).toEqual(all);
    expect((await me.run(['search', 'takes', '--lock', path], { env })).stdout).toContain('Takes a note.');
    const types = (await me.run(['types', '--lock', path], { env })).stdout;
    expect(types).toContain('b__note: {');

    me.save(join(me.cwd, 'mcp.json'), { ...servers, b: { command: '${NOT_SET}' } });
    expect(await listed()).toEqual(all);
    rmSync(join(me.cwd, 'mcp.json'));
    expect(await listed()).toEqual(all);
    me.save(join(me.cwd, 'mcp.json'), servers);
    const untrusted = { env: { ...env, PATCHBAY_TRUST: '' } };
    expect(await me.run(['types', '--lock'], untrusted)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('b__note: {'),
    });
    expect(await me.run(['call', 'note', '--lock'], untrusted)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('not trusted'),
    });
    expect((await me.run(['tools', '--lock', 'note'])).stderr).toContain('put --lock last');
    expect([a.starts(), existsSync(env.PATCHBAY_STATE_DIR)]).toEqual([starts, false]);
  });

  it('refuses a server that the file lacks, and a changed tool also while "up" runs', async () => {
    const { me, servers, describeNote } = await lockedProject();
    describeNote(NEW_TEXT);
    await me.up();
    const { code, stdout } = await me.run(['call', 'note', '--json', '--lock']);
    expect([code, JSON.parse(stdout).code]).toEqual([1, 'LOCK_MISMATCH']);
    me.save(join(me.cwd, 'mcp.json'), { ...servers, c: servers.b });
    expect(await me.run(['tools', '--lock'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no server "c"'),
    });
  });

  it('serves the locked tools, and withholds a changed one from the host', async () => {
    const { me, a, path, describeNote } = await lockedProject();
    describeNote(NEW_TEXT);
    const starts = a.starts();
    const args = [
      PATCHBAY,
      'serve',
      '--lazy',
      '--lock',
      path,
      '-c',
      join(me.cwd, 'mcp.json'),
      '--state-dir',
      tempDir(),
    ];
    const { client } = await connectHost('handshake', { command: process.execPath, args });
    expect([(await client.listTools()).tools.length, a.starts()]).toEqual([4, starts]);
    const results = [await client.callTool({ name: 'note' }), await client.callTool({ name: 'note' })];
    expect(results).toMatchObject(
      results.map(() => ({ isError: true, content: [{ text: expect.stringContaining('withheld') }] })),
    );
    const { tools } = await client.listTools();
    expect(namesOf(tools).sort()).toEqual(['b__note', 'b__open', 'open']);
    expect(JSON.stringify([results, tools])).not.toContain(NEW_TEXT);
  });
});
