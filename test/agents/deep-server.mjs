// A stdio server whose result is nested more deeply than `JSON.stringify` can write.
import { serveJsonTexts } from './json-text-server.mjs';

const DEPTH = 10_000;
const nested = `${'{"a":'.repeat(DEPTH)}["bottom",1234567890123456789]${'}'.repeat(DEPTH)}`;

await serveJsonTexts({
  'tools/list': () => JSON.stringify({ tools: [{ name: 'pay', inputSchema: { type: 'object' } }] }),
  'tools/call': () => `{"content":[{"type":"text","text":"Paid."}],"structuredContent":${nested}}`,
});
