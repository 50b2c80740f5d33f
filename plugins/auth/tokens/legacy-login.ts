import { bareUrl } from '../../http/address.js';
import { hashOf } from '../../../src/plugin/index.js';
import { type Authority, type Grant, GRANTS, type ServerRecord } from '../formats.js';
import { needsUser, type HttpConfig, type OAuthSetup } from '../setup.js';
import type { StoreState } from './store-state.js';
import { TokenStore } from './token-store.js';

/**
 * A login stored by release 0.2.0 or earlier. It is keyed by URL, and does not say which server entry made it. An entry
 * claims it only if no other entry could have made it; otherwise it is marked as contested and nobody uses it.
 */
export class LegacyLogin {
  readonly serverId: string;
  readonly #grants: TokenStore<Grant>;

  constructor(
    private readonly setup: OAuthSetup,
    private readonly state: StoreState,
    private readonly servers: TokenStore<ServerRecord>,
  ) {
    this.serverId = serverIdOf(setup.config);
    this.#grants = new TokenStore(setup.context, GRANTS, state.cache);
  }

  get failure(): string | undefined {
    return this.#grants.failure;
  }

  readServer(): Promise<ServerRecord | undefined> {
    return this.servers.read(this.serverId);
  }

  grantId(authority: Authority): string {
    return grantIdOf(this.setup.config, authority);
  }

  async take(): Promise<Grant | undefined> {
    const server = await this.readServer();
    if (!server) return undefined;
    const grant = await this.#grants.take(this.grantId(server));
    if (!this.failure) await this.servers.write(this.serverId, undefined);
    return grant;
  }

  /** If there is an uncontested login, runs `decide` under its lock and applies the decision. */
  async update(authority: Authority, decide: (grant: Grant) => Promise<'keep' | 'contest' | 'delete'>): Promise<void> {
    const id = this.grantId(authority);
    const read = (): Promise<Grant | undefined> =>
      this.#grants.read(id).then((grant) => (grant?.isContested ? undefined : grant));
    if (!(await read())) return;
    await this.#grants.withLock(id, async () => {
      const grant = await read();
      if (!grant) return;
      const decision = await decide(grant);
      if (decision === 'contest') await this.#grants.write(id, { ...grant, isContested: true });
      if (decision === 'delete') await this.#grants.write(id, undefined);
    });
  }

  /** The name of another entry whose legacy login has the same key. */
  async rivalFor(authority: Authority): Promise<string | undefined> {
    for (const { name, config } of this.state.entries) {
      if (name === this.setup.context.name || !usesOAuth(config)) continue;
      const server = await this.servers.read(serverIdOf(config));
      if (server && grantIdOf(config, server) === this.grantId(authority)) return name;
    }
    return undefined;
  }
}

function usesOAuth({ oauth, headers = {} }: HttpConfig): boolean {
  return oauth === undefined ? !Object.keys(headers).some((name) => /^authorization$/i.test(name)) : oauth !== false;
}

const serverIdOf = (config: HttpConfig): string => idOf(config, [bareUrl(config.url).href]);
const grantIdOf = (config: HttpConfig, { issuer, resource }: Authority): string =>
  idOf(config, [issuer, resource ?? bareUrl(config.url).href]);

function idOf({ oauth }: HttpConfig, parts: string[]): string {
  const settings = oauth || {};
  return hashOf([...parts, settings.clientId ?? '', needsUser(settings)]);
}
