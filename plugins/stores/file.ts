import { type FSWatcher, mkdirSync, watch } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import {
  KeyedQueue,
  messageOf,
  PatchbayError,
  type StorePlugin,
  type StoreWriteOptions,
  withHome,
} from '../../src/plugin/index.js';
import { KeyedListeners } from '../shared/keyed-listeners.js';
import { ignore } from '../shared/errors.js';
import { type CreateOptions, lifetimeOf, lifetimeOfNew } from './write-options.js';
import { AtomicFolder } from './atomic-folder.js';
import { fileLease } from './file-lease.js';
import { fileNameOf, hintOf, PRIVATE_FOLDER } from './file-system.js';
import { keepOutOfGit } from './git-ignore.js';
import { withLease } from './lease.js';
import { erasureNameOf, legacyNamePattern, prefixesOf } from './legacy-files.js';
import { metadataText, parseRecord, recordFileText, type RecordMetadata, type StoredRecord } from './record-file.js';

const SWEEP_PERIOD_MS = 60 * 60_000;
/** The expiry is rewritten only if it moves by more than this fraction of the time to live. */
const MIN_RENEWAL = 0.01;

/** A store in a folder, which processes on one machine can share. Only its owner can read what it writes. */
export class FileStore implements StorePlugin {
  readonly #folder: string;
  readonly #records: AtomicFolder;
  /** Later changes to metadata. Rewriting the record for them could undo another process's write. */
  readonly #metadata: AtomicFolder;
  readonly #writes = new KeyedQueue();
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();
  #watcher: FSWatcher | undefined;
  #gitRules: Promise<void> | undefined;
  #firstRead: Promise<void> | undefined;
  #nextSweepAt = 0;
  /** What `get` has read in this turn of the event loop, so that a renewal just after it need not read the file again. */
  #justRead: RecordMetadata | undefined;

