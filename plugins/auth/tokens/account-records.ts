import { hashOf } from '../../../src/plugin/index.js';
import {
  type Authority,
  type Client,
  type Grant,
  GRANTS,
  type Logout,
  LOGOUTS,
  REGISTRATIONS,
  type ServerRecord,
  SERVERS,
} from '../formats.js';
import { LegacyLogin } from './legacy-login.js';
import { type HttpConfig, sameIssuer, type Setup } from '../setup.js';
import { type RecordCache, TokenStore } from './token-store.js';

/** What this process keeps in memory for one store. */
export interface StoreState {
  readonly cache: RecordCache;
  /** The servers with a URL that have been given, disabled ones too. */
  readonly entries: Set<{ readonly name: string; readonly config: HttpConfig }>;
  /** The token exchanges under way, each with the save that follows it. */
  readonly exchanges: Set<Promise<unknown>>;
  /** By server, what its latest connection found in the store. A watcher that starts later compares with this. */
  readonly loadedGrants: Map<string, Grant | undefined>;
  /** By server, the `loggedInAt` of the last login made here, or `null` for a logout. Watchers are not told of it. */
  readonly ownChanges: Map<string, number | null>;
}

/** The stored records of one server entry's login, and their keys. */
export class AccountRecords {
  readonly setup: Setup;
  readonly grants: TokenStore<Grant>;
  readonly servers: TokenStore<ServerRecord>;
  readonly registrations: TokenStore<Client>;
  readonly logouts: TokenStore<Logout>;
  readonly legacy: LegacyLogin;
  readonly serverId: string;
  readonly state: StoreState;

  constructor(setup: Setup, state: StoreState) {
    this.setup = setup;
    this.state = state;
    this.grants = new TokenStore(setup.context, GRANTS, state.cache, async () => {
      const loggedOutAt = await this.#loggedOutAt();
      return ({ loggedInAt = 0 }) => loggedInAt <= loggedOutAt;
    });
    this.logouts = new TokenStore(setup.context, LOGOUTS, state.cache);
    this.servers = new TokenStore(setup.context, SERVERS, state.cache);
    this.registrations = new TokenStore(setup.context, REGISTRATIONS, state.cache);
    this.serverId = this.#idOf([]);
    this.legacy = new LegacyLogin(this);
  }

  /** Why the store could not be used just now, if it could not. */
  get failure(): string | undefined {
    return this.servers.failure ?? this.grants.failure ?? this.legacy.failure;
  }

  grantId({ issuer, resource }: Authority): string {
    return this.#idOf([issuer, resource ?? '']);
  }

  registrationId({ issuer, resource }: Authority): string {
    const { oauth, address, redirectUri = '' } = this.setup;
    return hashOf([issuer, resource ?? address.url.href, oauth.grant === 'device_code' ? oauth.grant : redirectUri]);
  }

  /** The id of the server's grant, unless it has none or the config now trusts another issuer. */
  async currentGrantId(): Promise<string | undefined> {
    const own = await this.servers.read(this.serverId);
    const server = own ?? (await this.legacy.readServer());
    if (!server || !this.trusts(server)) return undefined;
    if (!own) await this.legacy.claim(server);
    return this.grantId(server);
  }

  trusts({ issuer }: Authority): boolean {
    return sameIssuer(this.setup.oauth.issuer ?? issuer, issuer);
  }

  async readServer(): Promise<ServerRecord | undefined> {
    return (await this.servers.read(this.serverId)) ?? this.legacy.readServer();
  }

  writeServer({ issuer, resource }: Authority, wantedScope?: string): Promise<void> {
    return this.servers.write(this.serverId, { issuer, resource, wantedScope });
  }

  /** Makes a close wait for `exchange`: its code or refresh token is single-use, so the answer must be saved. */
  track<T>(exchange: Promise<T>): Promise<T> {
    this.state.exchanges.add(exchange);
    return exchange.finally(() => this.state.exchanges.delete(exchange));
  }

  /** Stores the tokens of a new login when they arrive. */
  saveLogin(tokens: Promise<Grant>): Promise<Grant> {
    return this.track(tokens.then((grant) => this.#saveLogin(grant)));
  }

  /** Voids `last` and every earlier login. */
  async saveLogout(last: Grant | undefined): Promise<void> {
    await this.logouts.write(this.serverId, { loggedOutAt: await this.#nextTime(last) });
  }

  async #saveLogin(tokens: Grant): Promise<Grant> {
    const id = this.grantId(tokens.authority);
    // First, or another process could move the old login over this one.
    await this.legacy.contest(tokens.authority);
    const grant = await this.grants.withLock(id, async () => {
      const loggedInAt = await this.#nextTime(await this.grants.read(id));
      const login = { ...tokens, loggedInAt, refreshCount: 0 };
      this.state.ownChanges.set(this.setup.context.name, loggedInAt);
      await this.grants.write(id, login);
      return login;
    });
    await this.writeServer(grant.authority);
    return grant;
  }

  /** Later than the last login and logout, even where the clocks of two machines disagree. */
  async #nextTime(last: Grant | undefined): Promise<number> {
    return Math.max(Date.now(), (last?.loggedInAt ?? 0) + 1, (await this.#loggedOutAt()) + 1);
  }

  async #loggedOutAt(): Promise<number> {
    return (await this.logouts.read(this.serverId))?.loggedOutAt ?? -Infinity;
  }

  /** An entry is its name, URL and client. A client's own grant and a person's never share tokens either. */
  #idOf(parts: string[]): string {
    const { context, address, oauth, needsPerson } = this.setup;
    return hashOf(['entry', context.name, address.url.href, oauth.clientId ?? '', needsPerson, ...parts]);
  }
}
