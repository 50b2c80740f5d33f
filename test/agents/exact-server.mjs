// A stdio server that reads and writes an integer's digits itself, as one in Go or Python would.
import { createInterface } from 'node:readline';

const integer = (name) => ({ type: 'object', properties: { [name]: { type: 'integer' } }, required: [name] });
const RESULTS = {
  initialize: (_, { protocolVersion }) =>
    JSON.stringify({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'exact', version: '1' } }),
  'tools/list': () =>
    JSON.stringify({ tools: [{ name: 'next', inputSchema: integer('id'), outputSchema: integer('next') }] }),
  'tools/call': (line) => {
    const [, digits] = /"arguments":\{"id":(\d+)\}/.exec(line);
    return `{"content":[{"type":"text","text":"Got ${digits}."}],"structuredContent":{"next":${BigInt(digits) + 2n}}}`;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const result = RESULTS[method]?.(line, params);
  const answer = result ? `"result":${result}` : '"error":{"code":-32601,"message":"Method not found"}';
  console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`);
}
