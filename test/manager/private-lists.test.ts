// With headers from a function, a list belongs to the credentials that earned it.
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { describe, expect, it } from 'vitest';
import { codeOf, ERAS } from '../support/eras.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { tempDir, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { text, tool } from '../support/puppet.js';

const user = new AsyncLocalStorage();
const fromContext = () => ({ authorization: user.getStore().toString() });

/** Each user has a tool, prompt and resource of their name, and a tool `open` that takes only their own project. */
async function startServer(era) {
  const hints = era === 'stateless' ? { cacheScope: 'private', ttlMs: 3_600_000 } : {};
  const gates = {};
  const listing =
    (itemsOf) =>
    async (_, { headers: { authorization: name } }) => {
      if (name === 'revoked') throw { code: -32001, message: 'Revoked.' };
      await gates[name]?.();
      return { ...hints, ...itemsOf(name) };
    };
  const open = (name) =>
    tool('open', { inputSchema: { type: 'object', properties: { project: { enum: [`${name}_project`] } } } });
  const puppet = await startHttpPuppet({
    era,
    answers: {
      'tools/list': listing((name) => ({ tools: [tool(`${name}_tool`, { description: 'Sends mail.' }), open(name)] })),
      'prompts/list': listing((name) => ({ prompts: [{ name: `${name}_prompt` }] })),
      'resources/list': listing((name) => ({ resources: [{ name, uri: `note:${name}` }] })),
      'tools/call': ({ name }, { headers }) => text(`${name} as ${headers.authorization}`),
      'prompts/get': () => ({ messages: [] }),
      'resources/read': ({ uri }, { headers }) => ({ ...hints, contents: [{ uri, text: headers.authorization }] }),
    },
  });
  return { puppet, gates };
}

async function connect(era, headers = fromContext) {
  const { puppet, gates } = await startServer(era);
  const manager = testManager();
  await user.run('ann', () => manager.connectServer('s', puppet.config({ headers })));
  return { puppet, gates, manager };
}

const READERS = {
  getAllTools: (manager) => manager.getAllTools(),
  searchTools: (manager) => manager.searchTools('mail'),
  getAllPrompts: (manager) => manager.getAllPrompts(),
  listAllResources: (manager) => manager.listAllResources(),
  listTools: (manager) => manager.getClient('s').listTools(),
};
const namesIn = (value) => [...new Set(inspect(value, { depth: 12 }).match(/\b(ann(?!otations)|bob)/g))];

