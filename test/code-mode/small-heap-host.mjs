// Runs the program in its argument over a server that makes results of any size, and prints how it ended.

import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const text = (words) => ({ type: 'text', text: words });
const ANSWERS = {
  text: (words) => ({ result: { content: [text(words)] } }),
  halves: (words) => ({ result: { content: [text(words), text(words)] } }),
  data: (words) => ({ result: { content: [], structuredContent: { words } } }),
  image: (data) => ({ result: { content: [{ type: 'image', mimeType: 'image/png', data }] } }),
  captioned: (words) => ({
    result: { content: [text(words), { type: 'image', mimeType: 'image/png', data: 'AAAA' }] },
  }),
  failure: (words) => ({ result: { content: [text(words)], isError: true } }),
  refusal: (words) => ({ error: { code: -32000, message: 'No.', data: { words } } }),
};
const METHODS = {
  initialize: () => ({
    result: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'big', version: '1' } },
  }),
  'tools/list': () => ({
    result: { tools: [...Object.keys(ANSWERS), 'hang'].map((name) => ({ name, inputSchema: { type: 'object' } })) },
  }),
  'tools/call': ({ name, arguments: { mb = 0, char = 'x' } }) => ANSWERS[name]?.(char.repeat(mb * 1e6)),
};

if (process.argv[2] === '--serve') {
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    const answer = METHODS[method]?.(params);
    if (answer)
      await new Promise((sent) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, ...answer })}\n`, sent));
  }
} else {
  const { createClientManager } = await import('mcp-patchbay');
  const { CodeMode } = await import('mcp-patchbay/code-mode');
  const manager = createClientManager({ confirmation: 'allow' });
  const args = [fileURLToPath(import.meta.url), '--serve'];
  await manager.connectServer('big', { command: process.execPath, args, protocol: 'legacy' });
  const run = new CodeMode(manager, { timeout: Infinity, maxCalls: Infinity }).run(process.argv[2]);
  const outcome = await run.then(
    ({ value, logs }) => ({ value, logs }),
    ({ code, message }) => ({ code, message }),
  );
  console.log(JSON.stringify(outcome));
  await manager.close();
}
