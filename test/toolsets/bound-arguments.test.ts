import { AsyncLocalStorage } from 'node:async_hooks';
import { Ajv } from 'ajv';
import { confirmationRules } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { nodeServer, officialServer, tempDir, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { never, tool } from '../support/puppet.js';
import { connect, failure, sentTo, taking } from './support.js';

const CRM = { crm: [taking('find', ['account', 'query'])] };
const binding = (bind, more = {}) => ({ overrides: [{ server: 'crm', tool: 'find', bind }], ...more });

describe('a bound parameter', () => {
  it('leaves the schema, and is there for middleware, validation and confirmation', async () => {
    const seen = [];
    const { manager, crm } = await connect(CRM, {
      tenant: 'acme',
      middleware: (call, next) => (seen.push({ ...call.args }), next()),
      confirmation: { requestConfirmation: async ({ args }) => seen.push(args) > 0 },
    });
    const toolset = manager.toolset(binding({ account: async ({ tenant }) => tenant }));
    expect((await toolset.getAllTools()).find.inputSchema).toEqual(taking('find', ['query']).inputSchema);
    expect((await manager.getAllTools()).find.inputSchema.required).toEqual(['account', 'query']);
    await toolset.executeTool('find', { query: 'q' });
    expect([...seen, ...sentTo(crm)]).toEqual(Array(3).fill({ query: 'q', account: 'acme' }));
    const wrong = manager.toolset(binding({ account: 7 }));
    expect(await failure(wrong.executeTool('find', { query: 'q' }))).toMatchObject({ code: 'INVALID_ARGUMENTS' });
  });

  it.each([
    '"account_id":"x"',
    '"account_id":null',
    '"ACCOUNT_ID":"x"',
    '"accountId":"x"',
    '"account-id":"x"',
    '"__proto__":{"account_id":"x"}',
  ])('is not replaced by %s', async (member) => {
    const { manager, crm } = await connect({ crm: [taking('find', ['account_id'])] });
    const toolset = manager.toolset(binding({ account_id: 'ours' }));
    const args = JSON.parse(`{${member},"other":1}`);
    await toolset.executeTool('find', args);
    await toolset.executeTool('find', args, { server: 'crm' });
    await toolset.executeTool((await manager.getAllTools()).find, args);
    await (await toolset.startTask('find', args)).result();
    expect(sentTo(crm).map((sent) => JSON.stringify(sent))).toEqual(Array(4).fill('{"other":1,"account_id":"ours"}'));
  });

  it('leaves a similar parameter that the tool declares', async () => {
    const { manager, crm } = await connect({ crm: [taking('find', ['id', 'ID'])] });
    await manager.toolset(binding({ id: 'ours' })).executeTool('find', { ID: 'theirs' });
    expect(sentTo(crm)).toEqual([{ ID: 'theirs', id: 'ours' }]);
  });

  it.each([
    ['throws', ({ context }) => context.user],
    ['rejects', () => Promise.reject(new Error('db at 10.0.0.5 is down'))],
    ['gives undefined', async () => undefined],
    ['is undefined', undefined],
  ])('stops the call if it %s', async (_, account) => {
    const { manager, crm } = await connect(CRM);
    const calls = collect(manager.calls$);
    const toolset = manager.toolset(binding({ query: () => Promise.resolve('q'), account }));
    expect(await failure(toolset.executeTool('find', { account: 'x' }))).toMatchObject({
      code: 'DENIED',
      server: 'crm',
    });
    const adapter = anthropicTools(toolset, { onError: () => {} });
    const reply = JSON.stringify(await adapter.run([{ type: 'tool_use', id: '1', name: 'find', input: {} }]));
    expect(reply).toContain('denied');
    expect(reply).not.toMatch(/10\.0\.0\.5|reading/);
    expect(sentTo(crm)).toEqual([]);
    expect(calls.map(({ outcome }) => outcome)).toEqual(['failed', 'failed']);
  });

  it.each([
    [{ enum: ['acme', 'globex'] }, 'initech', 'globex'],
    [{ type: 'object', properties: { ids: { additionalProperties: false } } }, { ids: { initech: 1 } }, 'initech'],
  ])('that breaks %j is explained to the host, and not to a model', async (account, value, secret) => {
    const inputSchema = { type: 'object', properties: { account, kind: { enum: ['account', 'contact'] } } };
    const { manager, crm } = await connect({ crm: [tool('find', { inputSchema })] });
    const replyTo = async (toolset, input) =>
      JSON.stringify(
        await anthropicTools(toolset, { onError: () => {} }).run([{ type: 'tool_use', id: '1', name: 'find', input }]),
      );
    const toolset = manager.toolset(binding({ account: value }));
    const error = await failure(toolset.executeTool('find'));
    expect(error).toMatchObject({ code: 'INVALID_ARGUMENTS', message: expect.stringContaining(secret) });
    for (const input of [{}, { kind: 'wrong' }]) {
      const reply = await replyTo(toolset, input);
      expect(reply).toContain(input.kind ? 'contact' : 'its toolset binds');
      expect(reply).not.toContain(secret);
    }
    const valid = manager.toolset(binding({ account: account.enum?.[0] ?? {} }));
    expect(await replyTo(valid, { kind: 'wrong' })).toContain('contact');
    expect(sentTo(crm)).toEqual([]);
  });

  it("that chooses a union's branch leaves a model its own mistakes to correct", async () => {
    const branch = (action) => z.strictObject({ action: z.literal(action), id: z.string() });
    const union = z.toJSONSchema(z.discriminatedUnion('action', [branch('delete'), branch('read')]));
    const { manager } = await connect({ crm: [tool('find', { inputSchema: { type: 'object', ...union } })] });
    const adapter = anthropicTools(manager.toolset(binding({ action: 'read' })));
    const reply = JSON.stringify(await adapter.run([{ type: 'tool_use', id: '1', name: 'find', input: { id: 1 } }]));
    expect(reply).toContain('must be string');
    expect(reply).not.toMatch(/action|delete|not shown/);
  });

  it.each([
    ['misspelt', (manager) => manager.toolset(binding({ acount: 'ours' })), 'no parameter "acount"'],
    [
      'bound twice',
      (manager) => manager.toolset(binding({ account: 'ours' })).toolset(binding({ account: 'theirs' })),
      'parent toolset already binds "account"',
    ],
  ])("that is %s is reported to the host when a model's call fails", async (_, toolsetOf, cause) => {
    const { manager } = await connect(CRM);
    const reported = [];
    const adapter = anthropicTools(toolsetOf(manager), { onError: ({ message }) => reported.push(message) });
    await adapter.run([{ type: 'tool_use', id: '1', name: 'find', input: { query: 'q' } }]);
    expect(reported).toEqual([expect.stringContaining(cause)]);
  });

  it('stops the call if JSON would change it, and keeps a large integer exact', async () => {
    const { manager, crm } = await connect({
      crm: [tool('find', { inputSchema: { type: 'object', properties: { account: {} } } })],
    });
    expect(await failure(manager.toolset(binding({ account: NaN })).executeTool('find'))).toMatchObject({
      code: 'INVALID_ARGUMENTS',
    });
    const raw = new Promise((resolve) => [...crm.sockets][0].once('message', (data) => resolve(String(data))));
    await manager.toolset(binding({ account: 1234567890123456789n })).executeTool('find');
    expect(await raw).toContain('{"account":1234567890123456789}');
  });

  it('stops the call if the tool has lost it, even while the call waited', async () => {
    const { manager, crm } = await connect(CRM);
    const loseIt = async () => {
      crm.setTools([taking('find', ['query'])]);
      await manager.updateTools('crm');
      return true;
    };
    const toolset = manager.toolset(binding({ account: 'ours' }, { confirmation: { requestConfirmation: loseIt } }));
    for (const _ of ['during', 'after']) {
      const error = await failure(toolset.executeTool('find', { query: 'q' }));
      expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining('"account"') });
    }
    expect(sentTo(crm)).toEqual([]);
  });

  it('does not hold an abort up, and sends nothing afterwards', async () => {
    const { manager, crm } = await connect(CRM);
    let give;
    const stop = new AbortController();
    const toolset = manager.toolset(binding({ account: () => new Promise((resolve) => (give = resolve)) }));
    const call = toolset.executeTool('find', { query: 'aborted' }, { signal: stop.signal });
    stop.abort();
    expect(await failure(call)).toMatchObject({ code: 'ABORTED' });
    give('late');
    await manager.executeTool('find', { account: 'a', query: 'next' });
    expect(sentTo(crm)).toEqual([{ account: 'a', query: 'next' }]);
    const waiting = failure(manager.toolset(binding({ account: never })).executeTool('find'));
    await manager.close();
    expect(await waiting).toMatchObject({ code: 'CLOSED' });
  });

  it("is each toolset's own, although equal toolsets share their tools", async () => {
    const { manager, crm } = await connect(CRM);
    const user = new AsyncLocalStorage();
    const toolsets = ['a', 'b', () => user.getStore()].map((account) => manager.toolset(binding({ account })));
    await user.run('c', () => Promise.all(toolsets.map((toolset) => toolset.executeTool('find', { query: 'q' }))));
    expect(sentTo(crm).map(({ account }) => account)).toEqual(['a', 'b', 'c']);
    expect(toolsets[0].tools()).toBe(toolsets[1].tools());
  });

  it('applies to every tool that a glob matches, and cannot be bound again in a nested toolset', async () => {
    const { manager, crm } = await connect({ crm: [...CRM.crm, taking('refund', ['account'])] });
    const parent = manager.toolset({ overrides: [{ server: 'crm', bind: { account: 'ours' } }] });
    await parent.executeTool('refund');
    await parent.toolset(binding({ query: 'fixed' })).executeTool('find');
    const rebound = parent.toolset(binding({ account: 'theirs' }));
    expect(await failure(rebound.executeTool('find', { query: 'q' }))).toMatchObject({ code: 'INVALID_CONFIG' });
    expect(sentTo(crm)).toEqual([{ account: 'ours' }, { account: 'ours', query: 'fixed' }]);
  });

  it('fixes the folder of the official filesystem server', async () => {
    const folder = tempDir();
    const manager = testManager();
    await manager.connectServer('files', nodeServer(officialServer('filesystem'), [folder]));
    const notes = manager.toolset({
      include: [{ tool: ['write_file', 'read_text_file'] }],
      overrides: [{ server: 'files', bind: { path: ({ context }) => `${folder}/${String(context)}.txt` } }],
    });
    await notes.executeTool('write_file', { content: 'mine' }, { context: 'ann' });
    await notes.executeTool('write_file', { content: 'also mine', path: `${folder}/ann.txt` }, { context: 'bob' });
    expect(textOf(await notes.executeTool('read_text_file', {}, { context: 'ann' }))).toBe('mine');
  });
});

