import { randomUUID } from 'node:crypto';
import { renameSync, rmSync, type Stats, statSync } from 'node:fs';
import { access, constants, mkdir, open, readdir, realpath, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { hashOf, retryWhileBusy } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { fileLease } from './file-lease.js';
import { withLease } from './lease.js';

const MAX_TRIES = 5;

type Edit = (exists: boolean) => Promise<string>;

/**
 * Atomically replaces a file with the text that `edit` returns. Symlinks and the file's mode are preserved. Edits take
 * turns through a lease, which ends with its holder's process. If `signal` aborts or the process is stopped, that leaves the file as it was.
 */
export async function rewriteFile(path: string, newMode: number, edit: Edit, signal?: AbortSignal): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const folder = dirname(target);
  await mkdir(folder, { recursive: true });
  // A lock's name cannot hold a dot.
  const stem = `patchbay-${hashOf(basename(target)).slice(0, 12)}`;
  const draftPrefix = `${stem}-draft.`;
  const rewrite = async (): Promise<void> => {
    // A process that was killed while it wrote has left its draft, with the file's secrets.
    for (const name of await readdir(folder)) {
      if (name.startsWith(draftPrefix)) await retryWhileBusy(() => rm(join(folder, name), { force: true }));
    }
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      if (await replaceIfUnchanged(target, join(folder, draftPrefix + randomUUID()), newMode, edit, signal)) return;
    }
    throw new Error(`Another program keeps writing to ${path}, so it was not edited.`);
  };
  await withLease(await fileLease(folder, `${stem}-lock`), rewrite, signal);
}

const statOf = (path: string): Stats | undefined => statSync(path, { throwIfNoEntry: false });
const versionOf = (file: Stats | undefined): string => [file?.ino, file?.size, file?.mtimeMs].join();

/** Returns false if the file was written meanwhile, as its own host may do at any time. */
async function replaceIfUnchanged(
  target: string,
  draft: string,
  newMode: number,
  edit: Edit,
  signal?: AbortSignal,
): Promise<boolean> {
  const earlier = statOf(target);
  const text = await edit(earlier !== undefined);
  // A rename would replace a read-only file too.
  if (earlier) await access(target, constants.W_OK);
  const removeDraft = (): void => rmSync(draft, { force: true });
  // A second Ctrl-C exits at once.
  process.once('exit', removeDraft);
  try {
    const file = await open(draft, 'wx', earlier ? 0o600 : newMode);
    try {
      await file.writeFile(text);
      if (earlier) {
        await file.chown(earlier.uid, earlier.gid).catch(ignore);
        await file.chmod(earlier.mode);
      }
      await file.sync();
    } finally {
      await file.close();
    }
    // The program that has the file open may be writing it, so each try looks again.
    return await retryWhileBusy(async () => {
      signal?.throwIfAborted();
      if (versionOf(statOf(target)) !== versionOf(earlier)) return false;
      renameSync(draft, target);
      return true;
    }).catch((error: NodeJS.ErrnoException) => {
      if (error.syscall !== 'rename') throw error;
      const advice = 'If another program has it open, close that and try again.';
      throw new Error(`${target} could not be replaced (${error.code}). ${advice}`, { cause: error });
    });
  } finally {
    // The next edit removes a draft that stays.
    await retryWhileBusy(() => rm(draft, { force: true })).catch(ignore);
    process.off('exit', removeDraft);
  }
}
