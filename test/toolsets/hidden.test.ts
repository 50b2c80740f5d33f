import { AsyncLocalStorage } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { ERAS } from '../support/eras.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';
import { connect, failure, namesIn, sentTo, serversIn } from './support.js';

const offering = (tools) => ({ tools, prompts: [{ name: 'brief' }], resources: [{ name: 'r', uri: 'note:1' }] });
const summaryOf = ({ server, added, removed, updated }) =>
  [server, ...[added, removed, updated].map((items) => items.map(({ name }) => name).join())].join('|');

describe('a server with no tool in the set', () => {
  const SERVERS = { vault: offering(['unlock']), crm: offering(['find']) };
  const options = { include: [{ tool: 'find' }] };

  it('does not stand before a shown server that has the same URI or prompt', async () => {
    const { manager } = await connect(SERVERS);
    const toolset = manager.toolset(options);
    expect(serversIn(toolset)).toEqual(['crm']);
    expect((await toolset.getAllResources()).map(({ server }) => server)).toEqual(['crm']);
    expect(toolset.serverOfResource('note:1')).toBe('crm');
    expect((await toolset.readResource('note:1')).contents[0].text).toBe('crm');
    expect(Object.keys(await toolset.getAllPrompts())).toEqual(['crm__brief']);
    expect(await failure(toolset.getPrompt('brief'))).toMatchObject({ code: 'NOT_FOUND' });
  });

  it.each([{}, { lazy: true }])('gives the errors of a server that does not exist, with %j', async (start) => {
    const errorsWith = async (servers) => {
      const { manager, vault } = await connect(servers, { start });
      const toolset = manager.toolset(options);
      const errors = [];
      for (const attempt of [
        () => toolset.executeTool('unlock', {}, { server: 'vault' }),
        () => toolset.executeTool('unlock', {}, { server: 'vaul' }),
        () => toolset.executeTool({ name: 'find', server: 'vault', originalName: 'unlock' }),
        () => toolset.executeTool('unlock'),
        () => toolset.executeTool('unlok'),
        () => toolset.resolveTool('vault__unlock'),
        () => toolset.whenListed({ server: 'vault' }),
        () => toolset.searchTools('unlock', { server: 'vault' }),
        () => toolset.readResource('note:1', { server: 'vault' }),
        () => toolset.request('vault', 'vault/unlock'),
      ])
        errors.push(await failure(attempt()).then(({ code, message, server }) => ({ code, message, server })));
      expect(vault?.received.filter(({ method }) => /call|read|unlock/.test(method)) ?? []).toEqual([]);
      return errors;
    };
    expect(await errorsWith(SERVERS)).toEqual(await errorsWith({ crm: SERVERS.crm }));
  });

  it('is not started, unless its tools decide whether it is in the set', async () => {
    const { manager, vault, crm } = await connect(SERVERS, { start: { lazy: true } });
    const named = manager.toolset({ include: [{ server: 'crm' }] });
    const undecided = manager.toolset(options);
    expect([serversIn(named), serversIn(undecided), crm.connections]).toEqual([['crm'], [], 0]);
    await Promise.all([named.getAllTools(), named.getAllPrompts(), named.getAllResources(), named.searchTools('find')]);
    await failure(named.executeTool('unlock'));
    await failure(named.resolveTool('vault__unlock'));
    expect(vault.connections).toBe(0);
    await undecided.getAllTools();
    expect([vault.connections, serversIn(undecided)]).toEqual([1, ['crm']]);
  });

  it('keeps the name of a tool that is only for views, whatever overrides give or take', async () => {
    const { manager } = await connect({ s: ['wipe', tool('redraw', { _meta: { ui: { visibility: ['app'] } } })] });
    for (const override of [
      { tool: 'redraw', name: 'paint' },
      { tool: 'wipe', name: 'redraw' },
    ]) {
      const tools = manager.toolset({ overrides: [{ server: 's', ...override }] }).tools({ audience: 'app' });
      expect(tools.find(({ originalName }) => originalName === 'redraw').name).toBe('redraw');
    }
  });

  it('is shown if its one tool in the set is for the views of MCP Apps', async () => {
    const { manager } = await connect({ s: ['wipe', tool('redraw', { _meta: { ui: { visibility: ['app'] } } })] });
    const [withIt, without] = ['redraw', 'other'].map((name) => manager.toolset({ include: [{ tool: name }] }));
    expect([serversIn(withIt), withIt.tools({ audience: 'app' }).length, withIt.tools()]).toEqual([['s'], 1, []]);
    expect([serversIn(without), without.tools({ audience: 'app' })]).toEqual([[], []]);
  });

  it('is named after it has failed only if the set expects it', async () => {
    const { manager } = await connect({ crm: ['find'] });
    await failure(manager.connectServer('vault', { command: 'no-such-program' }));
    const undecided = manager.toolset(options);
    expect((await failure(undecided.executeTool('unlock'))).message).not.toContain('vault');
    expect(serversIn(undecided.toolset({ include: [{ server: 'vault' }] }))).toEqual([]);
    const expecting = manager.toolset({ include: [{ server: 'vault', tool: 'un*' }] });
    expect((await failure(expecting.executeTool('unlock'))).message).toContain('"vault" (failed)');
  });
});