  /** The folder is made when it is first needed. A leading `~` is the home folder. */
  constructor(folder: string) {
    if (typeof folder !== 'string' || folder.trim() === '') {
      throw new PatchbayError('INVALID_CONFIG', 'The state folder must be a path, such as "./.patchbay".');
    }
    this.#folder = resolve(withHome(folder));
    this.#records = new AtomicFolder(this.#folder, 'records', (isNew) => {
      // A watcher stops working when its folder is deleted, as when the user clears the state.
      if (isNew) this.#resetWatcher();
      return this.#keepOutOfGit(isNew);
    });
    this.#metadata = new AtomicFolder(this.#folder, 'metadata', (isNew) => this.#keepOutOfGit(isNew));
  }

  async get(key: string): Promise<string | undefined> {
    await (this.#firstRead ??= this.#coverExistingRecords().catch(ignore));
    const record = await this.#read(fileNameOf(key)).catch(this.#fail);
    // Release 0.1.0 did not store keys, so this read is the first chance to learn the record's key.
    if (record && !record.metadata) {
      if (await this.#isErased(key).catch(this.#fail)) return this.delete(key).then(() => undefined);
      await this.#amend({ key }, (metadata) => !metadata).catch(ignore);
    }
    this.#justRead = record?.metadata;
    if (record?.metadata?.expiresAt) setImmediate(() => (this.#justRead = undefined));
    return isLive(record) ? record.value : undefined;
  }

  async set(key: string, value: string, options?: StoreWriteOptions): Promise<void> {
    const ttl = lifetimeOf(options);
    if (Number.isFinite(ttl)) this.#sweep().catch(ignore);
    return this.#change(fileNameOf(key), async (name) => {
      const old = ttl === 'keep' ? await this.#read(name) : undefined;
      if (ttl === 'keep' && !isLive(old)) return;
      const expiresAt = ttl === 'keep' ? old?.metadata?.expiresAt : Date.now() + ttl;
      await this.#metadata.remove(name);
      await this.#records.write(name, recordFileText(value, { key, expiresAt }), { flush: true });
    });
  }

  async setIfAbsent(key: string, value: string, options?: CreateOptions): Promise<boolean> {
    const ttl = lifetimeOfNew(options);
    if (Number.isFinite(ttl)) this.#sweep().catch(ignore);
    const name = fileNameOf(key);
    const create = (): Promise<boolean> =>
      this.#change(name, () => this.#records.create(name, recordFileText(value, { key, expiresAt: Date.now() + ttl })));
    if (await create()) return true;
    if (isLive(await this.#read(name).catch(this.#fail))) return false;
    // The file has expired. Without the lock, a rival could take it for expired too, and remove the new one.
    return this.withLock(`${key}/replacing`, async () => {
      await this.#change(name, async () => {
        const record = await this.#read(name);
        if (record && !isLive(record)) await this.#remove(name);
      });
      return create();
    });
  }

  delete(key: string): Promise<void> {
    return this.#change(fileNameOf(key), (name) => this.#remove(name));
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const contend = async (): Promise<T> => {
      const locks = join(this.#folder, 'locks');
      await mkdir(locks, PRIVATE_FOLDER)
        .then((created) => this.#keepOutOfGit(created !== undefined))
        .catch(this.#fail);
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

  async expireAfter(key: string, ttlMs: number): Promise<void> {
    const expiresAt = Date.now() + ttlMs;
    const isNeeded = (old: RecordMetadata | undefined): boolean =>
      Math.abs((old?.expiresAt ?? Infinity) - expiresAt) > ttlMs * MIN_RENEWAL;
    if (this.#justRead?.key !== key || isNeeded(this.#justRead)) await this.#amend({ key, expiresAt }, isNeeded);
  }

  /** A record of release 0.1.0 is listed once it has been read or written. */
  async listKeys(prefix: string): Promise<string[]> {
    const keys = await this.#unexpiredKeys(hintOf(prefix)).catch(this.#fail);
    return keys.filter((key) => key.startsWith(prefix));
  }

  async readUnlisted(prefix: string): Promise<string[]> {
    return [...(await this.#keylessFiles(prefix).catch(this.#fail)).values()];
  }

  /** File names do not reveal keys, so this leaves a marker that makes `get` delete such records under `prefix`. */
  async deleteUnlisted(prefix: string): Promise<string[]> {
    const names = [...(await this.#keylessFiles(prefix).catch(this.#fail)).keys()];
    if (names.length === 0) return [];
    await this.#change(erasureNameOf(prefix), (name) => this.#metadata.write(name, '{"version":1}', { flush: true }));
    return names.map((name) => join(this.#records.path, name));
  }

  /** The values of the records of release 0.1.0 that may be under `prefix`, by file name. */
  async #keylessFiles(prefix: string): Promise<Map<string, string>> {
    const [pattern, files] = [legacyNamePattern(prefix), new Map<string, string>()];
    for (const name of await this.#records.names()) {
      const record = pattern.test(name) ? await this.#read(name) : undefined;
      if (record && !record.metadata) files.set(name, record.value);
    }
    return files;
  }

  async #isErased(key: string): Promise<boolean> {
    const erasures = await Promise.all(prefixesOf(key).map((prefix) => this.#metadata.read(erasureNameOf(prefix))));
    return erasures.some((erasure) => erasure !== undefined);
  }

  /** Reads the files whose names start with `hint`, and removes those that have expired. */
  async #unexpiredKeys(hint: string): Promise<string[]> {
    const keys: string[] = [];
    for (const name of await this.#records.names()) {
      if (!name.startsWith(hint)) continue;
      await this.#writes.run(name, async () => {
        const record = await this.#read(name);
        if (!record?.metadata) return;
        if (isLive(record)) keys.push(record.metadata.key);
        else await this.#remove(name);
      });
    }
    return keys;
  }

  async #sweep(): Promise<void> {
    if (Date.now() < this.#nextSweepAt) return;
    this.#nextSweepAt = Date.now() + SWEEP_PERIOD_MS;
    await this.#unexpiredKeys('');
  }

  #amend(metadata: RecordMetadata, isNeeded: (old: RecordMetadata | undefined) => boolean): Promise<void> {
    return this.#change(fileNameOf(metadata.key), async (name) => {
      const record = await this.#read(name);
      if (!isLive(record) || !isNeeded(record.metadata)) return;
      await this.#metadata.write(name, metadataText(metadata), { flush: false });
    });
  }

  #change<T>(name: string, change: (name: string) => Promise<T>): Promise<T> {
    this.#justRead = undefined;
    return this.#writes.run(name, () => change(name)).catch(this.#fail);
  }

  async #read(name: string): Promise<StoredRecord | undefined> {
    const text = await this.#records.read(name);
    return text === undefined ? undefined : parseRecord(text, await this.#metadata.read(name));
  }

  async #remove(name: string): Promise<void> {
    await this.#records.remove(name);
    await this.#metadata.remove(name);
  }

  /** Adds the git rules to a folder from an earlier release, even if this process never writes to it. */
  async #coverExistingRecords(): Promise<void> {
    if ((await this.#records.names()).length > 0) await this.#keepOutOfGit(false);
  }

  #keepOutOfGit(hasNewFolder: boolean): Promise<void> {
    if (hasNewFolder || !this.#gitRules) {
      // One at a time, so that a rule is not added twice.
      this.#gitRules = (this.#gitRules ?? Promise.resolve()).then(() => keepOutOfGit(this.#folder));
      this.#gitRules.catch(() => (this.#gitRules = undefined));
    }
    return this.#gitRules;
  }

  #resetWatcher(): void {
    this.#watcher?.close();
    this.#watcher = undefined;
    if (this.#listeners.isEmpty) return;
    try {
      mkdirSync(this.#records.path, PRIVATE_FOLDER);
      this.#watcher = watch(this.#records.path, { persistent: false }, (_, name) =>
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

function isLive(record: StoredRecord | undefined): record is StoredRecord {
  return record !== undefined && (record.metadata?.expiresAt ?? Infinity) > Date.now();
}
