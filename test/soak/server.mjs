// An MCP server whose one tool writes each call to a journal before it answers: node server.mjs NAME JOURNAL PIDS
import { appendFileSync, openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';

const [name, journalPath, pidsPath] = process.argv.slice(2);
const journal = openSync(journalPath, 'a');

const METHODS = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name, version: '1.0.0' },
  }),
  'tools/list': () => ({ tools: [{ name: 'work', inputSchema: { type: 'object', required: ['call'] } }] }),
  'tools/call'({ arguments: { call } }) {
    writeSync(journal, `${call} ${name}\n`);
    return { content: [{ type: 'text', text: `${call} ${name} ${process.pid}` }] };
  },
};

appendFileSync(pidsPath, `${process.pid}\n`);
createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = `${JSON.stringify({ jsonrpc: '2.0', id, result: METHODS[method]?.(params) ?? {} })}\n`;
  // The delay keeps calls in flight for the kills to catch.
  setTimeout(() => process.stdout.write(reply), Math.random() * 20);
});
