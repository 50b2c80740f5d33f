// A stdio MCP server that asks questions, returns files, and echoes the text of a request.
// With `--stateless` it speaks 2026-07-28. Each start appends its process id to SPAWN_FILE.
// SIGUSR2 cancels its elicitation request.

import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const isStateless = process.argv.includes('--stateless');
const object = (properties, more) => ({ type: 'object', properties, ...more });
const text = (value) => ({ content: [{ type: 'text', text: value }] });
const SCHEMAS = {
  ask: object({ request: { type: 'object' } }),
  blocks: object({ content: { type: 'array' } }),
  capabilities: object({}),
  raw: object({ id: { type: 'integer' }, note: { type: 'string' }, dryRun: { type: 'boolean' } }),
  pay: object(
    {},
    {
      oneOf: [
        object({ card: { type: 'string' }, cvc: { type: 'integer', default: 0 } }, { required: ['card'] }),
        object({ iban: { type: 'string' } }, { required: ['iban'] }),
      ],
    },
  ),
  ship: object({ speed: { enum: ['by:next day', 'slow'] }, to: object({ zip: { type: 'string' } }) }),
  odd: object({ '$(touch pwned)': { type: 'string' } }),
};
const about = { capabilities: { tools: {} }, serverInfo: { name: 'desk', version: '1.0.0' } };
const write = (message) =>
  process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message }).replace('"LONG_ID"', '9007199254740993')}\n`);
const answers = new Map();
let declared;

const CALLS = {
  async ask({ arguments: { request }, inputResponses }) {
    if (inputResponses) return text(JSON.stringify(inputResponses.question));
    const question = { method: 'elicitation/create', params: request };
    if (isStateless) return { resultType: 'input_required', inputRequests: { question } };
    write({ id: 'question', ...question });
    return text(JSON.stringify(await new Promise((resolve) => answers.set('question', resolve))));
  },
  blocks: ({ arguments: { content } }) => ({ content }),
  capabilities: () => text(JSON.stringify(declared)),
  raw: (_, line) => ({ ...text(/"arguments":(\{.*?\})/.exec(line)[1]), structuredContent: { id: 'LONG_ID' } }),
};
const METHODS = {
  ...(isStateless
    ? { 'server/discover': () => ({ supportedVersions: ['2026-07-28'], ...about }) }
    : { initialize: () => ({ protocolVersion: '2025-11-25', ...about }) }),
  'tools/list': () => ({
    tools: Object.entries(SCHEMAS).map(([name, inputSchema]) => ({ name, description: `Does ${name}.`, inputSchema })),
  }),
  'tools/call': (params, line) => (CALLS[params.name] ?? CALLS.raw)(params, line),
};

process.on('SIGUSR2', () => write({ method: 'notifications/cancelled', params: { requestId: 'question' } }));
if (process.env.SPAWN_FILE) appendFileSync(process.env.SPAWN_FILE, `${process.pid}\n`);
createInterface({ input: process.stdin }).on('line', async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (method === undefined) return answers.get(id)?.(result ?? error);
  if (id === undefined) return;
  declared =
    params?.capabilities ?? (isStateless ? params?._meta?.['io.modelcontextprotocol/clientCapabilities'] : declared);
  if (!METHODS[method]) return write({ id, error: { code: -32601, message: 'Method not found' } });
  const envelope = isStateless ? { resultType: 'complete', ttlMs: 600_000, cacheScope: 'public' } : {};
  write({ id, result: { ...envelope, ...(await METHODS[method](params, line)) } });
});
