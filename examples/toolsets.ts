// Two agents on one process of the official filesystem server: billing may write a customer's account, and support may
// only read it. The host chooses the file. The models are scripted, so this needs no key.
// Run it with `npx tsx examples/toolsets.ts`.
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateText, stepCountIs } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { createClientManager, type Toolset } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { officialServer } from './helpers.js';

const folder = await mkdtemp(join(tmpdir(), 'accounts-'));
const manager = createClientManager({ confirmation: 'allow' });
const accountFile = (account: string): string => join(folder, `${account}.txt`);

// A toolset starts nothing and needs no closing, so a backend makes one for each request.
const support = (account: string): Toolset =>
  manager.toolset({
    include: [{ server: 'files', tool: 'read_text_file' }],
    overrides: [
      {
        server: 'files',
        tool: 'read_text_file',
        name: 'read_account',
        description: "Read the customer's account.",
        bind: { path: accountFile(account) },
      },
    ],
  });

const billing = (account: string): Toolset =>
  manager.toolset({
    include: [{ server: 'files', tool: 'write_file' }],
    overrides: [{ server: 'files', tool: 'write_file', bind: { path: accountFile(account) } }],
  });

try {
  await writeFile(accountFile('1001'), 'Owes 40.');
  await writeFile(accountFile('1002'), 'Owes 900.');
  await manager.initializeFromConfig({ files: { script: officialServer('filesystem'), args: [folder] } });

  await runAgent('Billing', billing('1001'), [['write_file', { content: 'Paid in full.' }]]);
  await runAgent('Support', support('1001'), [
    ['read_account', {}],
    // A model that was talked into it can neither choose another file nor call a tool outside its set.
    ['read_account', { path: accountFile('1002') }],
    ['write_file', { path: accountFile('1002'), content: 'Owes nothing.' }],
  ]);
  console.log(`Account 1002: ${await readFile(accountFile('1002'), 'utf8')}`);
} finally {
  await manager.close();
  await rm(folder, { recursive: true });
}

async function runAgent(name: string, toolset: Toolset, calls: [string, object][]): Promise<void> {
  const mcp = await aiSdkTools(toolset);
  console.log(`${name} has: ${Object.keys(mcp.tools).join(', ')}`);
  await generateText({ model: scriptedModel(calls), prompt: 'Help the customer.', stopWhen: stepCountIs(10), ...mcp });
}

/** Stands in for a real model, such as `anthropic('…')`. It makes one call at each step, and prints what it is told. */
function scriptedModel(calls: [string, object][]): MockLanguageModelV3 {
  return new MockLanguageModelV3({
    async doGenerate({ prompt }) {
      const results = prompt.flatMap((message) => (message.role === 'tool' ? message.content : []));
      const last = results.at(-1);
      if (last?.type === 'tool-result' && 'value' in last.output) console.log(`> ${last.toolName}:`, last.output.value);
      const [toolName, input] = calls[results.length] ?? [];
      const toolCallId = `call-${results.length}`;
      return {
        content: toolName ? [{ type: 'tool-call', toolCallId, toolName, input: JSON.stringify(input) }] : [],
        finishReason: { unified: toolName ? 'tool-calls' : 'stop', raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
}