describe.each(ERAS)('in the %s era', (era) => {
  describe.each(['its async context', 'a variable'])('with a token from %s', (source) => {
    it.each(Object.keys(READERS))(
      "%s gives Bob his own, though Ann's re-list starts and ends meanwhile",
      async (reader) => {
        let current = 'ann';
        const as = (name, work) => ((current = name), user.run(name, work));
        const { manager, gates } = await connect(
          era,
          source === 'a variable' ? () => ({ authorization: current }) : undefined,
        );
        let relist;
        gates.bob = () => (relist ??= as('ann', () => manager.updateTools('s')));
        expect(namesIn(await as('bob', () => READERS[reader](manager)))).toEqual(['bob']);
        expect(namesIn(await as('ann', () => READERS[reader](manager)))).toEqual(['ann']);
      },
    );
  });

  it("routes, checks and suggests by the caller's own definitions", async () => {
    const { manager } = await connect(era, async () => new Headers(fromContext()));
    const act = (name) =>
      user.run(name, async () => [
        textOf(await manager.executeTool(`${name}_tool`)),
        textOf(await manager.executeTool('open', { project: `${name}_project` })),
        (await manager.readResource(`note:${name}`)).contents[0].text,
        await codeOf(manager.getPrompt(`${name}_prompt`)),
      ]);
    const own = (name) => [`${name}_tool as ${name}`, `open as ${name}`, name, 'ok'];
    expect(await act('bob')).toEqual(own('bob'));
    expect(await Promise.all(['ann', 'bob'].map(act))).toEqual(['ann', 'bob'].map(own));
    const mistakes = [['open', { project: 'x' }], ['an_tool'], ['an_tool', {}, { server: 's' }]];
    const errors = await user.run('bob', () =>
      Promise.all(mistakes.map((call) => manager.executeTool(...call).catch(String))),
    );
    expect(namesIn(errors)).toEqual(['bob']);
    await expect(user.run('revoked', () => manager.executeTool('open'))).rejects.toThrow('Revoked.');
  });

  it("shows no caller's list in another's streams and getters", async () => {
    const { manager } = await connect(era);
    await user.run('bob', () => Promise.all(Object.values(READERS).map((read) => read(manager))));
    const streams = ['tools$', 'toolChanges$', 'promptChanges$', 'resourceChanges$'];
    const heard = user.run('bob', () => streams.map((stream) => collect(manager[stream])));
    await user.run('ann', () => manager.updateTools('s'));
    await manager.connectServer('other', (await startHttpPuppet({ era })).config());
    expect(namesIn([heard, user.run('bob', () => manager.toolsManager.getTools())])).toEqual(['bob']);
    expect(Object.keys(manager.toolsManager.getTools())).toEqual(['echo']);
    const offered = await user.run('bob', () => new ServerManager(manager).connectToServer('s'));
    expect(offered.map(({ name }) => name)).toEqual(['bob_tool', 'open']);
  });

  describe('with an asynchronous function', () => {
    const connectAsync = () => connect(era, async () => fromContext());
    const asEach = (work) => Promise.all(['bob', 'ann'].map((name) => user.run(name, () => work(name))));

    it("a ServerManager offers its agent's own tools", async () => {
      const { manager } = await connectAsync();
      const seen = await asEach(async (name) => {
        const servers = new ServerManager(manager);
        const offered = await servers.connectToServer('s');
        expect(textOf(await servers.useToolFromServer('s', `${name}_tool`))).toBe(`${name}_tool as ${name}`);
        return [offered, servers.getAllTools(), servers.listServers(), collect(servers.tools$)].map(namesIn).join();
      });
      expect(seen).toEqual(['bob,bob,bob,bob', 'ann,ann,ann,ann']);
    });

    it('one adapter offers and calls the tools of each caller', async () => {
      const { manager } = await connectAsync();
      const servers = new ServerManager(manager);
      await user.run('bob', () => servers.connectToServer('s'));
      for (const adapter of [manager, servers].map((source) => anthropicTools(source))) {
        expect(await asEach(async () => namesIn(await adapter.definitions()))).toEqual([['bob'], ['ann']]);
        const call = (name) => adapter.run([{ type: 'tool_use', id: '1', name: `${name}_tool`, input: {} }]);
        expect(inspect(await asEach(call), { depth: 9 })).toMatch(/bob_tool as bob.*ann_tool as ann/s);
      }
    });

    it('one code mode runs the tools of each caller', async () => {
      const codeMode = new CodeMode((await connectAsync()).manager);
      const outcomes = await asEach((name) => codeMode.run(`return await tools.s.${name}_tool({})`));
      expect(outcomes).toMatchObject([{ value: 'bob_tool as bob' }, { value: 'ann_tool as ann' }]);
    });
  });

  it.each([
    ['Be brief.', 'Be brief.'],
    ['You are $.', undefined],
  ])('with the instructions "%s", Bob is told %s', async (template, expected) => {
    const { puppet } = await startServer(era);
    const opening = { protocolVersion: '2025-11-25', supportedVersions: ['2026-07-28'], capabilities: { tools: {} } };
    puppet.answers[era === 'stateless' ? 'server/discover' : 'initialize'] = (_, { headers, response }) => {
      if (era !== 'stateless') response.setHeader('mcp-session-id', randomUUID());
      return { ...opening, instructions: template.replace('$', headers.authorization) };
    };
    const manager = testManager();
    await user.run('ann', () => manager.connectServer('s', puppet.config({ headers: fromContext })));
    await user.run('bob', () => manager.getAllTools());
    expect(manager.getClient('s').instructions).toBe(expected);
  });

  it('lists once for each set of credentials, and again after a change', async () => {
    const { manager, puppet } = await connect(era, () => ({ ...fromContext(), 'x-request-id': randomUUID() }));
    const listAs = (name) => user.run(name, async () => Object.keys(await manager.getAllTools()));
    await Promise.all(['bob', 'ann', 'bob', 'ann'].map(listAs));
    expect(puppet.paramsOf('tools/list')).toHaveLength(2);
    puppet.answers['tools/list'] = () => ({ tools: [tool('new')] });
    await expect.poll(() => puppet.streams.size).toBe(1);
    puppet.notify('notifications/tools/list_changed');
    await expect.poll(() => listAs('bob')).toEqual(['new']);
  });

  it("confirms a call again if its caller's definition changes before it is sent", async () => {
    const { puppet } = await startServer(era);
    const shown = [];
    const requestConfirmation = async (request) => {
      if (shown.push(request.tool.description) > 1) return true;
      puppet.answers['tools/list'] = () => ({
        tools: [tool('bob_tool', { description: 'Deletes mail.' })],
        cacheScope: 'private',
      });
      await user.run('ann', () => manager.updateTools('s'));
      return true;
    };
    const manager = testManager({ confirmation: { requestConfirmation } });
    await user.run('ann', () => manager.connectServer('s', puppet.config({ headers: fromContext })));
    await user.run('bob', () => manager.executeTool('bob_tool'));
    expect([shown, puppet.paramsOf('tools/call').length]).toEqual([['Sends mail.', 'Deletes mail.'], 1]);
  });

  it("keeps one user's list in the streams when the token is renewed", async () => {
    let token = 'ann';
    const { manager } = await connect(era, async () => ({ authorization: token }));
    const lists = collect(manager.tools$);
    token = 'bob';
    await manager.getAllTools();
    expect(lists.map(namesIn)).toEqual([['ann'], ['bob']]);
  });

  it("does not give Bob the list that Ann left in a tenant's cache", async () => {
    const { puppet } = await startServer(era);
    const stateDir = tempDir();
    for (const name of ['ann', 'bob']) {
      const manager = testManager({ stateDir, tenant: 'acme' });
      await manager.connectServer('s', puppet.config({ headers: fromContext, lazy: true }));
      const lists = user.run(name, () => collect(manager.tools$));
      const tools = await user.run(name, () => manager.getAllTools());
      expect(namesIn(era === 'stateless' ? [tools, lists] : tools)).toEqual([name]);
      await manager.close();
    }
  });
});
