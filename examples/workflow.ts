// One job across two servers: the filesystem server reads notes, and the memory server indexes them.
import { mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { createClientManager, type ToolArguments } from 'mcp-patchbay';
import { officialServer, textOf } from './helpers.js';

const folder = await realpath(await mkdtemp(join(tmpdir(), 'patchbay-workflow-')));
await writeFile(join(folder, 'release.md'), 'Ship on Friday.\nWrite the upgrade notes.');
await writeFile(join(folder, 'garden.md'), 'Plant the tulips.');

const manager = createClientManager({ confirmation: 'allow' });
manager.calls$.subscribe(({ server, toolName, outcome }) => console.log(`${server} ${toolName}: ${outcome}`));

/** A tool's own failure comes back as a result, so a workflow checks for it. */
async function call(name: string, args: ToolArguments): Promise<string> {
  const result = await manager.executeTool(name, args);
  if (result.isError) throw new Error(`${name} failed: ${textOf(result)}`);
  return textOf(result);
}

try {
  await manager.initializeFromConfig(
    {
      files: { script: officialServer('filesystem'), args: [folder] },
      memory: { script: officialServer('memory'), env: { MEMORY_FILE_PATH: join(folder, 'graph.jsonl') } },
    },
    'strict',
  );
  const paths = (await call('search_files', { path: folder, pattern: '*.md' })).split('\n');
  const entities = await Promise.all(
    paths.map(async (path) => ({
      name: basename(path),
      entityType: 'note',
      observations: (await call('read_text_file', { path })).split('\n'),
    })),
  );
  await call('create_entities', { entities });
  const found = JSON.parse(await call('search_nodes', { query: 'Friday' })) as { entities: { name: string }[] };
  console.log(`Notes that mention Friday: ${found.entities.map(({ name }) => name).join(', ')}`);
} finally {
  await manager.close();
  await rm(folder, { recursive: true });
}
