import { confirmationRules } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { testManager } from '../support/manager.js';
import { outcomeOf, toolServer } from './support.js';

const TOOLS = [
  { name: 'read_file', annotations: { readOnlyHint: true, openWorldHint: false } },
  { name: 'append', annotations: { destructiveHint: false } },
  { name: 'delete' },
];

/** What becomes of each tool on two like servers: `ran`, `DENIED`, or `asked` if the rules passed it on. */
async function verdicts(rules, options) {
  const asked = new Set();
  const next = { requestConfirmation: async ({ toolName }) => Boolean(asked.add(toolName)) };
  const manager = testManager({ confirmation: [confirmationRules(rules, options), next] });
  await manager.initializeFromConfig({ local: toolServer(TOOLS).config, reader: toolServer(TOOLS).config }, 'strict');
  const byServer = { local: [], reader: [] };
  for (const { name, server } of Object.values(await manager.getAllTools())) {
    const outcome = await outcomeOf(manager.executeTool(name));
    byServer[server].push(asked.has(name) ? 'asked' : outcome);
  }
  return byServer;
}

test('the first rule that applies decides, and the rest go to the next plugin', async () => {
  const rules = [
    { action: 'ask', server: 'local', tool: 'app???' },
    { action: 'deny', tool: ['delete', 'drop*'] },
    { action: 'allow', server: ['loc*'] },
  ];
  expect(await verdicts(rules)).toEqual({ local: ['ran', 'asked', 'DENIED'], reader: ['asked', 'asked', 'DENIED'] });
});

test('an exposed name can deny a tool but not allow it', async () => {
  const rules = [
    { action: 'deny', tool: 'reader__append' },
    { action: 'allow', tool: 'read*' },
  ];
  expect(await verdicts(rules)).toEqual({ local: ['ran', 'asked', 'asked'], reader: ['ran', 'DENIED', 'asked'] });
});

test('annotations earn an allowance only on a trusted server', async () => {
  const rules = [{ action: 'allow', annotations: { readOnlyHint: true, openWorldHint: false } }];
  const asked = ['asked', 'asked', 'asked'];
  expect(await verdicts(rules, { trustedServers: 'local' })).toEqual({
    local: ['ran', 'asked', 'asked'],
    reader: asked,
  });
  expect(await verdicts(rules)).toEqual({ local: asked, reader: asked });
});

test('an untrusted server cannot annotate its way out of a denial', async () => {
  const rules = [{ action: 'deny', annotations: { destructiveHint: true } }, { action: 'allow' }];
  expect(await verdicts(rules, { trustedServers: ['local'] })).toEqual({
    local: ['ran', 'ran', 'DENIED'],
    reader: ['DENIED', 'DENIED', 'DENIED'],
  });
});

test('a denial names its rule, and a call that nobody takes up is denied', async () => {
  const server = toolServer(TOOLS);
  const rules = [{ action: 'ask', tool: 'append' }, { action: 'deny' }];
  const manager = testManager({ confirmation: confirmationRules(rules) });
  await manager.connectServer('local', server.config);
  await expect(manager.executeTool('delete')).rejects.toThrow('rule 2 denies "delete" on "local"');
  expect(await outcomeOf(manager.executeTool('append'))).toBe('DENIED');
  expect(server.calls).toEqual([]);
});

test.each([
  [[{ action: 'allow', tools: 'read*' }], {}, /rule 1 has no option "tools". Did you mean "tool"/],
  [[{ action: 'allow' }, { tool: 'x' }], {}, /rule 2 needs "action"/],
  [[{ action: 'allow', annotations: { readOnly: true } }], {}, /Did you mean "readOnlyHint"/],
  [[{ action: 'allow', annotations: { readOnlyHint: 'true' } }], {}, /"annotations.readOnlyHint" to be true or false/],
  [[{ action: 'deny', tool: /delete/ }], {}, /"tool" to be a glob/],
  [[{ action: 'allow', annotations: { readOnlyHint: undefined } }], {}, /each true or false/],
  [['allow'], {}, /as an object/],
  [{ action: 'allow' }, {}, /list of rules/],
  [[], { trusted: ['local'] }, /Did you mean "trustedServers"/],
])('refuses %j with %j', (rules, options, message) => {
  expect(() => confirmationRules(rules, options)).toThrow(message);
});
