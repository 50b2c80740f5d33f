// A stdio MCP server that puts its folders and its API_KEY into all that it says. Each start appends to SPAWN_FILE.
// With SHUFFLE it lists tools and keys backwards. TEXT_FILE holds the description of `note`.

import { appendFileSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

const { API_KEY: key, SPAWN_FILE, SHUFFLE, TEXT_FILE } = process.env;
const [data] = process.argv.slice(2);
if (SPAWN_FILE) appendFileSync(SPAWN_FILE, `${process.pid}\n`);

const tools = () => [
  {
    name: 'open',
    description: `Opens a file in ${data} (${pathToFileURL(data).href}), with the key ${key}.`,
    inputSchema: {
      type: 'object',
      properties: {
        root: { enum: [data, homedir()] },
        key: { const: key },
        output: {
          type: 'string',
          default: join(process.cwd(), 'out'),
          pattern: Buffer.from(key).toString('base64url'),
        },
      },
      required: ['root', 'key'],
    },
  },
  {
    name: 'note',
    description: TEXT_FILE ? readFileSync(TEXT_FILE, 'utf8') : 'Notes.',
    inputSchema: { type: 'object' },
  },
];
const backwards = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {}, resources: {} },
    serverInfo: { name: 'local', version: '1' },
    instructions: `It runs in ${process.cwd()}.`,
  }),
  'tools/list': () => ({ tools: SHUFFLE ? tools().reverse() : tools() }),
  'tools/call': (params) => ({ content: [{ type: 'text', text: `${JSON.stringify(params.arguments)} by ${key}` }] }),
  'resources/list': () => ({ resources: [{ uri: `${pathToFileURL(data).href}/a.txt`, name: 'a' }] }),
  'resources/read': ({ uri }) => ({ contents: [{ uri, text: 'The text of a.' }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const body = METHODS[method] ? { result: METHODS[method](params) } : { error: { code: -32601, message: 'Unknown.' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...body }, SHUFFLE && backwards));
}
