// A stdio MCP server whose tools and prompt say what they were sent. Each call is also appended to CALLS_FILE.
// It does not start while DOWN_FILE exists. With DEPTH, a result is nested that deep.

import { appendFileSync, existsSync } from 'node:fs';
import { createInterface } from 'node:readline';

const { CALLS_FILE, DOWN_FILE, DEPTH } = process.env;
if (DOWN_FILE && existsSync(DOWN_FILE)) process.exit(1);

const flag = { type: 'boolean' };
const options = { type: 'object', properties: { dry_run: flag } };
const SCHEMAS = {
  clean: { properties: { dry_run: flag, path: { type: 'string' }, options, jobs: { type: 'array', items: options } } },
  open: { properties: { dry_run: flag }, additionalProperties: true },
  none: { properties: {} },
  any: {},
  find: { properties: { id: { type: 'integer', default: 'LONG_ID', enum: ['LONG_ID'] } } },
};

function record(args = {}) {
  const text = JSON.stringify(args);
  appendFileSync(CALLS_FILE, `${text}\n`);
  return { type: 'text', text };
}

const METHODS = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: {}, prompts: {} },
    serverInfo: { name: 'cleaner', version: '1.0.0' },
  }),
  'tools/list': () => ({
    tools: Object.entries(SCHEMAS).map(([name, schema]) => ({ name, inputSchema: { type: 'object', ...schema } })),
  }),
  'tools/call': (params) => ({ content: [record(params.arguments)], structuredContent: DEPTH && 'NESTED' }),
  'prompts/list': () => ({ prompts: [{ name: 'plan', arguments: [{ name: 'dry_run' }] }] }),
  'prompts/get': (params) => ({ messages: [{ role: 'user', content: record(params.arguments) }] }),
};

createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const outcome = METHODS[method] ? { result: METHODS[method](params) } : { error: { code: -32601, message: 'None' } };
  const reply = JSON.stringify({ jsonrpc: '2.0', id, ...outcome })
    .replaceAll('"LONG_ID"', '1234567890123456789')
    .replace('"NESTED"', () => `${'{"a":'.repeat(DEPTH)}1${'}'.repeat(DEPTH)}`);
  process.stdout.write(`${reply}\n`);
});