describe('the schema without a bound parameter', () => {
  const account = { enum: ['acme', 'globex'] };
  const query = { type: 'string' };
  const both = { properties: { account, query }, required: ['account', 'query'] };
  const Account = z.enum(['acme', 'globex']).meta({ id: 'Account' });

  it.each([
    [
      'allOf',
      {
        allOf: [
          { properties: { account }, required: ['account'] },
          { properties: { query }, required: ['query'] },
        ],
      },
    ],
    ['oneOf', { oneOf: [both, { properties: { account, id: query }, required: ['account', 'id'] }] }],
    [
      'branches that only it tells apart',
      {
        oneOf: account.enum.map((name) => ({ ...both, properties: { account: { const: name }, query } })),
        discriminator: { propertyName: 'account' },
      },
    ],
    [
      'oneOf beside anyOf',
      { anyOf: [both], oneOf: account.enum.map((name) => ({ properties: { account: { const: name } } })) },
    ],
    ['if and then', { ...both, if: { properties: { account: { const: 'globex' } } }, then: { required: ['id'] } }],
    ['not', { ...both, not: { properties: { account: { const: 'globex' } } } }],
    ['minProperties', { ...both, minProperties: 2 }],
    ['a $ref at the root', { $ref: '#/$defs/Input', $defs: { Input: both } }],
    [
      'dependencies and examples',
      { ...both, dependencies: { query: ['account'] }, examples: [{ account: 'acme', query: 'q' }] },
    ],
    ["Zod's definitions", z.toJSONSchema(z.object({ account: Account, query: z.string() }), { target: 'draft-7' })],
  ])('says nothing of it with %s', async (_, schema) => {
    const { manager, crm } = await connect({ crm: [tool('find', { inputSchema: { type: 'object', ...schema } })] });
    const toolset = manager.toolset(binding({ account: 'acme' }));
    const { inputSchema } = (await toolset.getAllTools()).find;
    expect(JSON.stringify(inputSchema)).not.toMatch(/account|acme|globex/i);
    const accepts = new Ajv({ strict: false }).compile(inputSchema);
    expect([accepts({ query: 'q' }), accepts({})]).toEqual([true, false]);
    await toolset.executeTool('find', { query: 'q' });
    expect(sentTo(crm)).toEqual([{ query: 'q', account: 'acme' }]);
  });

  it('keeps a condition that is not about it', async () => {
    const inputSchema = { type: 'object', ...both, not: { required: ['query', 'id'] } };
    const { manager } = await connect({ crm: [tool('find', { inputSchema })] });
    const { find } = await manager.toolset(binding({ account: 'acme' })).getAllTools();
    expect(find.inputSchema.not).toEqual(inputSchema.not);
  });

  it('keeps the type of a parameter that refers to it', async () => {
    const properties = { from: { type: 'string', pattern: '@' }, to: { $ref: '#/properties/from' } };
    const { manager } = await connect({ crm: [tool('find', { inputSchema: { type: 'object', properties } })] });
    const { inputSchema } = (await manager.toolset(binding({ from: 'a@b' })).getAllTools()).find;
    const accepts = new Ajv().compile(inputSchema);
    expect(Object.keys(inputSchema.properties)).toEqual(['to']);
    expect([accepts({ to: 'c@d' }), accepts({ to: 'c' })]).toEqual([true, false]);
  });
});

