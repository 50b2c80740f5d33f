import { access, constants, type FileHandle, mkdir, open, realpath, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../support/async/waiting.js';

const LOCK_WAIT_MS = 5000;
const LOCK_RETRY_MS = 25;

/**
 * Atomically replaces a file with the text that `edit` returns. The text is first written to `<file>.lock`, which also
 * serializes concurrent edits. Symlinks and the file's mode are preserved.
 */
export async function rewriteFile(
  path: string,
  newMode: number,
  edit: (exists: boolean) => Promise<string>,
): Promise<void> {
  const target = await realpath(path).catch(() => path);
  await mkdir(dirname(target), { recursive: true });
  const lockPath = `${target}.lock`;
  const lock = await createLock(lockPath, newMode);
  try {
    try {
      const earlier = await stat(target).catch(ignore);
      const text = await edit(earlier !== undefined);
      if (earlier) {
        // A rename would replace a read-only file too.
        await access(target, constants.W_OK);
        await lock.chown(earlier.uid, earlier.gid).catch(ignore);
        await lock.chmod(earlier.mode);
      }
      await lock.writeFile(text);
      await lock.sync();
    } finally {
      await lock.close();
    }
    await rename(lockPath, target);
  } catch (error) {
    await rm(lockPath, { force: true });
    throw error;
  }
}

async function createLock(path: string, mode: number): Promise<FileHandle> {
  for (let waited = 0; waited < LOCK_WAIT_MS; waited += LOCK_RETRY_MS) {
    try {
      return await open(path, 'wx', mode);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
    await sleep(LOCK_RETRY_MS);
  }
  throw new Error(`Another command is editing the file. If none is, delete ${path}.`);
}
