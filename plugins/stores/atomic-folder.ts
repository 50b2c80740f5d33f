import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { link, mkdir, open, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { retryWhileBusy } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { PRIVATE_FOLDER, unlessMissing } from './file-system.js';

/** The `readFile` of `fs/promises` creates a `FileHandle`, which takes longer than reading a small file. */
const readFile = promisify(fs.readFile);

const DRAFT_NAME = /^[\da-f-]{36}\.draft$/;
/** A temporary file this old was left by a writer that was killed. */
const ABANDONED_MS = 60 * 60_000;

/** A folder whose files are replaced atomically. The first write creates it; until then it reads as empty. */
export class AtomicFolder {
  readonly path: string;
  readonly #drafts: string;
  #swept: Promise<void> | undefined;

  /** `beforeWrite` is called once the folders exist, with whether any of them had to be created. */
  constructor(
    parent: string,
    name: string,
    private readonly beforeWrite: (isNew: boolean) => Promise<void>,
  ) {
    this.path = join(parent, name);
    this.#drafts = join(parent, 'drafts');
  }

  async names(): Promise<string[]> {
    return (await readdir(this.path).catch(unlessMissing)) ?? [];
  }

  read(name: string): Promise<string | undefined> {
    return retryWhileBusy(() => readFile(join(this.path, name), 'utf8')).catch(unlessMissing);
  }

  /** With `flush`, the text is synced to disk before it replaces the file. */
  write(name: string, text: string, { flush }: { flush: boolean }): Promise<void> {
    return this.#publish(name, text, flush, rename);
  }

  /** Writes a file unless it exists, and resolves to whether it did. Unlike a rename, a hard link replaces nothing. */
  async create(name: string, text: string): Promise<boolean> {
    try {
      await this.#publish(name, text, true, (draft, path) => link(draft, path).then(() => rm(draft).catch(ignore)));
    } catch (error) {
      const { syscall, code } = error as NodeJS.ErrnoException;
      if (syscall === 'link' && code === 'EEXIST') return false;
      throw error;
    }
    // So that the new name outlasts a power cut. Windows cannot sync a folder.
    await open(this.path)
      .then((folder) => folder.sync().finally(() => folder.close()))
      .catch(ignore);
    return true;
  }

  remove(name: string): Promise<void> {
    return retryWhileBusy(() => rm(join(this.path, name), { force: true }));
  }

  async #publish(name: string, text: string, flush: boolean, move: typeof rename): Promise<void> {
    const created = await Promise.all([mkdir(this.path, PRIVATE_FOLDER), mkdir(this.#drafts, PRIVATE_FOLDER)]);
    await this.beforeWrite(created.some(Boolean));
    await (this.#swept ??= removeAbandoned(this.#drafts).catch(ignore));

    const draft = join(this.#drafts, `${randomUUID()}.draft`);
    try {
      await writeFile(draft, text, { mode: 0o600, flush });
      await retryWhileBusy(() => move(draft, join(this.path, name)));
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
  }
}

async function removeAbandoned(drafts: string): Promise<void> {
  for (const name of await readdir(drafts)) {
    const path = join(drafts, name);
    if (DRAFT_NAME.test(name) && Date.now() - (await stat(path)).mtimeMs > ABANDONED_MS) await rm(path);
  }
}
