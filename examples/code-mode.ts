// One job done twice by the AI SDK's agent loop: call by call, and as one program. The job joins the orders in the
// filesystem server's files with the customers in the memory server's graph. The model is scripted, so this needs no
// key. Run it with `npx tsx examples/code-mode.ts`.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateText, stepCountIs } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { createClientManager, ServerManager } from 'mcp-patchbay';
import type { ToolSource } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { officialServer } from './helpers.js';

type Call = readonly [tool: string, input: object];
/** Stands in for a real model. It yields the calls of each turn, is given their results, and returns its answer. */
type Script = Generator<Call[], string, string[]>;

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'patchbay-')));
const ordersFolder = join(folder, 'orders');
const SEARCHES = ['list_directory', 'read_text_file', 'search_nodes'];

function* asOneProgram(): Script {
  yield SEARCHES.map((query) => ['find_tools', { query, limit: 1 }]);
  const code = `
    const { entities } = await tools.crm.search_nodes({ query: 'plan: enterprise' });
    const owed: Record<string, number> = Object.fromEntries(entities.map(({ name }) => [name, 0]));
    const listing = await tools.files.list_directory({ path: '.' });
    for (const path of listing.content.match(/\\S+\\.json/g)) {
      const orders = JSON.parse((await tools.files.read_text_file({ path })).content);
      for (const { customer, total, paid } of orders) if (!paid && customer in owed) owed[customer] += total;
    }
    return Object.entries(owed).sort((a, b) => b[1] - a[1]).slice(0, 3);`;
  const [answer = ''] = yield [['run_code', { code }]];
  return answer;
}

function* callByCall(): Script {
  const use = (server_name: string, tool_name: string, tool_input: object): Call => [
    'use_tool_from_server',
    { server_name, tool_name, tool_input },
  ];
  yield SEARCHES.map((query) => ['search_mcp_tools', { query, top_k: 1 }]);
  const [customers = '', listing = ''] = yield [
    use('crm', 'search_nodes', { query: 'plan: enterprise' }),
    use('files', 'list_directory', { path: '.' }),
  ];
  const files = yield (listing.match(/\S+\.json/g) ?? []).map((path) => use('files', 'read_text_file', { path }));
  // A real model would have to do these sums in its head.
  const owed = new Map<string, number>(JSON.parse(customers).entities.map(({ name }: { name: string }) => [name, 0]));
  for (const { customer, total, paid } of files.flatMap((text) => JSON.parse(text))) {
    if (!paid && owed.has(customer)) owed.set(customer, owed.get(customer) + total);
  }
  return JSON.stringify([...owed].sort((a, b) => b[1] - a[1]).slice(0, 3));
}

/** Runs the agent, and counts the characters that pass between it and the model. */
async function ask(source: ToolSource, script: Script) {
  const count = { turns: 0, definitions: 0, results: 0, written: 0 };
  const model = new MockLanguageModelV3({
    async doGenerate({ prompt, tools }) {
      const last = prompt.at(-1);
      const results = (last?.role === 'tool' ? last.content : [])
        .map((part) => (part.type === 'tool-result' && 'value' in part.output ? part.output.value : ''))
        .map((value) => (typeof value === 'string' ? value : JSON.stringify(value)));
      const step = script.next(results);
      const calls = (step.done ? [] : step.value).map(([toolName, input], index) => ({
        type: 'tool-call' as const,
        toolCallId: `call-${count.turns}-${index}`,
        toolName,
        input: JSON.stringify(input),
      }));
      count.turns++;
      count.definitions = JSON.stringify(tools).length;
      count.results += results.join('').length;
      count.written += calls.map(({ input }) => input).join('').length;
      return {
        content: step.done ? [{ type: 'text', text: step.value }] : calls,
        finishReason: { unified: step.done ? 'stop' : 'tool-calls', raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
  const prompt = 'Which three enterprise customers owe us the most?';
  const { text } = await generateText({ model, prompt, stopWhen: stepCountIs(10), ...(await aiSdkTools(source)) });
  return { text, count };
}

const manager = createClientManager({ confirmation: 'allow' });
try {
  // Made-up data: 40 customers, and 50 orders in each of 12 months.
  const customers = Array.from({ length: 40 }, (_, index) => ({
    name: `Customer ${index + 1}`,
    entityType: 'customer',
    observations: [`plan: ${index % 3 === 0 ? 'enterprise' : 'basic'}`],
  }));
  mkdirSync(ordersFolder);
  for (let month = 1; month <= 12; month++) {
    const ids = Array.from({ length: 50 }, (_, index) => month * 100 + index);
    const orders = ids.map((id) => ({
      id,
      customer: customers[(id * 7) % 40]?.name,
      total: (id * 37) % 900,
      paid: id % 7 > 1,
    }));
    writeFileSync(join(ordersFolder, `month-${month}.json`), JSON.stringify(orders));
  }
  await manager.initializeFromConfig({
    files: { command: process.execPath, args: [officialServer('filesystem'), ordersFolder] },
    crm: { script: officialServer('memory'), env: { MEMORY_FILE_PATH: join(folder, 'crm.jsonl') } },
  });
  await manager.executeTool('create_entities', { entities: customers });

  const calls = await ask(new ServerManager(manager), callByCall());
  const program = await ask(new CodeMode(manager), asOneProgram());
  console.log(`Answer: ${program.text}`);
  console.table({ 'call by call': calls.count, 'one program': program.count });
  assert.equal(program.text, calls.text);
} finally {
  await manager.close();
  rmSync(folder, { recursive: true });
}
