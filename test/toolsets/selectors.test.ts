import { describe, expect, it } from 'vitest';
import { textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';
import { connect, failure, namesIn, sentTo, serversIn } from './support.js';

const READ_ONLY = { annotations: { readOnlyHint: true } };
const SHOP = { crm: ['find', 'delete_customer'], files: ['read_file', 'write_file', 'find'] };
const warningsIn = ({ entries }) => entries.filter(({ topic }) => topic === 'toolset').map(({ message }) => message);

describe('selectors', () => {
  it.each([
    [{}, ['find', 'delete_customer', 'read_file', 'write_file', 'files__find']],
    [{ include: [] }, []],
    [
      { include: [{ server: 'crm' }, { server: 'files', tool: 'read_*' }], exclude: [{ tool: 'delete_*' }] },
      ['find', 'read_file'],
    ],
    [{ include: [{ tool: ['find', 'write_????'] }] }, ['find', 'write_file', 'files__find']],
    // An exposed name can take a tool out, and cannot let one in.
    [{ include: [{ tool: 'files*' }] }, []],
    [{ include: [{ tool: 'find' }], exclude: [{ tool: 'files__find' }] }, ['find']],
  ])('%j gives %j', async (options, expected) => {
    const { manager } = await connect(SHOP);
    expect(await namesIn(manager.toolset(options))).toEqual(expected);
  });

  it('believe the annotations of trusted servers alone, also in a nested toolset', async () => {
    const { manager } = await connect({ ours: [tool('look', READ_ONLY), 'change'], theirs: [tool('wipe', READ_ONLY)] });
    const include = [{ annotations: { readOnlyHint: true } }];
    const exclude = [{ annotations: { destructiveHint: true } }];
    expect(await namesIn(manager.toolset({ include }))).toEqual([]);
    expect(await namesIn(manager.toolset({ exclude }))).toEqual([]);
    expect(await namesIn(manager.toolset({ include, trustedServers: 'ours' }))).toEqual(['look']);
    expect(await namesIn(manager.toolset({ trustedServers: ['ours'] }).toolset({ exclude }))).toEqual(['look']);
  });

  it('hold for the definition that a lazy server really has, and not the cached one', async () => {
    const puppet = await startPuppet({ tools: [tool('look', READ_ONLY)] });
    const manager = testManager();
    await manager.connectServer('s', puppet.config());
    const reader = manager.toolset({ include: [{ annotations: { readOnlyHint: true } }], trustedServers: 's' });
    const { look } = await reader.getAllTools();
    await manager.getClient('s').disconnect();
    puppet.setTools(['look']);
    expect(await failure(reader.executeTool(look))).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(sentTo(puppet)).toEqual([]);
  });

  it('are copied, so that a later change to the lists widens nothing', async () => {
    const { manager } = await connect(SHOP);
    const include = [{ tool: ['read_file'] }];
    const toolset = manager.toolset({ include });
    include[0].tool.push('write_file');
    include.push({ tool: ['*'] });
    expect(await namesIn(toolset)).toEqual(['read_file']);
  });

  it('only narrow in a nested toolset', async () => {
    const { manager, crm } = await connect(SHOP);
    const nested = manager
      .toolset({ include: [{ server: 'files' }] })
      .toolset({ include: [{ tool: 'find' }, { server: 'crm' }] });
    expect(await namesIn(nested)).toEqual(['files__find']);
    expect(await failure(nested.executeTool('find'))).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(sentTo(crm)).toEqual([]);
  });

  it.each([
    [{ includes: [] }, 'Did you mean "include"'],
    [{ include: { server: 'crm' } }, 'a list of selectors'],
    [{ include: ['find'] }, 'a list of selectors'],
    [{ include: [undefined] }, 'a list of selectors'],
    [{ include: [{ server: undefined }] }, 'only undefined conditions'],
    [{ include: null }, 'a list of selectors'],
    [{ exclude: [{ tools: 'delete_*' }] }, 'Did you mean "tool"'],
    [{ include: [{ annotations: { readonly: true } }] }, 'annotations.readonly'],
    [{ overrides: [{ tool: 'find', name: 'x' }] }, 'one exact "server" and "tool"'],
    [{ overrides: [{ server: 'crm', tool: 'f*', name: 'x' }] }, 'one exact "server" and "tool"'],
    [{ overrides: [{ server: 'crm', tool: 'find', name: 'find customer' }] }, 'every model accepts'],
    [{ overrides: ['a', 'b'].map((each) => ({ server: 'crm', tool: each, name: 'x' })) }, 'a second time'],
    [{ overrides: [{ tool: 'find', bind: new Map([['account', 1]]) }] }, 'a plain object'],
    [{ overrides: [{ tool: 'find', bind: Promise.resolve({}) }] }, 'a plain object'],
    [{ confirmation: true }, '"confirmation"'],
  ])('refuse %j', (options, text) => {
    expect(() => testManager().toolset(options)).toThrow(
      expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringContaining(text) }),
    );
  });
});

