// Search by meaning over two real MCP servers, with a model that runs in this process and needs no key or network.
//   npm install --prefix examples/local-embeddings
//   npx tsx examples/local-embeddings/main.ts ["a query"]
import { createRequire } from 'node:module';
import { createClientManager, EmbeddingSearch, type SearchPlugin } from 'mcp-patchbay';
import { localModel } from './local-model.js';

const query = process.argv[2] ?? 'what is 19 plus 23';
const official = (name: string) => ({
  command: process.execPath,
  args: [createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`)],
});

async function show(title: string, search?: SearchPlugin): Promise<void> {
  await using manager = createClientManager({ search });
  await manager.initializeFromConfig({ everything: official('everything'), memory: official('memory') });
  const results = await manager.searchTools(query, { limit: 3 });
  console.log(
    `${title}: ${results.map(({ tool, score }) => `${tool.name} ${score.toFixed(2)}`).join(', ') || 'nothing'}`,
  );
}

await using model = localModel();
await show('By words');
// This search waits for the tools' vectors. A lasting program would add `background: true`, and a `stateDir` to keep them.
await show('By meaning', new EmbeddingSearch(model.options));
