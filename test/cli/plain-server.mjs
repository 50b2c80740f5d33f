// A JSON-RPC server that knows nothing of MCP. Its first argument says what it does with an unknown method:
// `refuse`, `ignore` or `die`.

import { createInterface } from 'node:readline';

const seen = [];
const METHODS = {
  add: ([a, b]) => a + b,
  argv: () => [...process.argv.slice(3), process.env.GREETING ?? null, process.env.UNRELATED ?? null],
  seen: () => seen,
  slow: () => new Promise((resolve) => setTimeout(resolve, 100, 'late')),
  never: () => new Promise(() => {}),
  quit: () => process.exit(4),
};

createInterface({ input: process.stdin }).on('line', async (line) => {
  const { id, method, params } = JSON.parse(line);
  const answer = (outcome) => id !== undefined && console.log(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }));
  seen.push(method);
  if (METHODS[method]) answer({ result: await METHODS[method](params) });
  else if (process.argv[2] === 'die') process.exit(1);
  else if (process.argv[2] === 'refuse') answer({ error: { code: -32601, message: 'Method not found' } });
});
