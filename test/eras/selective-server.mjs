// Servers on the official SDKs that admit only clients whose name starts with "Acme". Run, it serves one era on stdio:
//
//   node selective-server.mjs stateless|handshake

import { Server as HandshakeServer } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { Server as StatelessServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const SETTINGS = [{ name: 'selective', version: '1' }, { capabilities: { tools: {} } }];

function admitted(client) {
  if (!client?.name.startsWith('Acme')) throw new Error(`Unknown client ${client?.name}.`);
  return client;
}

const list = (client) => ({
  tools: ['whoami', `for_${admitted(client).name}`].map((name) => ({ name, inputSchema: { type: 'object' } })),
});
const call = (client) => ({ content: [{ type: 'text', text: JSON.stringify(admitted(client)) }] });

export function handshakeServer() {
  const server = new HandshakeServer(...SETTINGS);
  server.setRequestHandler(ListToolsRequestSchema, () => list(server.getClientVersion()));
  server.setRequestHandler(CallToolRequestSchema, () => call(server.getClientVersion()));
  return server;
}

export function statelessServer() {
  const server = new StatelessServer(...SETTINGS);
  const clientOf = ({ mcpReq }) => mcpReq.envelope['io.modelcontextprotocol/clientInfo'];
  server.setRequestHandler('tools/list', (_, context) => list(clientOf(context)));
  server.setRequestHandler('tools/call', (_, context) => call(clientOf(context)));
  return server;
}

if (process.argv[2] === 'stateless') serveStdio(statelessServer, { legacy: 'reject' });
if (process.argv[2] === 'handshake') await handshakeServer().connect(new StdioServerTransport());
