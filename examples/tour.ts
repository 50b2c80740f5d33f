// `npm start`: three real servers, colliding names, a stream of changes, and a denied call.
import { mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { confirmationRules, createClientManager, PatchbayError } from 'mcp-patchbay';
import { officialServer, textOf } from './helpers.js';

const root = await realpath(await mkdtemp(join(tmpdir(), 'patchbay-tour-')));
const [notes, drafts] = [join(root, 'notes'), join(root, 'drafts')];
await Promise.all([mkdir(notes), mkdir(drafts)]);
await writeFile(join(notes, 'hello.txt'), 'Hello from the notes server.');
await writeFile(join(drafts, 'hello.txt'), 'Hello from the drafts server.');

const manager = createClientManager({
  confirmation: [confirmationRules([{ action: 'allow', tool: 'read_*' }]), 'deny'],
});

manager.toolChanges$.subscribe(({ server, added, removed }) => {
  const [sign, tools] = added.length > 0 ? ['+', added] : ['-', removed];
  const examples = tools.slice(0, 2).map(({ name }) => name);
  console.log(`  ${server}: ${sign}${tools.length} tools (${examples.join(', ')}, ...)`);
});

try {
  console.log('Starting three servers. Tool changes stream in:');
  await manager.initializeFromConfig(
    {
      notes: { script: officialServer('filesystem'), args: [notes] },
      drafts: { script: officialServer('filesystem'), args: [drafts] },
      memory: { script: officialServer('memory'), env: { MEMORY_FILE_PATH: join(root, 'memory.jsonl') } },
    },
    'strict',
  );

  console.log('\nA tool and its remapped twin:');
  for (const [name, folder] of Object.entries({ read_text_file: notes, drafts__read_text_file: drafts })) {
    const result = await manager.executeTool(name, { path: join(folder, 'hello.txt') });
    console.log(`  ${name} -> ${textOf(result)}`);
  }

  console.log('\nThe rules allow only reads:');
  await manager.executeTool('write_file', { path: join(notes, 'hello.txt'), content: '' }).catch((error: unknown) => {
    if (!(error instanceof PatchbayError)) throw error;
    console.log(`  ${error.code}: ${error.message}`);
  });

  console.log('\nClosing:');
} finally {
  await manager.close();
  await rm(root, { recursive: true });
}
