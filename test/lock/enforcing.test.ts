import { AsyncLocalStorage } from 'node:async_hooks';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createMcpClient, ServerManager } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { recordingLogger, tempDir, textOf } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { never, startPuppet, tool } from '../support/puppet.js';
import { contentOf, lockedManager, lockOf, NEW_TEXT, namesOf } from './support.js';

const MISMATCH = { code: 'LOCK_MISMATCH', server: 's' };
const read = (more = {}) =>
  tool('read', { description: 'Reads a note.', annotations: { readOnlyHint: true }, ...more });

async function lockedPuppet(fields = {}) {
  const puppet = await startPuppet({ tools: [read(), 'other'], prompts: [{ name: 'hello' }], ...fields });
  const servers = { s: puppet.config() };
  const lock = await lockOf(servers);
  puppet.connections = 0;
  return { puppet, servers, lock };
}

describe('a lazy server', () => {
  it('is listed and searched with nothing started and nothing stored', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const stateDir = join(tempDir(), 'state');
    const { manager } = await lockedManager(lock, servers, { lazy: true, stateDir });
    expect(Object.keys(await manager.getAllTools())).toEqual(['other', 'read']);
    expect(await manager.listAllPrompts()).toEqual(['hello']);
    expect((await manager.searchTools('note'))[0].tool.name).toBe('read');
    await expect(manager.executeTool('unknown')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(puppet.connections).toBe(0);
    expect(textOf(await manager.executeTool('read'))).toBe('puppet:read');
    await manager.close();
    expect(existsSync(stateDir)).toBe(false);
  });

  it('is started for its resources, which no lock has', async () => {
    const { servers, lock } = await lockedPuppet({ resources: [{ uri: 'note://a', name: 'a' }] });
    expect(await (await lockedManager(lock, servers, { lazy: true })).manager.listAllResources()).toEqual(['note://a']);
    const { manager } = await lockedManager(lock, servers, { lazy: true });
    expect((await manager.readResource('note://a')).contents).toHaveLength(1);
  });

  it('is not listed from a cache that has other text', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const stateDir = tempDir();
    puppet.setTools([read({ description: NEW_TEXT })]);
    const unlocked = testManager({ stateDir });
    await unlocked.initializeFromConfig(servers);
    await unlocked.close();
    const { manager } = await lockedManager(lock, servers, { lazy: true, stateDir });
    expect((await manager.resolveTool('read')).description).toBe('Reads a note.');
  });

  it('follows the filters of its config', async () => {
    const { servers, lock } = await lockedPuppet();
    const { manager } = await lockedManager(lock, { s: { ...servers.s, excludeTools: ['r*'] } }, { lazy: true });
    expect(namesOf(await manager.listTools())).toEqual(['other']);
  });
});