describe('an override', () => {
  const renameFind = { server: 'crm', tool: 'find', name: 'find_customer', description: 'Finds a customer.' };

  it("changes the toolset's tool, and not the manager's", async () => {
    const { manager } = await connect(SHOP);
    const toolset = manager.toolset({ overrides: [renameFind] });
    const { find_customer: shown, find } = await toolset.getAllTools();
    expect(shown).toMatchObject({ server: 'crm', originalName: 'find', description: 'Finds a customer.' });
    expect(find).toBeUndefined();
    expect(textOf(await toolset.typed().call('find_customer'))).toBe('crm:find');
    expect(await failure(toolset.executeTool('find'))).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    for (const [name, scope] of [
      ['find_customer'],
      ['crm__find'],
      ['find', { server: 'crm' }],
      ['find_customer', { server: 'crm' }],
    ])
      expect(await toolset.resolveTool(name, scope)).toBe(shown);
    expect((await toolset.searchTools('customer finds'))[0].tool).toBe(shown);
    expect((await manager.getAllTools()).find.description).toBeUndefined();
  });

  it('can swap two names, and rename again in a nested toolset', async () => {
    const { manager } = await connect({ s: ['a', 'b'] });
    const rename = (from, name) => ({ server: 's', tool: from, name });
    const swapped = manager.toolset({ overrides: [rename('a', 'b'), rename('b', 'a')] });
    const nested = swapped.toolset({ overrides: [rename('a', 'c')] });
    const run = async (toolset) =>
      Promise.all((await namesIn(toolset)).map(async (name) => [name, textOf(await toolset.executeTool(name))]));
    expect(Object.fromEntries(await run(swapped))).toEqual({ b: 's:a', a: 's:b' });
    expect(Object.fromEntries(await run(nested))).toEqual({ b: 's:a', c: 's:b' });
  });

  it('keeps its name from a tool that has it, even while its own server is gone', async () => {
    const { manager, files } = await connect(SHOP);
    const toolset = manager.toolset({ overrides: [{ server: 'crm', tool: 'find', name: 'read_file' }] });
    expect(textOf(await toolset.executeTool('read_file'))).toBe('crm:find');
    await manager.removeClient('crm');
    expect(await failure(toolset.executeTool('read_file'))).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(sentTo(files)).toEqual([]);
    const [remapped] = await namesIn(toolset);
    expect(remapped).toMatch(/^files__read_file_/);
    expect(textOf(await toolset.executeTool(remapped))).toBe('files:read_file');
  });

  it.each([
    ['a respelled name', { s: ['a.b'] }, 'a_b'],
    ['a remapped name', { first: ['find'], s: ['find'] }, 's__find'],
  ])('stays with the tool that has %s, when its server adds a tool of that name', async (_, servers, exposed) => {
    const { manager, s } = await connect(servers);
    const [original] = servers.s;
    const toolset = manager.toolset({
      include: [{ server: 's' }],
      overrides: [{ server: 's', tool: exposed, name: 'chosen' }],
    });
    expect(await namesIn(toolset)).toEqual(['chosen']);
    s.setTools([original, exposed]);
    await manager.updateTools('s');
    const added = await manager.resolveTool(exposed, { server: 's', prefer: 'original' });
    expect(toolset.tools().map(({ name }) => name)).toEqual(['chosen', added.name]);
    expect(textOf(await toolset.executeTool('chosen'))).toBe(`s:${original}`);
    expect(textOf(await toolset.executeTool(added.name))).toBe(`s:${exposed}`);
  });

  it('starts a lazy server for a call by its name', async () => {
    const { manager } = await connect(SHOP, { start: { lazy: true } });
    expect(textOf(await manager.toolset({ overrides: [renameFind] }).executeTool('find_customer'))).toBe('crm:find');
  });
});

describe('a selector that matches nothing', () => {
  it('gets one warning, however many toolsets have it, once its server has listed', async () => {
    const { manager, log } = await connect({ files: ['read_file'] });
    const options = {
      include: [{ server: 'crm', tool: 'fnd' }, { server: 'files' }],
      overrides: [{ server: 'crm', tool: 'refund', description: 'Refunds.' }],
    };
    const toolset = manager.toolset(options);
    await toolset.getAllTools();
    expect(warningsIn(log)).toEqual([]);
    await manager.connectServer('crm', (await startPuppet({ tools: ['find'] })).config());
    await toolset.executeTool('read_file');
    await manager.toolset({ ...options, exclude: [] }).getAllTools();
    expect(warningsIn(log)).toEqual([
      `In a toolset's "include", {"server":"crm","tool":"fnd"} matches no tool. Did you mean "find"?`,
      `In a toolset's "overrides", {"server":"crm","tool":"refund"} matches no tool.`,
    ]);
  });

  it('is reported when a server renames the tool that it excluded', async () => {
    const { manager, log, crm } = await connect(SHOP);
    const changes = collect(manager.toolset({ exclude: [{ tool: 'delete_*' }] }).toolChanges$);
    expect(warningsIn(log)).toEqual([]);
    crm.announceTools(['find', 'remove_customer']);
    await expect.poll(() => changes).toHaveLength(1);
    expect(warningsIn(log)).toEqual([expect.stringContaining('"exclude", {"tool":"delete_*"}')]);
  });

  it('says so if a parent toolset hides its tool', async () => {
    const { manager, log } = await connect({ crm: ['find', 'refund'] });
    await manager
      .toolset({ include: [{ tool: 'find' }] })
      .toolset({ include: [{ tool: 'refund' }] })
      .getAllTools();
    expect(warningsIn(log)).toEqual([expect.stringMatching(/matches no tool\. Its parent toolset hides that one\.$/)]);
  });

  it('names the likely cause', async () => {
    const { manager, log } = await connect({ files: [tool('read_file', READ_ONLY)] });
    const toolset = manager.toolset({ include: [{ server: 'flies' }, { annotations: { readOnlyHint: true } }] });
    await toolset.getAllTools();
    expect(serversIn(toolset)).toEqual([]);
    expect(warningsIn(log)).toEqual([
      expect.stringContaining('the server "files"'),
      expect.stringContaining('"trustedServers"'),
    ]);
  });
});
