import { ServerManager } from 'mcp-patchbay';
import { anthropicTools, geminiTools, openAIChatTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { nodeServer, projectRoot, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import './scripted.js';

const ID = '1234567890123456789';
const CHOICES = ['typed', 'untyped', 'mixed', 'fixed'];

/** Each gives the schema that a model is shown, and a way to call the tool. */
const ADAPTERS = {
  async openai(manager) {
    const tools = openAIChatTools(manager);
    const call = async (input) =>
      (await tools.run([{ function: { name: 'close', arguments: JSON.stringify(input) } }]))[0].content;
    return [(await tools.definitions()).at(-1).function.parameters, call];
  },
  async anthropic(manager) {
    const tools = anthropicTools(manager);
    const call = async (input) => (await tools.run([{ type: 'tool_use', name: 'close', input }]))[0].content[0].text;
    return [(await tools.definitions()).at(-1).input_schema, call];
  },
  async gemini(manager) {
    const tools = geminiTools(manager);
    const call = async (args) =>
      Object.values((await tools.run([{ functionCall: { name: 'close', args } }]))[0].functionResponse.response)[0];
    return [(await tools.definitions()).at(-1).parametersJsonSchema, call];
  },
  async aiSdk(manager) {
    const { close } = (await aiSdkTools(manager, { provider: 'gemini' })).tools;
    return [close.inputSchema.jsonSchema, async (input) => textOf(await close.execute(input, { toolCallId: 'c' }))];
  },
  async langChain(manager) {
    const close = (await langChainTools(manager)).at(-1);
    return [close.schema, (input) => close.invoke(input)];
  },
};

describe.each([false, true])('with bigIntegers %s', (bigIntegers) => {
  async function setUp() {
    const manager = testManager({ bigIntegers });
    await manager.connectServer('desk', nodeServer(`${projectRoot}/test/agents/choice-server.mjs`));
    return manager;
  }

  test.each(Object.keys(ADAPTERS))('%s shows a long id as text, and the server gets that very id', async (name) => {
    const [schema, call] = await ADAPTERS[name](await setUp());
    const { properties } = JSON.parse(JSON.stringify(schema));
    for (const parameter of CHOICES) {
      expect(JSON.stringify(properties[parameter])).toMatch(RegExp(`"${ID}\\\\?"`));
      expect(await call({ [parameter]: ID })).toBe(`{"${parameter}":${ID}}`);
      expect(await call({ [parameter]: Number(ID) })).toContain('INVALID_ARGUMENTS');
    }
    expect(properties.typed).toEqual({ type: 'string', enum: [ID] });
    expect(properties.after).toEqual({ type: 'integer', description: `(minimum: ${ID}, default: ${ID})` });
    expect(await call({ mixed: 5 })).toBe('{"mixed":5}');
  });

  test('a search and a signature show all of its digits, in a form that can be sent', async () => {
    const manager = await setUp();
    const tools = Object.fromEntries(
      [...new ServerManager(manager).getAllTools(), ...new CodeMode(manager).getAllTools()].map((tool) => [
        tool.name,
        async (args) => textOf(await tool.execute(args)),
      ]),
    );
    expect(await tools.search_mcp_tools({ query: 'close' })).toContain(`"enum":[${ID}]`);
    const call = { server_name: 'desk', tool_name: 'close', tool_input: { typed: ID } };
    expect(await tools.use_tool_from_server(call)).toBe(`{"typed":${ID}}`);
    const [, literal] = /\btyped\?: ([^;]+);/.exec(await tools.find_tools({ query: 'close' }));
    expect(await tools.run_code({ code: `return tools.desk.close({ typed: ${literal} })` })).toBe(`{"typed":${ID}}`);
  });
});