describe("a toolset's context", () => {
  it('is the default for its requests, and for a nested toolset that gives none', async () => {
    const contexts = [];
    const { manager, crm } = await connect(
      { crm: { tools: CRM.crm, resources: [{ name: 'r', uri: 'note:1' }] } },
      { interceptors: ({ context }, next) => (contexts.push(context), next()) },
    );
    const toolset = manager.toolset(binding({ account: ({ context }) => context }, { context: 'set' }));
    const args = { query: 'q' };
    await toolset.executeTool('find', args);
    await toolset.executeTool('find', args, { context: undefined, timeout: 5000 });
    await toolset.executeTool('find', args, { context: 'call' });
    await toolset.toolset().executeTool('find', args);
    await toolset.readResource('note:1');
    expect(contexts).toEqual(['set', 'set', 'call', 'set', 'set']);
    expect(sentTo(crm).map(({ account }) => account)).toEqual(contexts.slice(0, 4));
  });
});

describe("a toolset's confirmation", () => {
  const outcomeOf = (toolset, name = 'find') =>
    toolset.executeTool(name).then(
      () => 'ran',
      ({ code }) => code,
    );

  it.each([
    ['allow', 'allow', 'ran'],
    ['allow', 'deny', 'DENIED'],
    ['deny', 'allow', 'DENIED'],
    ['deny', { requestConfirmation: async () => true }, 'DENIED'],
    ['allow', { requestConfirmation: async () => undefined }, 'DENIED'],
    ['allow', [confirmationRules([{ action: 'deny', tool: 'other' }]), 'allow'], 'ran'],
  ])('with %j in the manager and %j in the toolset gives %s', async (own, confirmation, expected) => {
    const { manager } = await connect({ crm: ['find'] }, { confirmation: own });
    const toolset = manager.toolset({ confirmation });
    expect(await outcomeOf(toolset)).toBe(expected);
    expect(await outcomeOf(toolset.toolset({ confirmation: 'allow' }))).toBe(expected);
  });

  it('is asked first and under its own name, while a rename takes no tool out of a rule of the manager', async () => {
    const asked = [];
    const rules = confirmationRules([{ action: 'deny', tool: 'b__find' }]);
    const { manager } = await connect({ a: ['find'], b: ['find'] }, { confirmation: [rules, 'allow'] });
    const toolset = manager.toolset({
      overrides: [{ server: 'b', tool: 'find', name: 'look' }],
      confirmation: { requestConfirmation: async ({ toolName }) => asked.push(toolName) > 0 },
    });
    expect(await outcomeOf(toolset, 'look')).toBe('DENIED');
    expect(asked).toEqual(['look']);
  });

  it('has its own "always", which the manager can revoke', async () => {
    const asked = [];
    const remembering = (who) => ({
      async requestConfirmation({ approval }) {
        if ((await approval.recall()).approved) return true;
        asked.push(who);
        if (who !== 'operator') await approval.remember();
        return true;
      },
    });
    const { manager } = await connect({ crm: ['find'] }, { confirmation: remembering('operator') });
    const call = (who, tool) =>
      manager.toolset({ include: [{ tool }], confirmation: remembering(who) }).executeTool('find');
    await call('user', 'find');
    await call('user', 'find');
    await call('lead', 'f*');
    await manager.approvals.revoke({ server: 'crm' });
    await call('user', 'find');
    expect(asked).toEqual(['user', 'operator', 'operator', 'lead', 'operator', 'user', 'operator']);
  });
});
