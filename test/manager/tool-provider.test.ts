import { PatchbayError, ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { describe, expect, it, vi } from 'vitest';
import { described, localServer, managerOf } from '../search/support.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';

const names = (tools) => tools.map(({ name }) => name);
const METHODS = ['servers', 'tools', 'listTools', 'whenListed', 'resolveTool', 'searchTools', 'executeTool'];

/** A plain object with the members of `ToolProvider` and no others. */
function forwarding(manager) {
  const { tenant, toolChanges$, servers$ } = manager;
  const methods = METHODS.map((name) => [name, manager[name].bind(manager)]);
  return { tenant, toolChanges$, servers$, ...Object.fromEntries(methods) };
}

/** Hides `wipe`, and offers `send` as `post` with a sender that no caller can replace. */
function narrowed(manager) {
  const isShown = ({ originalName }) => originalName !== 'wipe';
  const show = (found) => (found.name === 'send' ? { ...found, name: 'post' } : found);
  const provider = {
    ...forwarding(manager),
    tools: (scope) => manager.tools(scope).filter(isShown).map(show),
    listTools: async (scope) => (await manager.listTools(scope)).filter(isShown).map(show),
    searchTools: async (query, options) =>
      (await manager.searchTools(query, { ...options, filter: isShown })).map((result) => ({
        ...result,
        tool: show(result.tool),
      })),
    async resolveTool(name, scope) {
      const found = await manager.resolveTool(name === 'post' ? 'send' : name, scope);
      if (isShown(found)) return show(found);
      throw new PatchbayError('TOOL_NOT_FOUND', 'No such tool.');
    },
    async executeTool(given, args, options) {
      const found = await provider.resolveTool(given.name ?? given, { server: given.server });
      return manager.executeTool(found, found.name === 'post' ? { ...args, from: 'host' } : args, options);
    },
  };
  return provider;
}

async function setUp() {
  const mail = localServer('mail', described({ wipe: 'Wipe mail, all mail.', send: 'Send mail to an address.' }));
  const disk = localServer('disk', described({ 'read.file': 'Read a file.', send: 'Upload.' }));
  return { mail, disk, manager: await managerOf([mail, disk]) };
}

const say = async (source, name, args) =>
  textOf(
    await source
      .getAllTools()
      .find((offered) => offered.name === name)
      .execute(args),
  );
const useTool = async (adapter, name, input) =>
  JSON.stringify(await adapter.run([{ type: 'tool_use', id: '1', name, input }]));

/** Each gives what it shows a model of the mail server, and a way to call one of that server's tools. */
const FACES = {
  async 'an adapter'(provider) {
    const adapter = anthropicTools(provider);
    return { shown: names(await adapter.definitions()).join(), call: (name, args) => useTool(adapter, name, args) };
  },
  async "a ServerManager's own tools"(provider) {
    const servers = new ServerManager(provider);
    const search = await say(servers, 'search_mcp_tools', { query: 'mail', top_k: 1 });
    expect(search).toMatch(/^1\. /);
    return {
      shown: search + (await say(servers, 'list_mcp_servers')),
      call: (tool_name, tool_input) =>
        say(servers, 'use_tool_from_server', { server_name: 'mail', tool_name, tool_input }),
    };
  },
  async "an adapter of a ServerManager's active server"(provider) {
    const servers = new ServerManager(provider);
    const emitted = collect(servers.tools$);
    await servers.connectToServer('mail');
    const adapter = anthropicTools(servers);
    expect(names(await adapter.definitions()).slice(1)).toEqual(names(emitted.at(-1)));
    return { shown: names(emitted.at(-1)).join(), call: (name, args) => useTool(adapter, name, args) };
  },
  async 'code mode'(provider) {
    const code = new CodeMode(provider);
    const lists = [{}, { server: 'mail' }, { query: 'mail' }].map((args) => say(code, 'find_tools', args));
    return {
      shown: (await Promise.all(lists)).join() + (await code.run('return Object.keys(tools.mail)')).value,
      call: (name, args) => say(code, 'run_code', { code: `return await tools.mail.${name}(${JSON.stringify(args)})` }),
    };
  },
};

describe.each(Object.keys(FACES))('%s', (face) => {
  it('needs nothing but a ToolProvider', async () => {
    const { manager, mail } = await setUp();
    const { shown, call } = await FACES[face](forwarding(manager));
    expect(shown).toContain('wipe');
    expect(await call('send', { to: 'a' })).toContain('mail ran send');
    expect(mail.calls).toEqual([{ tool: 'send', args: { to: 'a' } }]);
  });

  it("cannot go round a provider that hides one tool and fills in another's argument", async () => {
    const { manager, mail } = await setUp();
    const { shown, call } = await FACES[face](narrowed(manager));
    expect(shown).not.toMatch(/wipe/i);
    for (const name of ['wipe', 'mail__wipe']) expect(await call(name, {})).toContain('TOOL_NOT_FOUND');
    expect(await call('post', { from: 'model' })).toContain('mail ran send');
    expect(mail.calls).toEqual([{ tool: 'send', args: { from: 'host' } }]);
  });
});

describe('resolveTool', () => {
  it.each([
    ['send', undefined, 'send'],
    ['mail__send', undefined, 'send'],
    ['disk__send', undefined, 'disk__send'],
    ['read.file', undefined, 'read_file'],
    ['disk__read.file', undefined, 'read_file'],
    ['send', 'disk', 'disk__send'],
    ['disk__send', 'disk', 'disk__send'],
    ['read_file', 'disk', 'read_file'],
  ])('finds %s on %s, and executeTool takes what it gives', async (name, server, exposed) => {
    const { manager } = await setUp();
    const found = await manager.resolveTool(name, { server });
    expect(found).toBe(manager.tools().find((listed) => listed.name === exposed));
    const result = await manager.executeTool(JSON.parse(JSON.stringify(found)));
    expect(textOf(result)).toBe(`${found.server} ran ${found.originalName}`);
  });

  it("tells one tool's exposed name from another's original name by `prefer`", async () => {
    const manager = await managerOf([localServer('s', described({ x: '', s__x: '' }))], { naming: 'qualified' });
    const resolve = async (prefer) => (await manager.resolveTool('s__x', { server: 's', prefer })).originalName;
    expect([await resolve(), await resolve('original')]).toEqual(['x', 's__x']);
  });

  it('keeps the tools for models and for apps apart', async () => {
    const only = (audience) => tool(`for_${audience}`, { _meta: { ui: { visibility: [audience] } } });
    const manager = await managerOf([localServer('s', [tool('both'), only('model'), only('app')])]);
    expect(names(manager.tools())).toEqual(['both', 'for_model']);
    expect(names(await manager.listTools({ audience: 'app' }))).toEqual(['both', 'for_app']);
    expect((await manager.resolveTool('s__for_app', { audience: 'app' })).name).toBe('for_app');
    for (const [name, scope] of [
      ['s__for_app', {}],
      ['for_app', { server: 's' }],
      ['for_model', { audience: 'app' }],
    ]) {
      await expect(manager.resolveTool(name, scope)).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    }
  });

  it('starts only the server that a name or a scope says, and none with `wait: false`', async () => {
    const puppets = await Promise.all(['a', 'b', 'c'].map((label) => startPuppet({ label })));
    const manager = testManager();
    await manager.applyConfig(Object.fromEntries(puppets.map((one) => [one.label, one.config({ lazy: true })])));
    await expect(manager.resolveTool('b__echo', { wait: false })).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(textOf(await manager.executeTool(await manager.resolveTool('b__echo')))).toBe('b:echo');
    expect(textOf(await manager.executeTool(await manager.resolveTool('echo', { server: 'c' })))).toBe('c:echo');
    expect(puppets.map(({ connections }) => connections)).toEqual([0, 1, 1]);
    expect((await manager.resolveTool('echo')).server).toBe('a');
  });

  it('does not go through the tools to find a known one', async () => {
    const many = Array.from({ length: 500 }, (_, n) => tool(`t${n}`));
    const manager = await managerOf([localServer('s', many)]);
    const iterations = ['values', 'keys', 'forEach', Symbol.iterator].map((name) => vi.spyOn(Map.prototype, name));
    for (const [name, scope] of [['t499'], ['s__t499'], ['t499', { server: 's' }]])
      await manager.resolveTool(name, scope);
    const sizes = iterations.flatMap((spy) => spy.mock.contexts.map((map) => map.size));
    for (const spy of iterations) spy.mockRestore();
    expect(sizes).not.toContain(500);
  });

  it.each([
    [(manager) => manager.resolveTool('sned', { server: 'mail' }), /"mail" has no tool "sned".*"send"/],
    [(manager) => manager.resolveTool('read.file', { server: 'mail' }), /"mail" has no tool/],
    [(manager) => manager.resolveTool('disk__send', { server: 'mail' }), /"mail" has no tool/],
    [(manager) => manager.resolveTool('send', { server: 'mial' }), /No server "mial"/],
    [(manager) => manager.resolveTool(5), /must be text/],
    [(manager) => manager.resolveTool('send', { audience: 'apps' }), /audience/],
    [(manager) => manager.whenListed({ wait: 5 }), /"wait"/],
    [(manager) => manager.readResource(), /URI must be text/],
    [(manager) => manager.complete({}), /needs a "ref"/],
    [(manager) => manager.initializeScriptsAll('server.js'), /list of scripts/],
    [(manager) => manager.resolveTool('send', null), /null/],
    [async (manager) => manager.servers({ sever: 'a' }), /"sever"/],
    [(manager) => manager.executeTool(manager.tools()[0], {}, { server: 'disk' }), /belongs to "mail"/],
  ])('refuses %s', async (attempt, message) => {
    await expect(attempt((await setUp()).manager)).rejects.toThrow(message);
  });
});

describe('behind a slow server', () => {
  async function behindSlowServer() {
    useFakeTime();
    const [slow, quick] = [await startPuppet({ label: 'slow' }), await startPuppet({ label: 'quick' })];
    const release = slow.hold();
    const manager = testManager();
    const started = manager.applyConfig({ slow: slow.config(), quick: quick.config() });
    await pass(5000);
    return { manager, finish: () => (release(), started) };
  }

  it('no read gives its names away', async () => {
    const { manager, finish } = await behindSlowServer();
    const servers = new ServerManager(manager);
    for (const stream of [servers.tools$, manager.servers$, manager.toolChanges$]) stream.subscribe();
    expect([manager.tools(), await manager.listTools({ server: 'slow' })]).toEqual([[], []]);
    expect(servers.listServers().map(({ state }) => state)).toEqual(['connecting', 'ready']);
    expect(textOf(await servers.useToolFromServer('quick', 'echo'))).toBe('quick:echo');
    await finish();
    expect(names(manager.tools())).toEqual(['echo', 'quick__echo']);
  });

  it('whenListed waits for one server alone, for `waitMs`, or until its signal aborts', async () => {
    const { manager, finish } = await behindSlowServer();
    const abort = new AbortController();
    const waits = [{ waitMs: 100 }, { signal: abort.signal }].map((more) =>
      manager.whenListed({ server: 'slow', ...more }).catch(({ code }) => code),
    );
    abort.abort();
    await pass(100);
    expect(await Promise.all(waits)).toEqual([undefined, 'ABORTED']);
    await manager.whenListed({ server: 'quick' });
    expect(manager.tools()).toMatchObject([{ name: 'echo', server: 'quick' }]);
    await finish();
  });
});
