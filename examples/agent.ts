// The AI SDK's agent loop over two real MCP servers: the agent searches for a tool, connects to its server and calls it.
// The model is scripted, so this needs no key. Run it with `npx tsx examples/agent.ts`.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { generateText, stepCountIs } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { createClientManager, ServerManager } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';

type Request = Parameters<MockLanguageModelV3['doGenerate']>[0];
type Response = Awaited<ReturnType<MockLanguageModelV3['doGenerate']>>;

/** Stands in for a real model, such as `anthropic('…')`. It acts only on what the tools have told it. */
function decide({ prompt, tools = [] }: Request): Response['content'][number] {
  const results = prompt
    .flatMap((message) => (message.role === 'tool' ? message.content : []))
    .map((part) => (part.type === 'tool-result' && 'value' in part.output ? part.output.value : ''))
    .filter((value) => typeof value === 'string');
  if (results.length > 0) console.log(`${results.at(-1)}\n`);

  const call = (toolName: string, input: object): Response['content'][number] => {
    console.log(`> ${toolName} ${JSON.stringify(input)}   (${tools.length} tools on offer)`);
    return { type: 'tool-call', toolCallId: `call-${results.length}`, toolName, input: JSON.stringify(input) };
  };
  const [, tool = '', server] = /^1\. (\S+) \(server: (\S+),/.exec(results[0] ?? '') ?? [];
  if (results.length === 0) return call('search_mcp_tools', { query: 'add two numbers', top_k: 2 });
  if (results.length === 1) return call('connect_to_mcp_server', { server_name: server });
  if (results.length === 2) return call(tool, { a: 19, b: 23 });
  return { type: 'text', text: results.at(-1) ?? '' };
}

const model = new MockLanguageModelV3({
  async doGenerate(request) {
    const part = decide(request);
    return {
      content: [part],
      finishReason: { unified: part.type === 'text' ? 'stop' : 'tool-calls', raw: undefined },
      usage: {
        inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 0, text: 0, reasoning: 0 },
      },
      warnings: [],
    };
  },
});

const { resolve } = createRequire(import.meta.url);
const manager = createClientManager({ confirmation: 'allow' });
try {
  await manager.initializeFromConfig({
    memory: { script: resolve('@modelcontextprotocol/server-memory/dist/index.js'), lazy: true },
    everything: { script: resolve('@modelcontextprotocol/server-everything/dist/index.js'), lazy: true },
  });

  const { text } = await generateText({
    model,
    prompt: 'What is 19 plus 23?',
    stopWhen: stepCountIs(10),
    ...(await aiSdkTools(new ServerManager(manager))),
  });

  console.log(`Answer: ${text}`);
  assert.match(text, /\b42\b/);
} finally {
  await manager.close();
}
