import { hashOf, quoted } from '../../../src/plugin/index.js';
import {
  type Authority,
  type Grant,
  GRANTS,
  type LogoutRecord,
  LOGOUTS,
  type OAuthClient,
  REGISTRATIONS,
  type ServerRecord,
  SERVERS,
} from '../formats.js';
import { LegacyLogin } from './legacy-login.js';
import { sameIssuer, type OAuthSetup } from '../setup.js';
import type { StoreState } from './store-state.js';
import { TokenStore } from './token-store.js';

export class AccountRecords {
  readonly grants: TokenStore<Grant>;
  readonly servers: TokenStore<ServerRecord>;
  readonly registrations: TokenStore<OAuthClient>;
  readonly logouts: TokenStore<LogoutRecord>;
  readonly legacy: LegacyLogin;
  readonly serverId: string;

  /** With `isReported`, this process's own watcher reports a login made through these records. */
  constructor(
    readonly setup: OAuthSetup,
    readonly state: StoreState,
    private readonly isReported = false,
  ) {
    this.grants = new TokenStore(setup.context, GRANTS, state.cache, async () => {
      const loggedOutAt = await this.#loggedOutAt();
      return ({ loggedInAt = 0 }) => loggedInAt <= loggedOutAt;
    });
    this.logouts = new TokenStore(setup.context, LOGOUTS, state.cache);
    this.servers = new TokenStore(setup.context, SERVERS, state.cache);
    this.registrations = new TokenStore(setup.context, REGISTRATIONS, state.cache);
    this.serverId = this.#idOf([]);
    this.legacy = new LegacyLogin(setup, state, this.servers);
  }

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
    if (!own) await this.#claimLegacyLogin(server);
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

  saveLogin(tokens: Promise<Grant>): Promise<Grant> {
    return this.state.track(tokens.then((grant) => this.#saveLogin(grant)));
  }

  /** Invalidates `last` and every earlier login. */
  async saveLogout(last: Grant | undefined): Promise<void> {
    await this.logouts.write(this.serverId, { loggedOutAt: await this.#nextTime(last) });
  }

  /** Moves a legacy login to this entry's keys, unless another entry may have made it. */
  #claimLegacyLogin(server: ServerRecord): Promise<void> {
    const { name, logger } = this.setup.context;
    return this.legacy.update(server, async (grant) => {
      const rival = await this.legacy.rivalFor(server);
      if (this.failure) return 'keep';
      if (rival !== undefined) {
        logger.warn(`It shared a login with ${quoted(rival)}, and the account may be either's. Log in to each.`);
        return 'contest';
      }
      await this.grants.write(this.grantId(server), { ...grant, entry: name });
      await this.writeServer(server, server.wantedScope);
      return this.failure ? 'keep' : 'delete';
    });
  }

  async #saveLogin(tokens: Grant): Promise<Grant> {
    const id = this.grantId(tokens.authority);
    // Mark the legacy login as contested first: it may be this entry's, and another process could move it here.
    await this.legacy.update(tokens.authority, async () => 'contest');
    const grant = await this.grants.withLock(id, async () => {
      const loggedInAt = await this.#nextTime(await this.grants.read(id));
      const login = { ...tokens, loggedInAt, refreshCount: 0 };
      if (!this.isReported) this.state.ownChanges.set(this.setup.context.name, loggedInAt);
      await this.grants.write(id, login);
      return login;
    });
    await this.writeServer(grant.authority);
    return grant;
  }

  /** A timestamp after the last login and logout, even if the clocks of two machines disagree. */
  async #nextTime(last: Grant | undefined): Promise<number> {
    return Math.max(Date.now(), (last?.loggedInAt ?? 0) + 1, (await this.#loggedOutAt()) + 1);
  }

  async #loggedOutAt(): Promise<number> {
    return (await this.logouts.read(this.serverId))?.loggedOutAt ?? -Infinity;
  }

  /** An entry is identified by its name, URL and client. Client credentials and a user's login never share tokens. */
  #idOf(parts: string[]): string {
    const { context, address, oauth, needsUser } = this.setup;
    return hashOf(['entry', context.name, address.url.href, oauth.clientId ?? '', needsUser, ...parts]);
  }
}
