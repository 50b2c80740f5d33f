import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import {
  checkOptions,
  KeyedQueue,
  quoted,
  type Rules,
  rules,
  type StorePlugin,
  type StoreWriteOptions,
} from '../../src/plugin/index.js';
import { ignore, refuseConfig } from '../shared/errors.js';

export interface EncryptedStoreOptions {
  /** Keys of 32 random bytes, in base64. The first encrypts, and all decrypt. */
  readonly keys: readonly string[];
}

const CIPHER = 'aes-256-gcm';
const [KEY_BYTES, SALT_BYTES, IV_BYTES, TAG_BYTES] = [32, 24, 12, 16];
const BASE64_KEY = /^[\w+/-]{43}=?$/;
/** The version exceeds any record's, so a process without encryption sees a newer format and does not overwrite it. */
const HEADER = '{"version":1001,"encryptedWith":"';
const ENVELOPE = /^\{"version":1001,"encryptedWith":"(\w+)","data":"([^"]*)"\}$/;
/** How long a read waits for the lock to re-encrypt an outdated value. */
const REWRITE_WAIT_MS = 1000;

const KEY_REMEDY = 'Make one with `openssl rand -base64 32`.';

const RULES: Rules<EncryptedStoreOptions> = {
  keys: rules.required(rules.custom(`a list of keys. ${KEY_REMEDY}`, (keys) => Array.isArray(keys) && keys.length > 0)),
};

/** Encrypts another store's values, and authenticates each with its record key. Record keys are not encrypted. */
export class EncryptedStore implements StorePlugin {
  readonly setIfAbsent: StorePlugin['setIfAbsent'];
  readonly watch: StorePlugin['watch'];
  readonly expireAfter: StorePlugin['expireAfter'];
  readonly listKeys: StorePlugin['listKeys'];
  readonly readUnlisted: StorePlugin['readUnlisted'];
  readonly deleteUnlisted: StorePlugin['deleteUnlisted'];
  readonly #store: StorePlugin;
  /** The encryption keys by id. The first is used for writing. */
  readonly #secrets: ReadonlyMap<string, Buffer>;
  readonly #currentId: string;
  readonly #writes = new KeyedQueue();
  /** Records that this process has re-encrypted. Only once each, or replicas with different first keys would loop. */
  readonly #rotated = new Set<string>();

  constructor(store: StorePlugin, options: EncryptedStoreOptions) {
    if (!rules.store.accepts(store)) refuseConfig('An EncryptedStore needs the store to wrap, such as a FileStore.');
    checkOptions('EncryptedStore', options, RULES);
    this.#secrets = new Map(options.keys.map(secretOf).map((secret) => [idOf(secret), secret]));
    this.#currentId = [...this.#secrets.keys()][0]!;
    this.#store = store;
    const setIfAbsent = store.setIfAbsent?.bind(store);
    this.setIfAbsent =
      setIfAbsent && (async (key, value, ...rest) => setIfAbsent(key, this.#encrypt(key, value), ...rest));
    this.watch = store.watch?.bind(store);
    this.expireAfter = store.expireAfter?.bind(store);
    this.listKeys = store.listKeys?.bind(store);
    this.readUnlisted = store.readUnlisted?.bind(store);
    this.deleteUnlisted = store.deleteUnlisted?.bind(store);
  }

  /** A value that is unencrypted, or encrypted with an older key, is re-encrypted before this resolves. */
  async get(key: string): Promise<string | undefined> {
    const stored = await this.#store.get(key);
    if (stored === undefined) return undefined;
    const value = this.#decrypt(key, stored);
    if (this.#isOutdated(stored) && !(isEncrypted(stored) && this.#rotated.has(key))) {
      await this.#rewrite(key, AbortSignal.timeout(REWRITE_WAIT_MS)).catch(ignore);
    }
    return value;
  }

  /** Rejects if the stored value was encrypted with a key that this store does not have. */
  set(key: string, value: string, ...options: [options?: StoreWriteOptions]): Promise<void> {
    return this.#change(key, () => this.#store.set(key, this.#encrypt(key, value), ...options));
  }

  delete(key: string): Promise<void> {
    return this.#change(key, () => this.#store.delete(key), { mayLackKey: true });
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#store.withLock(key, work, signal);
  }

  /** Encrypts every record that the store lists with the first key, so that the others can be dropped. */
  async encryptAll(): Promise<void> {
    if (!this.listKeys) refuseConfig('Cannot encrypt all records: the store has no listKeys(prefix).');
    for (const key of await this.listKeys('')) await this.#rewrite(key);
  }

  #rewrite(key: string, signal?: AbortSignal): Promise<void> {
    const rewrite = async (): Promise<void> => {
      const stored = await this.#store.get(key);
      if (stored === undefined || !this.#isOutdated(stored)) return;
      const encrypted = this.#encrypt(key, this.#decrypt(key, stored));
      await (this.expireAfter ? this.#store.set(key, encrypted, { keepTtl: true }) : this.#store.set(key, encrypted));
      if (isEncrypted(stored)) this.#rotated.add(key);
    };
    return this.#withRewriteLock(key, rewrite, signal);
  }

  #change(key: string, change: () => Promise<void>, { mayLackKey = false } = {}): Promise<void> {
    return this.#writes.run(key, async () => {
      const stored = await this.#store.get(key);
      const keyId = stored && ENVELOPE.exec(stored)?.[1];
      if (keyId && !mayLackKey) this.#secretFor(key, keyId);
      // Another process may be re-encrypting the old value, and must not write it back over this change.
      const mayBeRewritten = this.#secrets.size > 1 || (stored !== undefined && this.#isOutdated(stored));
      return mayBeRewritten ? this.#withRewriteLock(key, change) : change();
    });
  }

