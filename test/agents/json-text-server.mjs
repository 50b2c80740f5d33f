import { createInterface } from 'node:readline';

const initialize = (_, { protocolVersion }) =>
  JSON.stringify({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'texts', version: '1' } });

/** Serves MCP on stdio. For each method, `results` has a function from the request's line to the result's JSON text. */
export async function serveJsonTexts(results) {
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) continue;
    const result = { initialize, ...results }[method]?.(line, params);
    const answer = result ? `"result":${result}` : '"error":{"code":-32601,"message":"Method not found"}';
    console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`);
  }
}
