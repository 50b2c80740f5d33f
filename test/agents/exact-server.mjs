// A stdio server that reads and writes an integer's digits itself, as one in Go or Python would.
import { serveJsonTexts } from './json-text-server.mjs';

const integer = (name) => ({ type: 'object', properties: { [name]: { type: 'integer' } }, required: [name] });

await serveJsonTexts({
  'tools/list': () =>
    JSON.stringify({ tools: [{ name: 'next', inputSchema: integer('id'), outputSchema: integer('next') }] }),
  'tools/call': (line) => {
    const [, digits] = /"arguments":\{"id":(\d+)\}/.exec(line);
    return `{"content":[{"type":"text","text":"Got ${digits}."}],"structuredContent":{"next":${BigInt(digits) + 2n}}}`;
  },
});