  /** Uses a separate lock, since the caller may already hold the record's. */
  #withRewriteLock(key: string, work: () => Promise<void>, signal?: AbortSignal): Promise<void> {
    return this.#store.withLock(`${key}/encrypting`, work, signal);
  }

  #isOutdated(stored: string): boolean {
    return !stored.startsWith(`${HEADER}${this.#currentId}"`);
  }

  #encrypt(key: string, value: string): string {
    const salt = randomBytes(SALT_BYTES);
    const cipher = createCipheriv(CIPHER, ...derive(this.#secretFor(key, this.#currentId), salt));
    cipher.setAAD(Buffer.from(JSON.stringify(key)));
    const body = [cipher.update(value, 'utf8'), cipher.final()];
    const data = Buffer.concat([salt, cipher.getAuthTag(), ...body]).toString('base64');
    return `${HEADER}${this.#currentId}","data":"${data}"}`;
  }

  /** An unencrypted value is returned unchanged. */
  #decrypt(key: string, stored: string): string {
    if (!isEncrypted(stored)) return stored;
    const [, keyId = this.#currentId, base64 = ''] = ENVELOPE.exec(stored) ?? [];
    const secret = this.#secretFor(key, keyId);
    const data = Buffer.from(base64, 'base64');
    try {
      const salt = data.subarray(0, SALT_BYTES);
      const decipher = createDecipheriv(CIPHER, ...derive(secret, salt), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(JSON.stringify(key)));
      decipher.setAuthTag(data.subarray(SALT_BYTES, SALT_BYTES + TAG_BYTES));
      return Buffer.concat([decipher.update(data.subarray(SALT_BYTES + TAG_BYTES)), decipher.final()]).toString();
    } catch {
      return refuseConfig(
        `Cannot decrypt the record ${quoted(key)}: it was altered, or copied from another. Restore or delete it.`,
      );
    }
  }

  #secretFor(key: string, keyId: string): Buffer {
    return (
      this.#secrets.get(keyId) ??
      refuseConfig(
        `Cannot decrypt the record ${quoted(key)}: its key is not among the "keys" of the EncryptedStore. Add it.`,
      )
    );
  }
}

function isEncrypted(stored: string): boolean {
  return stored.startsWith(HEADER);
}

/** Derives a new key for each write, since GCM allows only 2³² random nonces per key. */
function derive(secret: Buffer, salt: Buffer): [key: Buffer, iv: Buffer] {
  const bytes = Buffer.from(hkdfSync('sha256', secret, salt, 'mcp-patchbay record', KEY_BYTES + IV_BYTES));
  return [bytes.subarray(0, KEY_BYTES), bytes.subarray(KEY_BYTES)];
}

function idOf(secret: Buffer): string {
  return createHmac('sha256', secret).update('mcp-patchbay key id').digest('hex').slice(0, 12);
}

function secretOf(key: unknown, index: number): Buffer {
  // A key that was read from a file ends with a line break.
  const text = typeof key === 'string' ? key.trim() : '';
  if (!BASE64_KEY.test(text))
    refuseConfig(`Key ${index + 1} of the EncryptedStore is not 32 bytes in base64. ${KEY_REMEDY}`);
  return Buffer.from(text, 'base64');
}
