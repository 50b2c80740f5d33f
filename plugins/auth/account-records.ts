import { hashOf } from '../../src/support/json.js';
import {
  type Authority,
  type Client,
  type Grant,
  GRANTS,
  REGISTRATIONS,
  type ServerRecord,
  SERVERS,
} from './formats.js';
import { sameIssuer, type Setup } from './setup.js';
import { type RecordCache, TokenStore } from './token-store.js';

/** What this process keeps in memory for one store. */
export interface StoreState {
  readonly cache: RecordCache;
  /** The token exchanges under way, each with the save that follows it. */
  readonly exchanges: Set<Promise<unknown>>;
  /** By server, what its latest connection found in the store. A watcher that starts later compares with this. */
  readonly loadedGrants: Map<string, Grant | undefined>;
  /** By server, the `loggedInAt` of the last login made here, or `null` for a logout. Watchers are not told of it. */
  readonly ownChanges: Map<string, number | null>;
}

/** The stored records of one server's login, and their keys. */
export class AccountRecords {
  readonly setup: Setup;
  readonly grants: TokenStore<Grant>;
  readonly servers: TokenStore<ServerRecord>;
  readonly registrations: TokenStore<Client>;
  readonly serverId: string;
  readonly state: StoreState;

  constructor(setup: Setup, state: StoreState) {
    this.setup = setup;
    this.state = state;
    this.grants = new TokenStore(setup.context, GRANTS, state.cache);
    this.servers = new TokenStore(setup.context, SERVERS, state.cache);
    this.registrations = new TokenStore(setup.context, REGISTRATIONS, state.cache);
    this.serverId = this.#idOf([setup.address.url.href]);
  }

  /** Why the store could not be used just now, if it could not. */
  get failure(): string | undefined {
    return this.servers.failure ?? this.grants.failure;
  }

  grantId({ issuer, resource }: Authority): string {
    return this.#idOf([issuer, resource ?? this.setup.address.url.href]);
  }

  registrationId({ issuer, resource }: Authority): string {
    const { oauth, address, redirectUri = '' } = this.setup;
    return hashOf([issuer, resource ?? address.url.href, oauth.grant === 'device_code' ? oauth.grant : redirectUri]);
  }

  /** The id of the server's grant, unless it has none or the config now trusts another issuer. */
  async currentGrantId(): Promise<string | undefined> {
    const server = await this.readServer();
    const isTrusted = server && sameIssuer(this.setup.oauth.issuer ?? server.issuer, server.issuer);
    return isTrusted ? this.grantId(server) : undefined;
  }

  readServer(): Promise<ServerRecord | undefined> {
    return this.servers.read(this.serverId);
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

  async #saveLogin(tokens: Grant): Promise<Grant> {
    const id = this.grantId(tokens.authority);
    const grant = await this.grants.withLock(id, async () => {
      // Later than the login that it replaces, even where the clocks of two machines disagree.
      const loggedInAt = Math.max(Date.now(), ((await this.grants.read(id))?.loggedInAt ?? 0) + 1);
      const login = { ...tokens, loggedInAt, refreshCount: 0 };
      this.state.ownChanges.set(this.setup.context.name, loggedInAt);
      await this.grants.write(id, login);
      return login;
    });
    await this.writeServer(grant.authority);
    return grant;
  }

  /** Configs with different clients, or a client's own grant and a person's, never share tokens. */
  #idOf(parts: string[]): string {
    return hashOf([...parts, this.setup.oauth.clientId ?? '', this.setup.needsPerson]);
  }
}