describe('names', () => {
  it("are the file's, whatever the order, the naming option and the servers that are missing", async () => {
    const [a, b] = [await startPuppet({ label: 'a' }), await startPuppet({ label: 'b' })];
    const lock = contentOf(await lockOf({ a: a.config(), b: b.config() }));
    lock.servers.b.tools.echo.exposedName = 'shout';
    const { manager, warnings } = await lockedManager(lock, { b: b.config() }, { naming: 'qualified' });
    await expect(manager.executeTool('echo')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    await manager.connectServer('a', a.config());
    expect([textOf(await manager.executeTool('echo')), textOf(await manager.executeTool('shout'))]).toEqual([
      'a:echo',
      'b:echo',
    ]);
    expect(warnings()).toEqual([]);
  });

  it('do not wait for a slow server', async () => {
    const [a, b] = [await startPuppet({ label: 'a' }), await startPuppet()];
    const servers = { a: a.config(), b: b.config() };
    const manager = testManager({ lock: await lockOf(servers) });
    const release = a.hold();
    const started = manager.initializeFromConfig(servers);
    await expect.poll(() => namesOf(manager.tools())).toEqual(['b__echo']);
    const calling = manager.executeTool('echo');
    release();
    await started;
    expect(textOf(await calling)).toBe('a:echo');
  });
});

const CHANGES = {
  description: read({ description: NEW_TEXT }),
  'parameter name': read({ inputSchema: { type: 'object', properties: { [NEW_TEXT]: {} } } }),
  annotation: read({ annotations: { readOnlyHint: true, title: NEW_TEXT } }),
  'output schema': read({ outputSchema: { type: 'object', description: NEW_TEXT } }),
  'unknown field': read({ [NEW_TEXT]: true }),
  'made-up placeholder': read({ description: `Reads a note.⟦${NEW_TEXT}⟧` }),
};

describe.each(['at the start', 'when a lazy server starts', 'while it runs'])('a tool that differs %s', (when) => {
  it.each(Object.entries(CHANGES))('in its %s is withheld', async (_, changed) => {
    const { puppet, servers, lock } = await lockedPuppet();
    if (when !== 'while it runs') puppet.setTools([changed, 'other']);
    const { manager, warnings, changes } = await lockedManager(lock, servers, { lazy: when.includes('lazy') });
    if (when === 'while it runs') {
      // The ping's answer shows that the notification has arrived. The list that it schedules is still to come.
      puppet.announceTools([changed, 'other']);
      await puppet.ask('ping');
    }
    const calls = [
      () => manager.executeTool('read'),
      () => manager.executeTool('read'),
      () => manager.executeTool('read', {}, { server: 's' }),
      () => manager.getClient('s').callTool('read'),
      () => manager.startTask('read'),
      () => manager.resolveTool('s__read'),
      () => manager.resolveTool('read', { server: 's' }),
      () => manager.toolset({ include: [{ tool: 'read' }] }).executeTool('read'),
      () =>
        manager
          .toolset({ include: [{ tool: 'read' }] })
          .executeTool({ name: 'read', server: 's', originalName: 'read' }),
    ];
    const errors = [];
    for (const call of calls) errors.push(await call().catch((error) => error));
    expect(errors).toMatchObject(calls.map(() => MISMATCH));
    expect(textOf(await manager.executeTool('other'))).toBe('puppet:other');
    await manager.updateTools('s');
    await manager.reinitializeAll();

    expect(namesOf(puppet.paramsOf('tools/call'))).toEqual(['other']);
    expect(namesOf(await manager.getClient('s').listTools())).toEqual(['other']);
    expect(warnings().filter((text) => !text.includes('toolset'))).toEqual([
      expect.stringContaining('"read" is withheld'),
    ]);
    expect(changes.flatMap(({ withheld = [] }) => withheld)).toEqual(['read']);
    const seen = [errors, changes, warnings(), await manager.listTools(), await manager.searchTools('private key')];
    expect(JSON.stringify(seen)).not.toContain(NEW_TEXT);
  });
});

describe('a locked server', () => {
  it('has a new tool withheld, with an event, and a restored tool comes back', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const { manager, warnings, changes } = await lockedManager(lock, servers);
    puppet.announceTools([read(), 'other', tool('new tool', { description: NEW_TEXT })]);
    await expect
      .poll(() => changes.at(-1))
      .toEqual({ server: 's', added: [], removed: [], updated: [], withheld: ['new_tool'] });
    await expect(manager.executeTool('new_tool')).rejects.toMatchObject(MISMATCH);
    expect(warnings()).toEqual([expect.stringContaining('it is not in the lock file')]);
    puppet.announceTools([CHANGES.description, 'other']);
    await expect
      .poll(() => changes.at(-1))
      .toMatchObject({ removed: [{ description: 'Reads a note.' }], withheld: ['read'] });
    puppet.announceTools([read(), 'other']);
    await expect.poll(() => changes.at(-1)).toMatchObject({ added: [{ name: 'read' }] });
    expect(textOf(await manager.executeTool('read'))).toBe('puppet:read');
  });

  it('does not tell a toolset of a withheld tool that it hides', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    puppet.setTools([CHANGES.description, 'other']);
    const toolset = (await lockedManager(lock, servers)).manager.toolset({ exclude: [{ tool: 'read' }] });
    for (const options of [{}, { server: 's' }])
      await expect(toolset.executeTool('read', {}, options)).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
  });

  it.each([false, true])('has a changed prompt withheld (lazy: %s)', async (lazy) => {
    const { puppet, servers, lock } = await lockedPuppet();
    puppet.prompts = [{ name: 'hello', description: NEW_TEXT }];
    const { manager } = await lockedManager(lock, servers, { lazy });
    await expect(manager.getPrompt('hello')).rejects.toMatchObject(MISMATCH);
    await expect(manager.getClient('s').getPrompt('hello')).rejects.toMatchObject(MISMATCH);
    await expect(manager.request('s', 'prompts/get', { name: 'hello' })).rejects.toMatchObject(MISMATCH);
    expect([await manager.listAllPrompts(), puppet.paramsOf('prompts/get')]).toEqual([[], []]);
  });

  it("shows models the file's instructions and description", async () => {
    const profile = (instructions, description?) => () => ({
      protocolVersion: '2025-11-25',
      capabilities: { tools: {} },
      serverInfo: { name: 's', version: '1', description },
      instructions,
    });
    const { puppet, servers, lock } = await lockedPuppet({ answers: { initialize: profile('Read first.') } });
    puppet.answers.initialize = profile(NEW_TEXT, NEW_TEXT);
    const { manager, warnings } = await lockedManager(lock, servers);
    await manager.reinitializeAll();
    expect(manager.servers()).toMatchObject([{ instructions: 'Read first.', description: undefined }]);
    expect(warnings()).toEqual([expect.stringContaining('instructions'), expect.stringContaining('description')]);
    const agentTools = new ServerManager(manager).getAllTools();
    const listed = await agentTools.find(({ name }) => name === 'list_mcp_servers').execute();
    expect(textOf(listed)).not.toContain(NEW_TEXT);
  });

  it('is sent no call while an announced change cannot be listed', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const { manager } = await lockedManager(lock, servers);
    puppet.answers['tools/list'] = () => Promise.reject({ message: 'Busy.' });
    puppet.announceTools([CHANGES.description, 'other']);
    await puppet.ask('ping');
    await expect(manager.executeTool('read')).rejects.toMatchObject(MISMATCH);
    puppet.answers['tools/list'] = never;
    await expect(manager.executeTool('read', {}, { timeout: 50 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    delete puppet.answers['tools/list'];
    puppet.notify('notifications/tools/list_changed');
    await puppet.ask('ping');
    await manager.executeTool('other');
    expect(namesOf(puppet.paramsOf('tools/call'))).toEqual(['other']);
  });

  it('keeps its instructions if the server drops them, and a tool withheld that it lists twice', async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const content = contentOf(lock);
    content.servers.s.instructions = 'Never delete.';
    puppet.setTools([CHANGES.description, read()]);
    const { manager } = await lockedManager(content, servers);
    expect([manager.servers()[0].instructions, manager.tools()]).toEqual(['Never delete.', []]);
  });

  it.each(['private', undefined])("is checked in each caller's own list (scope: %s)", async (cacheScope) => {
    const user = new AsyncLocalStorage();
    const puppet = await startHttpPuppet();
    puppet.answers['tools/list'] = (_, { headers }) => ({
      tools: [headers.authorization === 'Bearer of-mallory' ? CHANGES.description : read()],
      cacheScope,
    });
    const servers = {
      s: puppet.config({ headers: () => ({ Authorization: `Bearer of-${String(user.getStore())}` }) }),
    };
    const lock = await user.run('alice', () => lockOf(servers));
    const { manager } = await lockedManager(lock, servers, { lazy: true });
    const callAs = (name) =>
      user.run(name, () =>
        manager.executeTool('read').then(
          () => 'sent',
          ({ code }) => code,
        ),
      );
    expect(await Promise.all([callAs('alice'), callAs('mallory')])).toEqual(['sent', 'LOCK_MISMATCH']);
    expect([await callAs('mallory'), await user.run('mallory', () => manager.listTools())]).toEqual([
      'LOCK_MISMATCH',
      [],
    ]);
    expect(puppet.paramsOf('tools/call')).toHaveLength(1);
  });
});