describe("a toolset's streams", () => {
  const READ_ONLY = { annotations: { readOnlyHint: true } };

  it('follow a tool in and out of the set, with its server, and are silent about the rest', async () => {
    const { manager, s } = await connect({ s: offering(['look', 'wipe']) });
    const toolset = manager.toolset({ include: [READ_ONLY], trustedServers: 's' });
    const [lists, servers] = [collect(toolset.tools$), collect(toolset.servers$)];
    const changes = [toolset.toolChanges$, toolset.promptChanges$, toolset.resourceChanges$].map(collect);
    const updates = collect(toolset.watchResource('note:1'));
    const relist = (tools) => (s.setTools(tools), manager.updateTools('s'));
    const update = () => (s.notify('notifications/resources/updated', { uri: 'note:1' }), manager.updateTools('s'));
    await relist([tool('look', READ_ONLY), 'wipe']);
    await relist([tool('look', READ_ONLY), 'wipe', 'burn']);
    await update();
    await relist(['look']);
    await update();
    await manager.removeClient('s');
    expect(lists.map((list) => list.length)).toEqual([0, 1, 0]);
    expect(servers.map((list) => list.length)).toEqual([0, 1, 0]);
    expect(changes.map((events) => events.map(summaryOf))).toEqual(
      ['look', 'brief', 'r'].map((name) => [`s|${name}||`, `s||${name}|`]),
    );
    expect(updates).toEqual([{ server: 's', uri: 'note:1' }]);
  });

  it('report a removed server under the names that were shown, and complete with the manager', async () => {
    const { manager } = await connect({ s: ['look', 'wipe'] });
    const toolset = manager.toolset({
      exclude: [{ tool: 'wipe' }],
      overrides: [{ server: 's', tool: 'look', name: 'see' }],
    });
    const events = [];
    toolset.toolChanges$.subscribe({
      next: (change) => events.push(summaryOf(change)),
      complete: () => events.push('end'),
    });
    await manager.close();
    expect(events).toEqual(['s||see|', 'end']);
    expect(await failure(toolset.executeTool('see'))).toMatchObject({ code: 'CLOSED' });
  });

  it("carry no log that may be about another agent's call", async () => {
    const { manager, s } = await connect({ s: ['look', 'wipe'] });
    const sets = [{}, { exclude: [{ tool: 'wipe' }] }, { overrides: [{ bind: { account: 1 } }] }, { include: [] }];
    const logs = sets.map((options) => collect(manager.toolset(options).logs$));
    s.notify('notifications/message', { level: 'error', data: 'wipe ran for account 2' });
    await manager.updateTools('s');
    expect(logs.map((list) => list.length)).toEqual([1, 0, 0, 0]);
  });

  it('leave names to the servers in the order of registration', async () => {
    useFakeTime();
    const [first, second] = [await startPuppet({ label: 'first' }), await startPuppet({ label: 'second' })];
    const release = first.hold();
    const manager = testManager();
    const starting = manager.initializeFromConfig({ first: first.config(), second: second.config() });
    await pass(5000);
    const toolset = manager.toolset();
    for (const stream of [
      toolset.toolChanges$,
      toolset.servers$,
      manager.toolset({ include: [{ server: 'first' }] }).tools$,
    ])
      collect(stream);
    expect(toolset.tools()).toEqual([]);
    release();
    await Promise.all([starting, pass(100)]);
    expect(toolset.tools().map(({ name, server }) => [name, server])).toEqual([
      ['echo', 'first'],
      ['second__echo', 'second'],
    ]);
  });
});

