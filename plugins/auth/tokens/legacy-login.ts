import { bareUrl } from '../../http/address.js';
import { hashOf, quoted } from '../../../src/plugin/index.js';
import type { AccountRecords } from './account-records.js';
import { type Authority, type Grant, GRANTS, type ServerRecord } from '../formats.js';
import { needsPerson, type HttpConfig } from '../setup.js';
import { TokenStore } from './token-store.js';

/**
 * A login of release 0.2.0 or earlier, which was kept by URL and does not say which entry made it. An entry takes it
 * over if no other could have.
 */
export class LegacyLogin {
  readonly serverId: string;
  readonly #records: AccountRecords;
  readonly #grants: TokenStore<Grant>;

  constructor(records: AccountRecords) {
    const { config, context } = records.setup;
    this.#records = records;
    this.#grants = new TokenStore(context, GRANTS, records.state.cache);
    this.serverId = serverIdOf(config);
  }

  readServer(): Promise<ServerRecord | undefined> {
    return this.#records.servers.read(this.serverId);
  }

  grantId(authority: Authority): string {
    return grantIdOf(this.#records.setup.config, authority);
  }

  /** Moves the login to this entry's own keys, if it is this entry's. */
  async claim(server: ServerRecord): Promise<void> {
    const records = this.#records;
    const { name, logger } = records.setup.context;
    await this.#change(server, async (id, grant) => {
      const rival = await this.#rivalFor(id);
      if (records.failure) return;
      if (rival !== undefined) {
        logger.warn(`It shared a login with ${quoted(rival)}, and the account may be either's. Log in to each.`);
        return this.#grants.write(id, { ...grant, isContested: true });
      }
      await records.grants.write(records.grantId(server), { ...grant, entry: name });
      await records.writeServer(server, server.wantedScope);
      if (!records.failure) await this.#grants.write(id, undefined);
    });
  }

  /** For when this entry logs in afresh. The old login may have been its own, so no other may take it over. */
  contest(authority: Authority): Promise<void> {
    return this.#change(authority, (id, grant) => this.#grants.write(id, { ...grant, isContested: true }));
  }

  /** Deletes the login, and gives its tokens. */
  async take(): Promise<Grant | undefined> {
    const server = await this.readServer();
    if (!server) return undefined;
    const grant = await this.#grants.take(this.grantId(server));
    if (!this.#grants.failure) await this.#records.servers.write(this.serverId, undefined);
    return grant;
  }

  get failure(): string | undefined {
    return this.#grants.failure;
  }

  /** Runs `change` under the lock, if there is a login that an entry could still take over. */
  async #change(authority: Authority, change: (id: string, grant: Grant) => Promise<void>): Promise<void> {
    const id = this.grantId(authority);
    const read = (): Promise<Grant | undefined> =>
      this.#grants.read(id).then((grant) => (grant?.isContested ? undefined : grant));
    if (!(await read())) return;
    await this.#grants.withLock(id, async () => {
      const grant = await read();
      if (grant) await change(id, grant);
    });
  }

  /** The name of another entry that used the same tokens. */
  async #rivalFor(grantId: string): Promise<string | undefined> {
    const { setup, state, servers } = this.#records;
    for (const { name, config } of state.entries) {
      if (name === setup.context.name || !usesOAuth(config)) continue;
      const server = await servers.read(serverIdOf(config));
      if (server && grantIdOf(config, server) === grantId) return name;
    }
    return undefined;
  }
}

function usesOAuth({ oauth, headers = {} }: HttpConfig): boolean {
  return oauth === undefined ? !Object.keys(headers).some((name) => /^authorization$/i.test(name)) : oauth !== false;
}

const serverIdOf = (config: HttpConfig): string => idOf(config, [hrefOf(config)]);
const grantIdOf = (config: HttpConfig, { issuer, resource }: Authority): string =>
  idOf(config, [issuer, resource ?? hrefOf(config)]);

const hrefOf = ({ url }: HttpConfig): string => bareUrl(url).href;

function idOf({ oauth }: HttpConfig, parts: string[]): string {
  const settings = oauth || {};
  return hashOf([...parts, settings.clientId ?? '', needsPerson(settings)]);
}
