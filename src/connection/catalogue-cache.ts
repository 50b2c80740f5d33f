import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { messageOf } from '../contracts/errors.js';
import { capabilitiesOf } from '../protocol/server-requests.js';
import type { ServerInfo } from '../protocol/session.js';
import { parseExactly, stringifyExactly, withNearestNumbers } from '../support/json/exact-json.js';
import { hashOf, isRecord, mapStrings } from '../support/json/json.js';
import { mayHaveLeaf } from '../support/json/map-leaves.js';
import { isScriptName } from '../support/process/paths.js';
import { CACHE_TTL_MS, type RecordFormat, Records } from '../support/storage/records.js';
import { REDACTED } from '../support/secrets/secrets.js';
import { nextFreeTurn } from '../support/async/slices.js';
import { ignore } from '../support/async/waiting.js';
import { LIST_NAMES, type ListName } from './definitions.js';
import type { ServerContext } from './server-context.js';

export interface StoredCatalogue {
  readonly profile: ServerInfo;
  readonly lists: Record<ListName, StoredList>;
  /** The lists as JSON text, if they hold an integer that a number cannot. In `lists` it is rounded. */
  readonly exactLists?: string;
}

export interface StoredList {
  readonly items: readonly unknown[];
  /** In epoch milliseconds, and present only if the server gave a lifetime. */
  readonly expiresAt?: number;
  /** For a private list: the hash of the headers of its request. */
  readonly credentials?: string;
}

const FORMAT: RecordFormat<StoredCatalogue> = {
  kind: 'catalogue',
  version: 1,
  ttlMs: CACHE_TTL_MS,
  isValid(value): value is StoredCatalogue {
    const { profile, lists } = isRecord(value) ? value : {};
    const hasLists =
      isRecord(lists) && LIST_NAMES.every((name) => isRecord(lists[name]) && Array.isArray(lists[name].items));
    return hasLists && isRecord(profile) && isRecord(profile.capabilities);
  },
};

/** Config fields that do not affect what a server lists. */
const FIELDS_OUTSIDE_KEY = new Set([
  'description',
  'disabled',
  'lazy',
  'retryTools',
  'timeout',
  'maxTotalTimeout',
  'connectTimeout',
  'idleTimeout',
  'maxConcurrent',
  'logLevel',
]);
/** A client with extensions also stores its catalogue under this key, since other clients cannot derive its own key. */
const ANY_CLIENT_WITH_EXTENSIONS = { capabilities: 'any', extensions: 'any' };
/** The cache keys to try for other clients: each mix of elicitation, sampling and roots, and the key above. */
const OTHER_CLIENTS = [
  ...Array.from({ length: 8 }, (_, bits) => ({ capabilities: [4, 2, 1].map((bit) => (bits & bit) > 0) })),
  ANY_CLIENT_WITH_EXTENSIONS,
];
const PLACEHOLDER = /⟦secret \w+⟧/g;
const hasPlaceholder = (leaf: unknown): boolean => typeof leaf === 'string' && leaf.includes('⟦');

/** One server's catalogue in the store. If the store fails, a warning is logged and the server is asked instead. */
export class CatalogueCache {
  /** Resolves when all that was saved is in the store. */
  written: Promise<void> = Promise.resolve();
  readonly #records: Records<StoredCatalogue>;
  readonly #placeholders = new Map<string, string>();
  #keyFields: Promise<object | undefined> | undefined;
  #ownId: Promise<string[]> | undefined;
  #unwritten: (() => StoredCatalogue) | undefined;
  /** The latest save, if it failed. */
  #failedSave: (() => StoredCatalogue) | undefined;
  /** The text last written, so that the store's report of that write causes no reload. */
  #lastWritten: string | undefined;

  constructor(private readonly server: ServerContext) {
    this.#records = new Records({ store: server.host.store, logger: server.logger }, FORMAT);
  }

  /** The catalogue of a client with the same capabilities. */
  load(): Promise<StoredCatalogue | undefined> {
    return this.#loadFirst(this.#ownIds());
  }

  /** A catalogue that a client with other capabilities stored. This client may be offered different tools. */
  loadOtherClients(): Promise<StoredCatalogue | undefined> {
    return this.#loadFirst(this.#idsFor(OTHER_CLIENTS));
  }