describe('a hidden tool', () => {
  it('is not suggested, and has no part in a search', async () => {
    const twins = Array.from({ length: 30 }, (_, n) => tool(`send_mail_${n}`, { description: 'Send mail.' }));
    const draft = tool('draft', { description: 'Write a mail.' });
    const { manager } = await connect({ s: [...twins, draft] });
    const toolset = manager.toolset({ include: [{ tool: 'draft' }] });
    for (const options of [undefined, { server: 's' }])
      expect((await failure(toolset.executeTool('send_mail', {}, options))).message).not.toContain('send_mail_');
    const alone = (await connect({ s: [draft] })).manager;
    expect(await toolset.searchTools('send mail', { limit: 1 })).toEqual(await alone.searchTools('send mail'));
  });

  it("has a task that cannot be resumed, even under a shown tool's name", async () => {
    const { manager } = await connect({ s: ['look', 'wipe'] });
    const toolset = manager.toolset({ include: [{ tool: 'look' }] });
    const [look, wipe] = await Promise.all(
      ['look', 'wipe'].map(async (name) => (await manager.startTask(name)).toJSON()),
    );
    expect(textOf(await (await toolset.resumeTask(look)).result())).toBe('s:look');
    for (const reference of [wipe, { ...wipe, tool: 'look' }])
      expect(await failure(toolset.resumeTask(reference))).toMatchObject({ code: 'NOT_FOUND' });
  });

  it('is not confirmed to exist by a stored name while its server is down', async () => {
    const store = new MemoryStore();
    await (await connect({ s: ['look', 'wipe'] }, { store })).manager.close();
    const manager = testManager({ store });
    await failure(manager.connectServer('s', { command: 'no-such-program' }));
    const toolset = manager.toolset({ include: [{ server: 's', tool: 'look' }] });
    const messageFor = async (name) => (await failure(toolset.executeTool(name))).message.replace(name, '');
    expect(await messageFor('wipe')).toBe(await messageFor('none'));
  });

  it.each(ERAS)("stays hidden in a caller's private list, in the %s era", async (era) => {
    const user = new AsyncLocalStorage();
    const answers = {
      'tools/list': (_, { headers }) => ({
        cacheScope: 'private',
        ttlMs: 60_000,
        tools: ['read', 'wipe'].map((verb) => tool(`${verb}_${headers.authorization}`)),
      }),
      'tools/call': ({ name }) => text(name),
    };
    const puppet = await startHttpPuppet({ era, answers });
    const manager = testManager();
    const headers = async () => ({ authorization: user.getStore() });
    await user.run('ann', () => manager.connectServer('s', puppet.config({ headers })));
    const toolset = manager.toolset({
      include: [{ tool: 'read_*' }],
      overrides: [{ server: 's', tool: 'read_bob', name: 'mine' }],
    });
    expect(await user.run('ann', () => namesIn(toolset))).toEqual(['read_ann']);
    await user.run('bob', async () => {
      expect(textOf(await toolset.executeTool('mine'))).toBe('read_bob');
      expect((await toolset.resolveTool('mine')).originalName).toBe('read_bob');
      expect([await namesIn(toolset), serversIn(toolset)]).toEqual([['mine'], ['s']]);
      for (const [name, options] of [['wipe_bob'], ['wipe_bob', { server: 's' }], ['read_ann']])
        expect(await failure(toolset.executeTool(name, {}, options))).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    });
  });
});

it('a dropped toolset and its context are collected while the manager lives', async () => {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  const { manager, s } = await connect({ s: ['look'] });
  const use = async () => {
    const context = {};
    const toolset = manager.toolset({ include: [{ server: 's' }], context });
    toolset.tools$.subscribe().unsubscribe();
    await Promise.all([toolset.getAllTools(), toolset.searchTools('look'), toolset.executeTool('look')]);
    return [new WeakRef(toolset), new WeakRef(context)];
  };
  await manager.executeTool('look');
  const references = await use();
  await expect.poll(() => (gc(), references.map((reference) => !reference.deref()))).toEqual([true, true]);
  expect(sentTo(s)).toHaveLength(2);
});
