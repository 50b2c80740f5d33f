// A confirmation plugin of your own: files may be written in one folder only.
// Run it with: npx tsx examples/custom-confirmation.ts
import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve, sep } from 'node:path';
import {
  type ConfirmationPlugin,
  type ConfirmationRequest,
  confirmationRules,
  createClientManager,
  PatchbayError,
} from 'mcp-patchbay';
import { officialServer } from './helpers.js';

class WritesOnlyIn implements ConfirmationPlugin {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  async requestConfirmation({ originalName, args }: ConfirmationRequest): Promise<boolean | undefined> {
    // `undefined` leaves the call to the next plugin.
    if (originalName !== 'write_file') return undefined;
    // The arguments have been checked against the tool's schema, and are exactly what the server will get.
    if (resolve(String(args.path)).startsWith(this.#folder + sep)) return true;
    // `false` denies too, but an error can give the reason.
    throw new PatchbayError('DENIED', 'Files may be written only in the outbox.');
  }
}

const root = await realpath(await mkdtemp(join(tmpdir(), 'patchbay-example-')));
const outbox = join(root, 'outbox');
await mkdir(outbox);

const manager = createClientManager({
  confirmation: [
    new WritesOnlyIn(outbox),
    confirmationRules([{ action: 'allow', annotations: { readOnlyHint: true } }], { trustedServers: 'files' }),
    'deny',
  ],
});

async function attempt(label: string, tool: string, args: Record<string, unknown>): Promise<void> {
  try {
    const result = await manager.executeTool(tool, args);
    console.log(`${label}: ${result.isError ? 'the tool failed' : 'done'}`);
  } catch (error) {
    if (!(error instanceof PatchbayError)) throw error;
    console.log(`${label}: ${error.code}. ${error.message}`);
  }
}

try {
  await manager.connectServer('files', { script: officialServer('filesystem'), args: [root] });
  const letter = join(outbox, 'letter.txt');
  await attempt('Write in the outbox', 'write_file', { path: letter, content: 'Hello' });
  await attempt('Write beside it', 'write_file', { path: `${outbox}/../letter.txt`, content: 'Hello' });
  await attempt('Read', 'read_text_file', { path: letter });
  await attempt('Move', 'move_file', { source: letter, destination: join(root, 'moved.txt') });
} finally {
  await manager.close();
  await rm(root, { recursive: true });
}
