import { isDeepStrictEqual } from 'node:util';
import { inject, injectable } from 'inversify';
import { ConnectionFactory } from '../connection/connection-factory.js';
import type { Environment } from '../connection/server-context.js';
import type { ServerSettings } from '../connection/settings.js';
import type { ServerConfig } from '../contracts/config.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { StartOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { isRecord } from '../support/json.js';
import { quoted } from '../support/text.js';
import { ignore, settledWithin } from '../support/waiting.js';
import { Directory } from './directory.js';
import { Member } from './member.js';
import { Roster } from './roster.js';
import { Streams } from './streams.js';

type Servers = Readonly<Record<string, ServerConfig>>;

/** Registers servers by config and starts them, all in parallel. */
@injectable()
export class Startup {
  isInitialized = false;
  readonly #roster: Roster;
  readonly #directory: Directory;
  readonly #streams: Streams;
  readonly #factory: ConnectionFactory;
  readonly #environment: Environment;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Directory) directory: Directory,
    @inject(Streams) streams: Streams,
    @inject(ConnectionFactory) factory: ConnectionFactory,
    @inject(INTERNAL_TOKENS.Environment) environment: Environment,
  ) {
    this.#roster = roster;
    this.#directory = directory;
    this.#streams = streams;
    this.#factory = factory;
    this.#environment = environment;
  }

  async one(name: string, config: ServerConfig): Promise<void> {
    this.#roster.assertFree(name);
    await this.#strict({ [name]: config }, {});
  }

  async batch(servers: Servers, mode: string, options: StartOptions): Promise<void> {
    if (mode === 'strict') return this.#strict(servers, options);
    if (mode === 'lenient') return this.#lenient(servers, options);
    throw new PatchbayError('INVALID_CONFIG', `The mode must be 'strict' or 'lenient'. Options come after it.`);
  }

  /** Rejects at the first failure, and then leaves only the failed registered. */
  async #strict(servers: Servers, options: StartOptions): Promise<void> {
    const checked = this.#enabled(servers).map(([name, config]) => {
      this.#roster.assertFree(name);
      return { name, config, settings: this.#settings(name, config, options) };
    });
    const members = checked.map(
      ({ name, config, settings }) =>
        new Member(this.#factory.create(name, settings), { kind: 'config', config }, options),
    );
    const [failure] = await this.start(members, { ...options, failFast: true });
    if (failure === undefined) return;
    await this.#roster.remove(members.filter((member) => !member.isStillborn));
    throw failure;
  }

  /** Rejects only if all fail. */
  async #lenient(servers: Servers, options: StartOptions): Promise<void> {
    const enabled = this.#enabled(servers);
    const failures: unknown[] = [];
    const members = enabled.flatMap(([name, config]) => {
      try {
        this.#roster.assertFree(name);
        return this.memberFor(name, 'config', config, options);
      } catch (error) {
        this.#environment.logger.warn(messageOf(error));
        failures.push(error);
        return [];
      }
    });
    failures.push(...(await this.start(members, options)));
    this.#roster.assertOpen();
    if (enabled.length === 0 || failures.length < enabled.length) return;
    if (failures.length === 1) throw failures[0];
    const message = `None of the ${failures.length} servers connected.\n${failures.map(messageOf).join('\n')}`;
    throw new PatchbayError('CONNECT_FAILED', message, { cause: new AggregateError(failures) });
  }

  /** Makes the servers that were registered by config equal to `servers`. It leaves an unchanged one alone. */
  async apply(servers: Servers, options: StartOptions): Promise<void> {
    const wanted = new Map(this.#enabled(servers));
    const unwanted = this.#roster.members.filter(({ name, origin }) => origin.kind === 'config' && !wanted.has(name));
    // First, so that a renamed server gets its tools' names back.
    const removal = this.#roster.remove(unwanted);
    const members = [...wanted].flatMap(([name, config]) => {
      try {
        return this.#replacementFor(name, config, options) ?? [];
      } catch (error) {
        this.#environment.logger.warn(`${messageOf(error)} The server ${quoted(name)} is left as it was.`);
        return [];
      }
    });
    await Promise.all([removal, this.start(members, { ...options, after: removal })]);
  }

  /** A server whose config is wrong becomes a member too, so that it is listed among the failed. */
  memberFor(name: string, kind: 'config' | 'script', config: ServerConfig, options: StartOptions = {}): Member {
    try {
      return new Member(this.#factory.create(name, this.#settings(name, config, options)), { kind, config }, options);
    } catch (error) {
      return new Member(this.#factory.createInvalid(name, error), { kind, config, isInvalid: true }, options);
    }
  }

  /** The member itself, or a new one if its config was wrong: a missing script may be there by now. */
  renewed(member: Member): Member {
    const { name, origin, startOptions } = member;
    return 'config' in origin && origin.isInvalid
      ? this.memberFor(name, origin.kind, origin.config, startOptions)
      : member;
  }

  /**
   * Registers the members that are new, and starts them all; a lazy one only reads its cached catalogue.
   * It gives the failures so far. With `failFast`, the first one ends the wait, and is the caller's to report.
   */
  async start(
    members: readonly Member[],
    { waitMs = Infinity, failFast = false, after }: StartOptions & { failFast?: boolean; after?: Promise<unknown> },
  ): Promise<unknown[]> {
    const failures: unknown[] = [];
    let isAwaited = true;
    for (const member of members) member.isStarting = true;
    this.#streams.hold(() => {
      for (const member of members) if (this.#roster.find(member.name) !== member) this.#roster.put(member);
    });
    const starts = members.map((member) =>
      this.#startOne(member, after).catch((error: unknown) => {
        failures.push(error);
        if (failFast && isAwaited) throw error;
        if (!member.removed.aborted) this.#environment.logger.warn(messageOf(error));
      }),
    );
    await settledWithin(Promise.all(starts), waitMs);
    isAwaited = false;
    if (failFast && failures.length > 0) return failures;

    const late = members.filter((member) => member.isStarting);
    for (const member of late) member.isLate = true;
    for (const member of late) this.#roster.noteChange(member);
    await this.#directory.published(members);
    if (members.length === 0 || members.some((member) => !member.isStillborn && !member.removed.aborted)) {
      this.isInitialized = true;
    }
    return [...failures];
  }

  async #startOne(member: Member, after: Promise<unknown> | undefined): Promise<void> {
    const { connection } = member;
    try {
      await Promise.all([after?.catch(ignore), connection.lifecycle.vacated]);
      member.removed.throwIfAborted();
      await (connection.isLazy ? connection.readCache() : connection.connect());
    } finally {
      member.isStarting = false;
      this.#roster.noteChange(member);
    }
  }

  /** Throws if the new config cannot stand and the old server can. */
  #replacementFor(name: string, config: ServerConfig, given: StartOptions): Member | undefined {
    const current = this.#roster.find(name);
    if (current?.origin.kind !== 'config') {
      this.#roster.assertFree(name);
      return this.memberFor(name, 'config', config, given);
    }
    const options = { ...current.startOptions, ...given };
    if (!current.origin.isInvalid) {
      const settings = this.#settings(name, config, options);
      if (isDeepStrictEqual(settings, current.connection.server.settings)) return undefined;
    }
    return this.memberFor(name, 'config', config, options);
  }

  #settings(name: string, config: ServerConfig, { lazy }: StartOptions): ServerSettings {
    const takesDefault = lazy === true && isRecord(config) && config.lazy === undefined;
    return this.#factory.settingsFor(name, takesDefault ? { ...config, lazy } : config);
  }

  #enabled(servers: Servers): [string, ServerConfig][] {
    this.#roster.assertOpen();
    if (!isRecord(servers)) {
      throw new PatchbayError('INVALID_CONFIG', 'Give the servers as an object of names and configs.');
    }
    return Object.entries(servers).filter(([, config]) => config?.disabled !== true);
  }
}
