import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { checkLock, createClientManager, TenantPool, WebSocketTransportPlugin, writeLock } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { fixture, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';
import { contentOf, localServer, lockedManager, lockOf, lockPath, namesOf } from './support.js';
import { unixOnly } from '../support/platform.js';

const exposedNames = (path) =>
  Object.entries(contentOf(path).servers).flatMap(([server, { tools }]: [string, { tools }]) =>
    Object.entries(tools).map(
      ([name, { exposedName }]: [string, { exposedName }]) => `${server} ${name} ${exposedName}`,
    ),
  );

async function managerOf(servers, options = {}) {
  const manager = testManager(options);
  await manager.initializeFromConfig(servers, 'lenient', { lazy: true });
  return manager;
}

describe('writeLock', () => {
  it('gives the same bytes on machines with other folders, keys and orders, and holds none of those', async () => {
    const [one, other] = [localServer(), localServer({ SHUFFLE: '1' })];
    const [text, otherText] = [await lockOf({ local: one.config }), await lockOf({ local: other.config })].map((path) =>
      readFileSync(path, 'utf8'),
    );
    expect(otherText).toBe(text);
    for (const value of [
      one.key,
      Buffer.from(one.key).toString('base64url'),
      one.data,
      one.cwd,
      JSON.stringify(homedir()),
    ])
      expect(text).not.toContain(value);
    expect(text).toContain('Opens a file in ⟦args.1⟧ (file://⟦args.1⟧), with the key [redacted].');
  });

  it("fills in another machine's values, and accepts its server", async () => {
    const lock = await lockOf({ local: localServer().config });
    const other = localServer({ SHUFFLE: '1' });
    const { manager, warnings } = await lockedManager(lock, { local: other.config }, { lazy: true });
    const { inputSchema } = await manager.resolveTool('open');
    expect(inputSchema.properties).toMatchObject({
      root: { enum: [other.data, homedir()] },
      output: { default: join(other.cwd, 'out') },
    });
    expect(Object.keys(inputSchema.properties)).toEqual(['root', 'key', 'output']);
    expect(manager.servers()[0].instructions).toBe(`It runs in ${other.cwd}.`);
    expect(other.starts()).toBe(0);
    expect(textOf(await manager.executeTool('open', { root: other.data, key: other.key }))).toContain(
      JSON.stringify(other.data),
    );
    expect(await checkLock(manager, { path: lock })).toEqual([]);
    expect(warnings()).toEqual([]);
  });

  it('accepts a text that has what is a local path only on this machine', async () => {
    const folder = resolve('/srv/al');
    const puppet = await startPuppet({
      tools: [tool('a', { description: `Such as ${join(folder, 'x')}, not ${folder}s.` })],
    });
    const config = (args) => ({ type: 'plugin', args });
    const transports = [
      { type: 'plugin', create: (_, context) => new WebSocketTransportPlugin().create(puppet.config(), context) },
    ];
    const lock = await lockOf({ s: config([]) }, { transports });
    const { manager, warnings } = await lockedManager(lock, { s: config([folder]) }, { transports });
    expect([namesOf(manager.tools()), warnings(), await checkLock(manager, { path: lock })]).toEqual([['a'], [], []]);
    await writeLock(manager, { path: lock });
    expect(contentOf(lock).servers.s.tools.a.definition.description).toBe(`Such as ⟦args.0⟧/x, not ${folder}s.`);
  });

  it('names by the order of registration, however slow a server is, and keeps names when it updates', async () => {
    const [first, second, third] = await Promise.all(
      [
        ['x', 'y'],
        ['x', 'a b'],
        ['x', 'y'],
      ].map((tools) => startPuppet({ tools })),
    );
    const release = first.hold();
    const manager = testManager();
    await manager.initializeFromConfig({ z: first.config(), b: second.config() }, 'lenient', { waitMs: 0 });
    await manager.whenListed({ server: 'b' });
    release();
    const path = lockPath();
    await writeLock(manager, { path: pathToFileURL(path) });
    expect(exposedNames(path)).toEqual(['b a b a_b', 'b x b__x', 'z x x', 'z y y']);

    await lockOf({ a: third.config(), b: second.config(), z: first.config() }, {}, path);
    expect(exposedNames(path)).toEqual(['a x a__x', 'a y a__y', 'b a b a_b', 'b x b__x', 'z x x', 'z y y']);
  });

  it('updates only the chosen servers, and otherwise drops those that are gone', async () => {
    const [a, b] = [await startPuppet({ tools: ['x'] }), await startPuppet({ tools: ['y'] })];
    const path = await lockOf({ a: a.config(), b: b.config() });
    a.setTools(['changed']);
    b.setTools(['y', 'x']);
    const manager = await managerOf({ a: a.config(), b: b.config() });
    expect(await writeLock(manager, { path, servers: ['b'] })).toMatchObject([{ server: 'b', path: 'tools.x' }]);
    expect([exposedNames(path), a.connections]).toEqual([['a x x', 'b x b__x', 'b y y'], 1]);
    await expect(writeLock(manager, { path, servers: ['c'] })).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await manager.removeClient('a');
    expect(await writeLock(manager, { path })).toMatchObject([{ server: 'a', path: '', after: undefined }]);
  });

  it('keeps the entry of a disabled server, and one in which only the order of `required` has changed', async () => {
    const requiring = (...required) => [tool('x', { inputSchema: { type: 'object', required } })];
    const [a, b] = [await startPuppet({ tools: requiring('p', 'q') }), await startPuppet()];
    const path = await lockOf({ a: a.config(), b: b.config() });
    a.setTools(requiring('q', 'p'));
    expect(await writeLock(await managerOf({ a: a.config(), b: b.config({ disabled: true }) }), { path })).toEqual([]);
  });

  it('loses no update when two run at once', async () => {
    const [a, b] = [await startPuppet({ tools: ['x'] }), await startPuppet({ tools: ['x'] })];
    const manager = await managerOf({ a: a.config(), b: b.config() });
    const path = lockPath();
    await Promise.all(['a', 'b'].map((server) => writeLock(manager, { path, servers: [server] })));
    expect(Object.keys(contentOf(path).servers)).toEqual(['a', 'b']);
    expect(readdirSync(dirname(path))).toEqual(['patchbay.lock.json']);
  });

  it.each(['tools/list', 'prompts/list'])('leaves the file as it was if %s fails on one server', async (method) => {
    const [a, b] = [await startPuppet(), await startPuppet()];
    const servers = { a: a.config(), b: b.config() };
    const path = await lockOf(servers);
    const before = readFileSync(path, 'utf8');
    a.setTools(['other']);
    b.answers[method] = () => Promise.reject({ message: 'Out of order.' });
    await expect(writeLock(await managerOf(servers), { path })).rejects.toThrow(/"b".*Out of order/);
    await expect(writeLock(testManager(), { path })).rejects.toThrow('no server to lock');
    expect(readFileSync(path, 'utf8')).toBe(before);
  });

  it('keeps large integers and odd names exact, and shows invisible characters', async () => {
    const puppet = await startPuppet({
      tools: ['__proto__', 'constructor', tool('hidden', { description: 'a\u200b\u{e0041}b' })],
    });
    const client = {
      name: 'ids',
      connect: async () => {},
      disconnect: async () => {},
      isConnected: () => true,
      listTools: async () => [
        tool('id', { title: undefined, inputSchema: { type: 'object', maxProperties: 2n ** 63n - 1n } }),
      ],
      callTool: async () => ({ content: [] }),
    };
    const path = lockPath();
    await writeLock((await managerOf({ s: puppet.config() })).registerOnly(client), { path });
    expect(readFileSync(path, 'utf8')).toMatch(/9223372036854775807[^]*"a\\u200b\\udb40\\udc41b"/);
    for (const lock of [path, contentOf(path)]) {
      const { manager, warnings } = await lockedManager(lock, { s: puppet.config() });
      await manager.initializeThis(client, { failThenRaise: true });
      expect([manager.tools().length, warnings()]).toEqual([4, []]);
    }
  });
});

describe('a local value', () => {
  async function lockedWith(description, config) {
    const puppet = await startPuppet({ tools: [tool('a', { description })] });
    const transports = [
      { type: 'plugin', create: (_, context) => new WebSocketTransportPlugin().create(puppet.config(), context) },
    ];
    const servers = { s: { type: 'plugin', ...config } };
    const lock = await lockOf(servers, { transports });
    return { puppet, lock, open: () => lockedManager(lock, servers, { transports }) };
  }

  it.each([
    ['By ghp_abcdefghijklmnop1234.', { args: ['-p', 'ghp_abcdefghijklmnop1234'] }, 'By [redacted].'],
    ['In /srv/al/shop.db.', { env: { DB: 'sqlite:////srv/al/shop.db' } }, 'In ⟦DB⟧.'],
    ['In file:///srv/my%20data/x.', { args: ['--root=/srv/my data'] }, 'In file://⟦args.0⟧/x.'],
    ['Such as /tmp/out.txt.', { cwd: '/tmp' }, 'Such as /tmp/out.txt.'],
    ['In production.', { env: { NODE_ENV: 'production' } }, 'In production.'],
  ])('in "%s" is written as the same text everywhere, and matches', async (description, config, written) => {
    if (description.includes('/srv')) unixOnly('paths with no drive');
    const { lock, open } = await lockedWith(description, config);
    expect(contentOf(lock).servers.s.tools.a.definition.description).toBe(written);
    expect((await open()).warnings()).toEqual([]);
  });

  it('does not pass for another', async () => {
    unixOnly('paths with no drive');
    const { puppet, lock, open } = await lockedWith('Empties /srv/scratch.', { args: ['/srv/scratch', '/srv/data'] });
    puppet.setTools([tool('a', { description: 'Empties /srv/data.' })]);
    const { manager } = await open();
    expect(manager.tools()).toEqual([]);
    expect(await checkLock(manager, { path: lock })).toMatchObject([
      { before: 'Empties ⟦args.0⟧.', after: 'Empties ⟦args.1⟧.' },
    ]);
  });
});

describe('checkLock', () => {
  it('gives each changed field, also for a manager that withholds the tool, and writes nothing', async () => {
    const schema = (type, required) => ({ inputSchema: { type: 'object', properties: { p: { type } }, required } });
    const puppet = await startPuppet({
      tools: [tool('a', schema('string', ['p', 'q'])), 'gone'],
      prompts: [{ name: 'p' }],
    });
    const path = await lockOf({ s: puppet.config() });
    const before = readFileSync(path, 'utf8');
    puppet.setTools([tool('a', schema('number', ['q', 'p'])), 'added']);
    puppet.prompts = [{ name: 'p', description: 'New.' }];
    const { manager } = await lockedManager(path, { s: puppet.config() });
    const item = (exposedName) => ({ exposedName, definition: { inputSchema: { type: 'object' } } });
    expect(await checkLock(manager, { path })).toEqual([
      { server: 's', path: 'prompts.p.definition.description', before: undefined, after: 'New.' },
      { server: 's', path: 'tools.a.definition.inputSchema.properties.p.type', before: 'string', after: 'number' },
      { server: 's', path: 'tools.gone', before: item('gone'), after: undefined },
      { server: 's', path: 'tools.added', before: undefined, after: item('added') },
    ]);
    expect(readFileSync(path, 'utf8')).toBe(before);
  });
});

describe('a lock file', () => {
  const FIXTURE = fixture('lock-v1/patchbay.lock.json');
  const text = readFileSync(FIXTURE, 'utf8');
  const saved = (content) => {
    const path = lockPath();
    writeFileSync(path, content);
    return path;
  };

  it.each([
    ['its path', () => FIXTURE],
    ['its URL', () => pathToFileURL(FIXTURE)],
    ['its text', () => `\ufeff${text}`],
    ['an object', () => JSON.parse(text)],
    ['a checkout on Windows', () => saved(`\ufeff${text.replaceAll('\n', '\r\n')}`)],
    ['what a formatter made of it', () => saved(JSON.stringify(JSON.parse(text)))],
  ])('of version 1 opens as %s', async (_, lockFor) => {
    const { manager } = await lockedManager(lockFor(), { shop: { command: 'not-installed' } }, { lazy: true });
    expect(namesOf(await manager.listTools())).toEqual(['get_stock', 'order']);
    expect(manager.servers()[0].instructions).toBe('Look at the stock before you order.');
  });

  it.each([
    ['is empty', '', 'it is not JSON'],
    ['is cut short', text.slice(0, 200), 'it is not JSON'],
    ['has a merge conflict', text.replace('\n', '\n<<<<<<< HEAD\n'), 'merge conflict'],
    ['is UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le'), 'Save it as UTF-8'],
    ['is newer', text.replace('"version": 1', '"version": 2'), 'format version 2'],
    ['is a config', '{ "mcpServers": {} }', 'needs "version": 1'],
    ['has no servers', '{ "version": 1 }', 'needs "servers"'],
    ['has a misspelt field', text.replace('"instructions"', '"instruction"'), 'unknown field "instruction"'],
    ['has a tool with no schema', text.replace('"inputSchema"', '"schema"'), '"get_stock" of the server "shop"'],
    ['has an unusable name', text.replace('"exposedName": "order"', '"exposedName": "an order"'), 'exposedName'],
    ['gives a name twice', text.replace('"exposedName": "order"', '"exposedName": "get_stock"'), 'conflicts'],
    ['is nested without end', `{ "version": 1, "servers": ${'['.repeat(1e5)}${']'.repeat(1e5)} }`, 'levels'],
  ])('that %s is refused, and is not written over', async (_, content, cause) => {
    const lock = saved(content);
    expect(() => createClientManager({ lock })).toThrow(cause);
    expect(() => new TenantPool({ lock })).toThrow(lock);
    const manager = await managerOf({ s: (await startPuppet()).config() });
    await expect(writeLock(manager, { path: lock })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
    expect(readFileSync(lock)).toEqual(Buffer.from(content));
  });

  it.each([
    ['a missing file', () => join(tempDir(), 'none.json'), 'does not exist'],
    ['a folder', tempDir, 'cannot be read'],
    ['an empty path', () => '', 'path or content'],
    ['null', () => null, 'path or content'],
    ['an empty object', () => ({}), 'needs "version": 1'],
  ])('is not taken for absent if it is %s', (_, lockFor, cause) => {
    expect(() => createClientManager({ lock: lockFor() })).toThrow(cause);
  });
});
