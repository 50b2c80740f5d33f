import { Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import { EncryptedStore, MemoryStore, type StorePlugin, WebQuestions } from 'mcp-patchbay';
import { RedisStore } from 'mcp-patchbay/redis';
import { Observable, retry, startWith, switchMap } from 'rxjs';
import { settings } from './settings.js';

/** Stands in for a table of your database: one JSON value for each user. */
export class Table<Value> {
  constructor(
    private readonly store: StorePlugin,
    private readonly name: string,
    private readonly initial: Value,
  ) {}

  async get(user: string): Promise<Value> {
    return JSON.parse((await this.store.get(this.keyOf(user))) ?? JSON.stringify(this.initial));
  }

  /** Writes nothing if `change` gives `undefined`. */
  update(user: string, change: (value: Value) => Value | undefined) {
    return this.store.withLock(this.keyOf(user), async () => {
      const value = change(await this.get(user));
      if (value !== undefined) await this.store.set(this.keyOf(user), JSON.stringify(value, withDigits));
    });
  }

  watch(user: string) {
    const changes = new Observable<void>((subscriber) => this.store.watch?.(this.keyOf(user), () => subscriber.next()));
    return changes.pipe(
      startWith(undefined),
      switchMap(() => this.get(user)),
      retry({ delay: 1000 }),
    );
  }

  delete(user: string) {
    return this.store.withLock(this.keyOf(user), () => this.store.delete(this.keyOf(user)));
  }

  private keyOf(user: string) {
    return `app/${this.name}/${user}`;
  }
}

/** Interceptors see an integer beyond 2^53 as a `bigint`, which `JSON.stringify` refuses. */
const withDigits = (_key: string, value: unknown) => (typeof value === 'bigint' ? String(value) : value);

/** Redis if there is one, else this process's memory. */
@Injectable()
export class Storage implements OnApplicationShutdown {
  private readonly redis = settings.redisUrl ? new RedisStore(settings.redisUrl) : undefined;
  private readonly plain = this.redis ?? new MemoryStore();
  private readonly tables: Pick<Table<unknown>, 'delete'>[] = [];
  readonly store: StorePlugin =
    settings.encryptionKeys.length > 0 ? new EncryptedStore(this.plain, { keys: settings.encryptionKeys }) : this.plain;
  /** The servers that each user has added. */
  readonly servers = this.table<Record<string, { url: string }>>('servers', {});

  table<Value>(name: string, initial: Value) {
    const table = new Table(this.store, name, initial);
    this.tables.push(table);
    return table;
  }

  erase(user: string) {
    return Promise.all(this.tables.map((table) => table.delete(user)));
  }

  // The last hook, so McpModule has saved its tokens and withdrawn its questions by now.
  async onApplicationShutdown() {
    await this.redis?.close();
  }
}

@Module({
  providers: [
    Storage,
    { provide: WebQuestions, inject: [Storage], useFactory: ({ store }: Storage) => new WebQuestions({ store }) },
  ],
  exports: [Storage, WebQuestions],
})
export class StorageModule {}
