import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

/** The config of a server whose address and settings are the same on every machine. It adds its calls to `amounts`. */
export function fixedServer(amounts) {
  const server = new Server({ name: 'shop', version: '1' }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: [{ name: 'refund', inputSchema: { type: 'object' } }],
  }));
  server.setRequestHandler(
    CallToolRequestSchema,
    ({
      params: {
        arguments: { amount },
      },
    }) => {
      amounts.push(String(amount));
      return { content: [{ type: 'text', text: `Refunded ${amount}.` }] };
    },
  );
  return { type: 'in-memory', server };
}
