import { randomUUID } from 'node:crypto';
import { type FSWatcher, mkdirSync, watch } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import type { StorePlugin } from '../../src/contracts/store.js';
import { hashOf } from '../../src/support/json.js';
import { ignore } from '../../src/support/waiting.js';
import { fileLease } from './file-lease.js';
import { KeyedListeners, KeyedQueue } from '../../src/support/keyed.js';
import { withHome } from '../../src/support/paths.js';
import { withLease } from './lease.js';

const PRIVATE_FOLDER = { recursive: true, mode: 0o700 } as const;
const DRAFT_NAME = /^[\da-f-]{36}\.draft$/;
/** A draft of this age was left by a writer that was killed. */
const ABANDONED_MS = 60 * 60_000;

/** A store in a folder, which processes on one machine can share. Only its owner can read what it writes. */
export class FileStore implements StorePlugin {
  readonly #folder: string;
  readonly #records: string;
  readonly #writes = new KeyedQueue();
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();
  #watcher: FSWatcher | undefined;
  #swept: Promise<void> | undefined;

  /** The folder is made when it is first needed. A leading `~` is the home folder. */
  constructor(folder: string) {
    if (typeof folder !== 'string' || folder.trim() === '') {
      throw new PatchbayError('INVALID_CONFIG', 'The state folder must be a path, such as "./.patchbay".');
    }
    this.#folder = resolve(withHome(folder));
    this.#records = join(this.#folder, 'records');
  }

  get(key: string): Promise<string | undefined> {
    return readFile(join(this.#records, fileNameOf(key)), 'utf8').catch((error: NodeJS.ErrnoException) =>
      error.code === 'ENOENT' ? undefined : this.#fail(error),
    );
  }

  set(key: string, value: string): Promise<void> {
    return this.#writes.run(key, () => this.#replace(fileNameOf(key), value)).catch(this.#fail);
  }

  delete(key: string): Promise<void> {
    return this.#writes.run(key, () => rm(join(this.#records, fileNameOf(key)), { force: true })).catch(this.#fail);
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const contend = async (): Promise<T> => {
      const locks = join(this.#folder, 'locks');
      await mkdir(locks, PRIVATE_FOLDER).catch(this.#fail);
      return withLease(await fileLease(locks, fileNameOf(key)), work, signal);
    };
    return this.#locks.run(key, contend, signal);
  }

  /** Watching does not keep the process alive. */
  watch(key: string, listener: () => void): () => void {
    const remove = this.#listeners.add(fileNameOf(key), listener);
    if (!this.#watcher) this.#resetWatcher();
    return () => {
      remove();
      if (this.#listeners.isEmpty) this.#resetWatcher();
    };
  }

  async #replace(name: string, value: string): Promise<void> {
    const drafts = join(this.#folder, 'drafts');
    const [created] = await Promise.all([mkdir(this.#records, PRIVATE_FOLDER), mkdir(drafts, PRIVATE_FOLDER)]);
    // A watcher does not outlive its folder, which the user may have cleared.
    if (created) this.#resetWatcher();
    await (this.#swept ??= removeAbandoned(drafts).catch(ignore));

    const draft = join(drafts, `${randomUUID()}.draft`);
    try {
      await writeFile(draft, value, { mode: 0o600, flush: true });
      await rename(draft, join(this.#records, name));
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
  }

  #resetWatcher(): void {
    this.#watcher?.close();
    this.#watcher = undefined;
    if (this.#listeners.isEmpty) return;
    try {
      mkdirSync(this.#records, PRIVATE_FOLDER);
      this.#watcher = watch(this.#records, { persistent: false }, (_, name) =>
        name ? this.#listeners.notify(name) : this.#listeners.notifyAll(),
      ).on('error', () => {
        this.#watcher = undefined;
      });
    } catch {
      // The system is out of watches, or the folder is unusable, which reads and writes report.
    }
  }

  readonly #fail = (cause: unknown): never => {
    const message = `Cannot use the state folder ${this.#folder} (${messageOf(cause)}). Choose a folder that you can write to.`;
    throw new PatchbayError('INVALID_CONFIG', message, { cause });
  };
}

/** The start of the key is there for people. The hash keeps keys apart, whatever their length, case or characters. */
function fileNameOf(key: string): string {
  const hint = key
    .slice(0, 32)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '_');
  return `${hint}_${hashOf(key).slice(0, 40)}`;
}

async function removeAbandoned(drafts: string): Promise<void> {
  for (const name of await readdir(drafts)) {
    const path = join(drafts, name);
    if (DRAFT_NAME.test(name) && Date.now() - (await stat(path)).mtimeMs > ABANDONED_MS) await rm(path);
  }
}
