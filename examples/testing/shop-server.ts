// The server that the application uses. Its tests do not need it.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const stock = new Map([
  ['tea', 2],
  ['coffee', 40],
]);
const server = new McpServer(
  { name: 'shop', version: '1.0.0' },
  { instructions: 'Look at the stock before you order.' },
);

server.registerTool(
  'get_stock',
  {
    description: 'Counts the units of a product.',
    inputSchema: { product: z.string() },
    outputSchema: { units: z.number() },
  },
  ({ product }) => {
    const units = stock.get(product) ?? 0;
    return { content: [{ type: 'text', text: `${units} units` }], structuredContent: { units } };
  },
);
server.registerTool(
  'order',
  { description: 'Orders more of a product.', inputSchema: { product: z.string(), units: z.number().int().min(1) } },
  ({ product, units }) => {
    stock.set(product, (stock.get(product) ?? 0) + units);
    return {
      content: [{ type: 'text', text: `Ordered ${units} of ${product} with the key ${process.env.SHOP_KEY}.` }],
    };
  },
);
await server.connect(new StdioServerTransport());
