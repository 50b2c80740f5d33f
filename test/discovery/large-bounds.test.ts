import { Ajv } from 'ajv';
import { ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { expect, it } from 'vitest';
import { testManager } from '../support/manager.js';

const id = { type: 'integer', maximum: 9223372036854775807n, default: 1234567890123456789n };
const inputSchema = { type: 'object', properties: { id } };

it.each([false, true])(
  'an AgentTool has a valid schema, and a model the digits (bigIntegers: %s)',
  async (bigIntegers) => {
    const manager = testManager({ bigIntegers }).registerOnly({
      name: 'go',
      connect: async () => {},
      disconnect: async () => {},
      isConnected: () => true,
      listTools: async () => [{ name: 'get', inputSchema }],
      callTool: async () => ({ content: [] }),
    });
    await manager.initializeAll();
    const servers = new ServerManager(manager);
    const [tool] = await servers.connectToServer('go');

    expect(new Ajv().validate(JSON.parse(JSON.stringify(tool.inputSchema)), { id: 5 })).toBe(true);
    expect(tool.inputSchema.properties.id.default).toBe('1234567890123456789');
    expect(JSON.stringify(await anthropicTools(servers).definitions())).toContain('maximum: 9223372036854775807');
  },
);
