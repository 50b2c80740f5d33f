import { Inject, Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import { EncryptedStore, MemoryStore, type StorePlugin, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { RedisStore } from 'mcp-patchbay/redis';
import { settings } from './settings.js';

/** Redis if there is one, else this process's memory. */
@Injectable()
export class Storage implements OnApplicationShutdown {
  private readonly redis = settings.redisUrl ? new RedisStore(settings.redisUrl) : undefined;
  readonly store: StorePlugin = this.redis ?? new MemoryStore();

  constructor() {
    const keys = settings.encryptionKeys;
    if (keys.length > 0) this.store = new EncryptedStore(this.store, { keys });
  }

  // The last hook, so McpModule has saved its tokens and withdrawn its waiting calls by now.
  async onApplicationShutdown() {
    await this.redis?.close();
  }
}

type ServerList = Record<string, { url: string }>;

/** Stands in for your database: the servers that each user has added. */
@Injectable()
export class UserServers {
  private readonly store: StorePlugin;

  constructor(@Inject(Storage) { store }: Storage) {
    this.store = store;
  }

  async list(user: string): Promise<ServerList> {
    return JSON.parse((await this.store.get(keyOf(user))) ?? '{}');
  }

  /** With no `url`, it removes the server. */
  set(user: string, name: string, url?: string) {
    return this.store.withLock(keyOf(user), async () => {
      const servers = { ...(await this.list(user)), [name]: url && { url } };
      await this.store.set(keyOf(user), JSON.stringify(servers));
    });
  }

  deleteAll(user: string) {
    return this.store.delete(keyOf(user));
  }
}

const keyOf = (user: string) => `app/servers/${user}`;

@Module({
  providers: [
    Storage,
    UserServers,
    { provide: WebApprovals, inject: [Storage], useFactory: ({ store }: Storage) => new WebApprovals({ store }) },
    { provide: WebQuestions, inject: [Storage], useFactory: ({ store }: Storage) => new WebQuestions({ store }) },
  ],
  exports: [Storage, UserServers, WebApprovals, WebQuestions],
})
export class StorageModule {}
