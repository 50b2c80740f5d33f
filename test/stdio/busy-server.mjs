// An MCP server that never answers a call of `hang`, and sends a burst of messages when `burst` is called.
import { createInterface } from 'node:readline';

const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const tools = ['hang', 'burst'].map((name) => ({ name, inputSchema: { type: 'object' } }));
const tokens = [];
const MESSAGES = {
  log: () => ({ method: 'notifications/message', params: { level: 'info', data: 'Working' } }),
  progress: (index) => ({
    method: 'notifications/progress',
    params: { progressToken: tokens[index % tokens.length], progress: index },
  }),
  notification: () => ({ method: 'notifications/example', params: {} }),
};

createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (method === 'initialize') send({ id, result: { protocolVersion: '2025-11-25', capabilities: { tools: {} } } });
  if (method === 'tools/list') send({ id, result: { tools } });
  if (method !== 'tools/call') return;
  if (params.name === 'hang') return void tokens.push(params._meta.progressToken);
  const { kind, count } = params.arguments;
  for (let index = 0; index < count; index++) send(MESSAGES[kind](index));
  send({ id, result: { content: [{ type: 'text', text: String(tokens.length) }] } });
});
