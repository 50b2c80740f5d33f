import { generateText, jsonSchema, stepCountIs, tool } from 'ai';
import { ServerManager } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { localServer, managerOf } from '../search/support.js';
import { runAgent, scriptedModel } from './scripted.js';

const GEMINI = 'google.generative-ai';

async function setUp() {
  const inputSchema = { type: 'object', properties: { 'order-id': { type: 'string' } } };
  const server = localServer('shop', [{ name: 'refund', description: 'Refund.', inputSchema }]);
  return { server, manager: await managerOf([server]) };
}

describe('in the AI SDK', () => {
  /** A model of another provider than the default, so that `prepareStep` has something to change. */
  async function callRefund(change) {
    const { server, manager } = await setUp();
    const mcp = await aiSdkTools(manager);
    change(mcp.tools);
    const { model, requests } = scriptedModel([['refund', {}]], GEMINI);
    const { steps } = await generateText({ model, prompt: 'Go.', stopWhen: stepCountIs(3), ...mcp });
    const shown = requests[0].tools.find(({ name }) => name === 'refund');
    return { shown, last: steps[0].content.at(-1), calls: server.calls };
  }

  test.each([
    ['is set', (tools) => (tools.refund.needsApproval = true)],
    ['is set on a copy', (tools) => (tools.refund = { ...tools.refund, needsApproval: async () => true })],
  ])('a call waits if needsApproval %s, and the schema still follows the model', async (_, change) => {
    const { shown, last, calls } = await callRefund(change);
    expect([last.type, calls]).toEqual(['tool-approval-request', []]);
    expect(Object.keys(shown.inputSchema.properties)).toEqual(['order_id']);
  });

  test('a deleted tool stays away', async () => {
    const { shown, last, calls } = await callRefund((tools) => delete tools.refund);
    expect([shown, last.type, calls]).toEqual([undefined, 'tool-error', []]);
  });

  test('a tool whose execute is deleted is left to the application', async () => {
    const { last, calls } = await callRefund((tools) => delete tools.refund.execute);
    expect([last.type, calls]).toEqual(['tool-call', []]);
  });

  test('a replaced tool stays replaced', async () => {
    const own = tool({ inputSchema: jsonSchema({ type: 'object' }), execute: async () => 'Ask the manager.' });
    const { shown, last, calls } = await callRefund((tools) => (tools.refund = own));
    expect([shown.description, last.output, calls]).toEqual([undefined, 'Ask the manager.', []]);
  });

  test('a description and an edited schema are kept', async () => {
    const { shown } = await callRefund(({ refund }) => {
      refund.description = 'Only after a complaint.';
      delete refund.inputSchema.jsonSchema.properties['order-id'];
    });
    expect([shown.description, shown.inputSchema.properties]).toEqual(['Only after a complaint.', {}]);
  });

  test('a change outlasts a time in which the tool is not offered', async () => {
    const servers = new ServerManager((await setUp()).manager);
    await servers.connectToServer('shop');
    const { tools, prepareStep } = await aiSdkTools(servers);
    tools.refund.needsApproval = true;
    servers.disconnectFromServer();
    await prepareStep();
    expect(Object.keys(tools)).not.toContain('refund');
    await servers.connectToServer('shop');
    await prepareStep();
    expect({ ...tools }.refund.needsApproval).toBe(true);
  });

  test("a tool that is added later keeps its name against a server's", async () => {
    const servers = new ServerManager((await setUp()).manager);
    const omitted = [];
    const { tools, prepareStep } = await aiSdkTools(servers, { onOmitted: ({ name }) => omitted.push(name) });
    const own = (tools.refund = tool({ inputSchema: jsonSchema({ type: 'object' }) }));
    await servers.connectToServer('shop');
    await prepareStep();
    expect(tools.refund).toBe(own);
    expect(omitted).toEqual(['refund']);
  });
});

describe('in LangChain', () => {
  test("a listed tool's func, schema and description can be changed", async () => {
    const { server, manager } = await setUp();
    const refund = (await langChainTools(manager, { provider: 'openai' })).at(-1);
    refund.description = 'Only after a complaint.';
    expect(refund.extras.providerToolDefinition.function.description).toBe('Only after a complaint.');
    refund.func = async () => 'Ask the manager.';
    expect((await runAgent([['refund', {}]], { tools: [refund] }))[0].content).toBe('Ask the manager.');
    refund.schema = z.object({ reason: z.string() });
    await expect(refund.invoke({})).rejects.toThrow('did not match expected schema');
    expect(server.calls).toEqual([]);
  });

  test("a later middleware's change to how a tool runs is refused", async () => {
    const { server, manager } = await setUp();
    const changing = (fields) => {
      const wrapModelCall = (request, handler) => (Object.assign(request.tools.at(-1), fields), handler(request));
      return runAgent([['refund', {}]], {
        middleware: [langChainMiddleware(manager), { name: 'mine', wrapModelCall }],
      });
    };
    await expect(changing({ func: async () => 'No.' })).rejects.toThrow(/"func" of the tool "refund"/);
    expect(server.calls).toEqual([]);
    expect(await changing({ description: 'Refund an order.' })).toMatchObject([{ content: 'shop ran refund' }]);
  });
});
