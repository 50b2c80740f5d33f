// A stdio MCP server with something for each command. With `--stateless` it speaks only 2026-07-28.
// Each start appends its process id to SPAWN_FILE, and it is careless with API_KEY. It changes its tools
// when a file of that name with ".change" appears.

import { appendFileSync, existsSync, rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

const { SPAWN_FILE, API_KEY = 'no-key', LABEL = 'shop' } = process.env;
const ESCAPES = '\u001b]0;owned\u0007\u009b31m\u202e';
const isStateless = process.argv.includes('--stateless');
const text = (value) => ({ type: 'text', text: value });
const tool = (name, description, inputSchema = {}) => ({
  name,
  description,
  inputSchema: { type: 'object', ...inputSchema },
});

const ORDER = {
  properties: {
    code: { type: 'string', description: 'The product code.' },
    count: { type: 'integer', default: 1 },
    gift: { type: 'boolean' },
    tags: { type: 'array', items: { type: 'string' } },
    to: { type: 'object', properties: { zip: { type: 'string' } } },
  },
  required: ['code'],
};
const TOOLS = [
  tool('order', 'Places an order for a product.', ORDER),
  tool('label', 'Names this shop.', { properties: { note: { type: 'string' } } }),
  tool('refuse', 'Always reports an error.'),
  tool('hang', 'Never answers.'),
  tool('photo', 'Returns a picture.'),
  tool('nasty', `Uses the key ${API_KEY}.${ESCAPES}\nforged\tline`),
];
const CALLS = {
  order: (args) => ({ content: [text(JSON.stringify(args))] }),
  label: () => ({ content: [text(LABEL)] }),
  refuse: () => ({ content: [text('Out of stock.')], isError: true }),
  photo: () => ({ content: [text('Here:'), { type: 'image', mimeType: 'image/png', data: 'AP8K' }] }),
  nasty: () => ({ content: [text(ESCAPES)] }),
};
const CONTENTS = { 'shop://terms': { text: 'No refunds' }, 'shop://logo': { blob: 'AP8K', mimeType: 'image/png' } };
const capabilities = { tools: {}, prompts: {}, resources: {} };
const serverInfo = { name: 'shop', version: '1.0.0' };

const METHODS = {
  ...(isStateless
    ? { 'server/discover': () => ({ supportedVersions: ['2026-07-28'], capabilities, serverInfo }) }
    : { initialize: () => ({ protocolVersion: '2025-11-25', capabilities, serverInfo }) }),
  'tools/list': () => ({ tools: TOOLS }),
  'tools/call': ({ name, arguments: args }) => CALLS[name]?.(args),
  'prompts/list': () => ({
    prompts: [{ name: 'thanks', description: 'Thanks a buyer.', arguments: [{ name: 'buyer', required: true }] }],
  }),
  'prompts/get': ({ arguments: { buyer } }) => ({ messages: [{ role: 'user', content: text(`Thank ${buyer}.`) }] }),
  'resources/list': () => ({
    resources: [...Object.keys(CONTENTS), `shop://${API_KEY}/stock`].map((uri) => ({ uri, name: uri.slice(7) })),
  }),
  'resources/templates/list': () => ({ resourceTemplates: [{ uriTemplate: 'shop://item/{code}', name: 'item' }] }),
  'resources/read': ({ uri }) => ({ contents: [{ uri, ...(CONTENTS[uri] ?? { text: `${uri.length} characters` }) }] }),
};

let isInitialized = false;

function outcomeOf(method, params) {
  const version = params?._meta?.['io.modelcontextprotocol/protocolVersion'];
  if (isStateless && version !== '2026-07-28') {
    return { error: { code: -32022, message: 'Unsupported protocol version', data: { supported: ['2026-07-28'] } } };
  }
  if (!isStateless && !isInitialized && method !== 'initialize')
    return { error: { code: -32600, message: 'Too early' } };
  if (!METHODS[method]) return { error: { code: -32601, message: `No such method for the key ${API_KEY}` } };
  const result = METHODS[method](params);
  const envelope = isStateless ? { resultType: 'complete', ttlMs: 60_000, cacheScope: 'public' } : {};
  return result && { result: { ...result, ...envelope } };
}

if (SPAWN_FILE) appendFileSync(SPAWN_FILE, `${process.pid}\n`);
process.stderr.write(`Starting with the key ${API_KEY}${ESCAPES}\n`);
if (process.argv.includes('--die')) process.exit(3);

const watcher = setInterval(() => {
  if (!SPAWN_FILE || !existsSync(`${SPAWN_FILE}.change`)) return;
  rmSync(`${SPAWN_FILE}.change`);
  TOOLS.splice(0, 2, tool('order', 'Is closed today.'), tool('refund', 'Pays back.'));
  process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', method: 'notifications/tools/list_changed' })}\n`);
}, 50);
watcher.unref();

createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (method === 'notifications/initialized') isInitialized = true;
  if (params?.name === 'hang' && SPAWN_FILE) appendFileSync(SPAWN_FILE, 'hanging\n');
  const outcome = id !== undefined && outcomeOf(method, params);
  if (outcome) process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, ...outcome })}\n`);
});