  async #loadFirst(ids: Promise<string[]>): Promise<StoredCatalogue | undefined> {
    const { secrets, logger } = this.server;
    try {
      let stored: StoredCatalogue | undefined;
      for (const id of await ids) stored ??= await this.#records.read(id);
      const lists = stored?.exactLists && (parseExactly(stored.exactLists) as StoredCatalogue['lists']);
      if (stored && lists) stored = { profile: stored.profile, lists };
      if (!stored || secrets.isEmpty || !mayHaveLeaf(stored, hasPlaceholder)) return stored;
      const restore = (found: string): string =>
        secrets.configured.find((secret) => this.#placeholderOf(secret) === found) ?? REDACTED;
      return mapStrings(stored, (text) => text.replace(PLACEHOLDER, restore));
    } catch (error) {
      logger.warn(`Could not read the cached catalogue: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** Of several saves that wait for the store, only the last is written. */
  save(snapshot: () => StoredCatalogue, isPublic: boolean): void {
    const { settings, host } = this.server;
    // With a `headers` function and no tenant, the cache key does not identify whose private list this is.
    if (!isPublic && typeof settings.config.headers === 'function' && host.tenant === undefined) return;
    this.#queue(snapshot);
  }

  /** Deletes the catalogues of all clients, since `loadOtherClients` would bring one back. */
  async forget(): Promise<void> {
    await this.written;
    this.#failedSave = undefined;
    const ids = new Set([...(await this.#ownIds()), ...(await this.#idsFor(OTHER_CLIENTS))]);
    await Promise.all([...ids].map((id) => this.#records.delete(id)));
  }

  /** Like `forget`, but `written` covers it, so that a later save is not deleted with the rest. */
  discard(): void {
    this.written = this.forget().catch((error: unknown) => {
      this.server.logger.warn(`Could not delete the cached catalogue: ${messageOf(error)}`);
    });
  }

  /** Calls `listener` when another user of the store may have changed the record, until `signal` aborts. */
  async watch(listener: () => void, signal: AbortSignal): Promise<void> {
    const { store } = this.server.host;
    const [id] = store.watch ? await this.#ownIds() : [];
    if (id === undefined || signal.aborted) return;
    const key = this.#records.keyOf(id);
    const onChange = (): void => void this.#isChangedElsewhere(key).then((isChanged) => isChanged && listener());
    signal.addEventListener('abort', store.watch?.(key, onChange) ?? ignore);
  }

  async #isChangedElsewhere(key: string): Promise<boolean> {
    await this.written;
    // A store calls its watchers when it is back from an outage, and its record is then older than ours.
    if (this.#failedSave) {
      this.#queue(this.#unwritten ?? this.#failedSave);
      return false;
    }
    const lastWritten = this.#lastWritten;
    this.#lastWritten = undefined;
    return lastWritten === undefined || lastWritten !== (await this.server.host.store.get(key).catch(ignore));
  }

  /** Writes in a later turn of the event loop, since publishing a long list and writing it are both slow. */
  #queue(snapshot: () => StoredCatalogue): void {
    if (!this.#unwritten) this.written = this.written.then(nextFreeTurn).then(() => this.#write());
    this.#unwritten = snapshot;
  }

  async #write(): Promise<void> {
    const { secrets, logger } = this.server;
    const snapshot = this.#unwritten;
    const catalogue = snapshot?.();
    this.#unwritten = this.#failedSave = undefined;
    try {
      const [id] = await this.#ownIds();
      if (id === undefined || !catalogue) return;
      const mask = (secret: string): string =>
        secrets.configured.includes(secret) ? this.#placeholderOf(secret) : REDACTED;
      const masked = secrets.isEmpty ? catalogue : mapStrings(catalogue, (text) => secrets.redact(text, mask));
      const rounded = withNearestNumbers(masked);
      const record = rounded === masked ? masked : { ...rounded, exactLists: stringifyExactly(masked.lists) };
      this.#lastWritten = await this.#records.write(id, record);
      const aliases = clientOf(this.server).extensions ? [ANY_CLIENT_WITH_EXTENSIONS] : [];
      for (const alias of await this.#idsFor(aliases)) await this.#records.write(alias, record);
    } catch (error) {
      this.#failedSave = snapshot;
      logger.warn(`Could not cache the catalogue: ${messageOf(error)}`);
    }
  }

  /** Replaces a config value in a stored name or URI. The whole config is hashed, to hinder guessing. */
  #placeholderOf(secret: string): string {
    const placeholder =
      this.#placeholders.get(secret) ?? `⟦secret ${hashOf([keyConfigOf(this.server), secret]).slice(0, 12)}⟧`;
    this.#placeholders.set(secret, placeholder);
    return placeholder;
  }

  #ownIds(): Promise<string[]> {
    return (this.#ownId ??= this.#idsFor([clientOf(this.server)]));
  }

  /** The id of each client's record, or none if the config cannot be a key. */
  async #idsFor(clients: readonly object[]): Promise<string[]> {
    const fields = await (this.#keyFields ??= keyFieldsOf(this.server));
    return fields ? clients.map((client) => hashOf({ ...fields, ...client })) : [];
  }
}

function keyConfigOf({ settings: { config } }: ServerContext): Record<string, unknown> {
  return Object.fromEntries(Object.entries(config).filter(([field]) => !FIELDS_OUTSIDE_KEY.has(field)));
}

/** Servers offer some tools only to clients that declare elicitation, sampling, roots or an extension. */
function clientOf({ features }: ServerContext): { capabilities: boolean[]; extensions: object | undefined } {
  const { elicitation, sampling, roots, extensions } = capabilitiesOf(features);
  return { capabilities: [elicitation, sampling, roots].map(Boolean), extensions };
}

/** Everything that determines what the server lists to a client. `undefined` if the config holds a live object. */
async function keyFieldsOf(server: ServerContext): Promise<object | undefined> {
  const { name, settings, manager } = server;
  const { config, script, identity } = settings;
  const keyConfig = keyConfigOf(server);
  const isStable = ([field, value]: [string, unknown]): boolean =>
    field === 'headers' || field === 'oauth' || isData(value);
  if (!Object.entries(keyConfig).every(isStable)) return undefined;

  const { cwd } = identity;
  const args = Array.isArray(config.args) ? config.args.map(String) : [];
  const file = script ?? args.find(isScriptName);
  const modified =
    typeof cwd === 'string' && file ? await stat(resolve(cwd, file)).then(({ mtimeMs }) => mtimeMs, ignore) : undefined;
  return { ...identity, name, config: keyConfig, modified, clientInfo: manager.clientInfo };
}

function isData(value: unknown, depth = 0): boolean {
  if (typeof value !== 'object' || value === null) return !['function', 'symbol', 'bigint'].includes(typeof value);
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain && depth < 16 && Object.values(value).every((part) => isData(part, depth + 1));
}