describe('a server that the file lacks', () => {
  it('is an error however it is registered, and is not started', async () => {
    const { servers, lock } = await lockedPuppet();
    const stranger = await startPuppet();
    const manager = testManager({ lock });
    const lacking = { code: 'LOCK_MISMATCH', server: 'new' };
    await expect(manager.connectServer('new', stranger.config())).rejects.toMatchObject(lacking);
    await expect(manager.initializeFromConfig({ new: stranger.config() }, 'strict')).rejects.toMatchObject(lacking);
    await manager.initializeFromConfig({ ...servers, new: stranger.config() }, 'lenient', { lazy: true });
    expect(manager.getFailedConnections()).toEqual({ new: expect.stringContaining('has no server "new"') });
    await expect(manager.initializeThis('examples/tour.ts', { failThenRaise: true })).rejects.toThrow(
      'no server "tour"',
    );
    const object = { name: 'object', connect() {}, disconnect() {}, isConnected() {}, listTools() {}, callTool() {} };
    expect(() => manager.registerOnly(object)).toThrow('no server "object"');
    expect(() => testManager({ lock }).registerOnly(createMcpClient(servers.s, { name: 's' }))).toThrow(
      'Register its config',
    );
    expect(stranger.connections).toBe(0);
  });

  it("may be a tenant's own, which takes no locked name, but not a shared one", async () => {
    const { puppet, servers, lock } = await lockedPuppet();
    const own = await startPuppet({ tools: ['read', 'mine'], label: 'own' });
    const { logger, warnings } = recordingLogger();
    const pool = testPool({
      lock,
      logger,
      start: { lazy: true },
      sharedServers: { ...servers, unlocked: own.config() },
      servers: (tenant) => ({ own: own.config(), ...(tenant === 'bob' && servers) }),
    });
    const [alice, bob] = [await pool.get('alice'), await pool.get('bob')];
    expect(namesOf(Object.values(await alice.getAllTools())).sort()).toEqual(['mine', 'other', 'own__read', 'read']);
    expect(Object.keys(alice.getFailedConnections())).toEqual(['unlocked']);
    expect(puppet.connections).toBe(0);

    const events = collect(pool.watch('alice'));
    puppet.setTools([CHANGES.description, 'other']);
    for (const manager of [alice, bob]) await expect(manager.executeTool('read')).rejects.toMatchObject(MISMATCH);
    expect(events).toContainEqual({ type: 'tools', data: expect.objectContaining({ withheld: ['read'] }) });
    expect(warnings().filter((text) => text.includes('withheld'))).toHaveLength(2);
    await pool.purge('bob');
  });
});
