import { inject, injectable } from 'inversify';
import type { AuthPlugin } from '../contracts/auth.js';
import type { TransportConfig } from '../contracts/config.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { untilAborted } from '../support/waiting.js';
import { Directory } from './directory.js';
import type { Member } from './member.js';
import { Roster } from './roster.js';
import { Startup } from './startup.js';

/** What a user does to servers that are registered already: list again, restart, log in and log out. */
@injectable()
export class Upkeep {
  readonly #roster: Roster;
  readonly #startup: Startup;
  readonly #directory: Directory;
  readonly #auth: AuthPlugin;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Startup) startup: Startup,
    @inject(Directory) directory: Directory,
    @inject(INTERNAL_TOKENS.Auth) auth: AuthPlugin,
  ) {
    this.#roster = roster;
    this.#startup = startup;
    this.#directory = directory;
    this.#auth = auth;
  }

  async relist(name: string): Promise<void> {
    const member = this.#roster.get(name);
    await member.connection.relist();
    await this.#directory.published([member]);
  }

  /** A lazy server that is not running stays so. */
  async restartAll(): Promise<void> {
    this.#roster.assertOpen();
    const members = this.#roster.members.filter((member) => !member.isShared);
    const stopped = Promise.all(members.map(({ connection }) => connection.disconnect()));
    const renewed = members.map((member) => this.#startup.renewed(member));
    await Promise.all([stopped, this.#startup.start(renewed, {})]);
  }

  async login(name: string): Promise<void> {
    const member = await this.#authorize(name, 'login');
    await member.connection.disconnect();
    await member.connection.connect();
    await this.#directory.published([member]);
  }

  async logout(name: string): Promise<void> {
    const { connection } = await this.#authorize(name, 'logout');
    await connection.disconnect();
    await connection.forgetCache();
  }

  async #authorize(name: string, action: 'login' | 'logout'): Promise<Member> {
    const member = this.#roster.get(name);
    const { server } = member.connection;
    const { config } = server.settings;
    if (member.isShared) throw server.error('INVALID_CONFIG', 'It is shared, so one tenant cannot change its login.');
    if (config.type !== 'http' && config.type !== 'sse') {
      throw server.error('INVALID_CONFIG', 'Only a server that is reached over HTTP has a login.');
    }
    try {
      const context = server.transportContext(member.removed);
      await untilAborted(this.#auth[action](config as TransportConfig<'http' | 'sse'>, context), member.removed);
    } catch (error) {
      throw server.expose(error, 'AUTH_REQUIRED');
    }
    return member;
  }
}
