import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import { ConnectionFactory } from '../connection/connection-factory.js';
import type { ServerSettings } from '../connection/settings.js';
import { compareSettings } from '../connection/settings-change.js';
import type { ServerConfig, ServerConfigs } from '../contracts/config.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { StartOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { isRecord } from '../support/json/json.js';
import { START_RULES } from '../support/options/tables.js';
import { checkOptions } from '../support/options/check.js';
import { quoted } from '../support/text/text.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import { ListWaiter } from './list-waiter.js';
import { NameMemory } from './name-memory.js';
import { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';
import { Publisher } from './publisher.js';
import { Streams } from './streams.js';

interface StartSettings extends StartOptions {
  /** Return at the first failure, and leave it to the caller to report. */
  readonly failFast?: boolean;
  /** Nothing starts before this has settled. */
  readonly after?: Promise<unknown>;
  /** Do not wait for a server that is waiting for the user, such as for a login. */
  readonly skipsLogins?: boolean;
}

/** Registers servers by config and starts them, all in parallel. */
@injectable()
export class Startup {
  isInitialized = false;

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(ListWaiter) private readonly waiter: ListWaiter,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(NameMemory) private readonly names: NameMemory,
    @inject(Streams) private readonly streams: Streams,
    @inject(ConnectionFactory) private readonly factory: ConnectionFactory,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
  ) {}

  async connect(name: string, config: ServerConfig): Promise<void> {
    this.servers.assertFree(name);
    await this.#strict({ [name]: config }, {});
  }

  async initialize(servers: ServerConfigs, mode: string, options: StartOptions): Promise<void> {
    checkOptions('initializeFromConfig', options, START_RULES);
    if (mode === 'strict') return this.#strict(servers, options);
    if (mode === 'lenient') return this.#lenient(servers, options);
    throw new PatchbayError('INVALID_CONFIG', `The mode must be 'strict' or 'lenient'. Options come after it.`);
  }

  /** Rejects at the first failure, and then removes all servers but the failed ones. */
  async #strict(servers: ServerConfigs, options: StartOptions): Promise<void> {
    const checked = this.#enabled(servers).map(([name, config]) => {
      this.servers.assertFree(name);
      return { name, config, settings: this.#settings(name, config, options) };
    });
    const entries = checked.map(
      ({ name, config, settings }) =>
        new ServerEntry(this.factory.create(name, settings), { kind: 'config', config }, options),
    );
    const [failure] = await this.start(entries, { ...options, failFast: true });
    if (failure === undefined) return;
    await this.servers.remove(entries.filter((entry) => !entry.neverConnected));
    throw failure;
  }

  /** Rejects only if all fail. */
  async #lenient(servers: ServerConfigs, options: StartOptions): Promise<void> {
    const enabled = this.#enabled(servers);
    const failures: unknown[] = [];
    const entries = enabled.flatMap(([name, config]) => {
      try {
        this.servers.assertFree(name);
        return this.entryFor(name, 'config', config, options);
      } catch (error) {
        this.logger.warn(messageOf(error));
        failures.push(error);
        return [];
      }
    });
    failures.push(...(await this.start(entries, options)));
    this.servers.assertOpen();
    throwIfAllFailed(failures, enabled.length);
  }

  /** Adds, replaces and removes servers until those registered by config match `servers`. */
  async apply(servers: ServerConfigs, options: StartOptions, { skipsLogins }: StartSettings = {}): Promise<void> {
    checkOptions('applyConfig', options, START_RULES);
    const wanted = new Map(this.#enabled(servers));
    const unwanted = this.servers.entries.filter(({ name, origin }) => origin.kind === 'config' && !wanted.has(name));
    // Removals come first, so that a renamed server gets its tools' names back.
    const removal = this.servers.remove(unwanted);
    const entries: ServerEntry[] = [];
    const renewals: Promise<void>[] = [];
    for (const [name, config] of wanted) {
      try {
        const update = this.#update(name, config, options);
        if (update instanceof ServerEntry) entries.push(update);
        else if (update) renewals.push(skipsLogins ? this.servers.get(name).unlessWaitingForUser(update) : update);
      } catch (error) {
        this.logger.warn(`${messageOf(error)} The server ${quoted(name)} is left as it was.`);
      }
    }
    const renewed = settledWithin(Promise.all(renewals), options.waitMs ?? Infinity);
    await Promise.all([removal, renewed, this.start(entries, { ...options, after: removal, skipsLogins })]);
  }

  /** Also deletes its stored names. A server that only leaves the config may come back, so `apply` keeps those. */
  async remove(entry: ServerEntry | undefined): Promise<boolean> {
    if (entry?.isApp)
      throw entry.connection.server.error(
        'INVALID_CONFIG',
        "It has the application's own tools, and cannot be removed.",
      );
    if (entry) await Promise.all([this.servers.remove([entry]), this.names.forget(entry.name)]);
    return entry !== undefined;
  }

  /** Registers servers that another manager runs. If that manager has stopped waiting for one, so does this one. */
  share(host: Startup, isWanted: (name: string) => boolean): void {
    for (const hosted of host.servers.entries.filter(({ name }) => isWanted(name))) {
      const { connection, startOptions } = hosted;
      const entry = new ServerEntry(connection, { kind: 'shared' }, startOptions);
      entry.prepared = hosted.prepared;
      this.servers.put(entry);
      if (!host.publisher.order.isAwaited(hosted)) this.publisher.stopWaitingFor([entry]);
      if (!connection.isListed && connection.lifecycle.state === 'failed') connection.ensureListed().catch(ignore);
    }
  }

  /** A lazy server is stopped, and starts at its next use. */
  async restartAll(): Promise<void> {
    this.servers.assertOpen();
    const entries = this.servers.ownEntries;
    const stopped = Promise.all(entries.map(({ connection }) => connection.disconnect()));
    const renewed = entries.map((entry) => this.renewed(entry));
    await Promise.all([stopped, this.start(renewed, {})]);
  }

  /** An invalid config gives an entry too, so that the server is listed as failed. */
  entryFor(name: string, kind: 'config' | 'script', config: ServerConfig, options: StartOptions = {}): ServerEntry {
    try {
      const connection = this.factory.create(name, this.#settings(name, config, options));
      return new ServerEntry(connection, { kind, config }, options);
    } catch (error) {
      return new ServerEntry(this.factory.createInvalid(name, error), { kind, config, isInvalid: true }, options);
    }
  }

  /** The entry itself, or a new one if its config was invalid: a missing script may exist by now. */
  renewed(entry: ServerEntry): ServerEntry {
    const { name, origin, startOptions } = entry;
    if (!('config' in origin && origin.isInvalid)) return entry;
    return this.entryFor(name, origin.kind, origin.config, startOptions);
  }

  /** Registers and starts the entries, and returns the failures so far. A lazy one only reads its cached catalogue. */
  async start(
    entries: readonly ServerEntry[],
    { waitMs = Infinity, failFast, after, fromCache, skipsLogins }: StartSettings,
  ): Promise<unknown[]> {
    const failures: unknown[] = [];
    let isAwaited = true;
    for (const entry of entries) entry.isStarting = true;
    const start = (entry: ServerEntry): Promise<void> => {
      const started = this.#startOne(entry, after, fromCache).catch((error: unknown) => {
        failures.push(error);
        if (failFast && isAwaited) throw error;
        this.#warn(entry, error);
      });
      return skipsLogins ? entry.unlessWaitingForUser(started) : started;
    };
    const starts = this.streams.hold(() => {
      for (const entry of entries) if (this.servers.find(entry.name) !== entry) this.servers.put(entry);
      return entries.map(start);
    });
    await settledWithin(Promise.all(starts), waitMs);
    isAwaited = false;
    if (failFast && failures.length > 0) return failures;

    this.publisher.stopWaitingFor(entries);
    await this.waiter.published(entries);
    if (entries.length === 0 || entries.some((entry) => !entry.neverConnected && !entry.removed.aborted)) {
      this.isInitialized = true;
    }
    return [...failures];
  }

  async #startOne(entry: ServerEntry, after: Promise<unknown> | undefined, fromCache = false): Promise<void> {
    const { connection } = entry;
    const prepare = async (): Promise<void> => {
      await Promise.all([after?.catch(ignore), connection.lifecycle.previousAttemptEnded]);
      if (entry.removed.aborted) return;
      if (connection.isLazy || fromCache) await connection.cachedLists.read({ trustsOtherClients: fromCache });
    };
    try {
      await (entry.prepared = prepare());
      entry.removed.throwIfAborted();
      if (connection.isLazy) return;
      if (fromCache && connection.isListed) connection.connect().catch((error: unknown) => this.#warn(entry, error));
      else await connection.connect();
    } finally {
      entry.isStarting = false;
      this.servers.noteChange(entry);
    }
  }

  #warn(entry: ServerEntry, error: unknown): void {
    if (!entry.removed.aborted) this.logger.warn(messageOf(error));
  }

  /**
   * The entry to start, the renewal of a server that stays, or `undefined` if nothing changed. Throws if the new config
   * is invalid and the present one is valid.
   */
  #update(name: string, config: ServerConfig, given: StartOptions): ServerEntry | Promise<void> | undefined {
    const current = this.servers.find(name);
    if (current?.origin.kind !== 'config') {
      this.servers.assertFree(name);
      return this.entryFor(name, 'config', config, given);
    }
    const options = { ...current.startOptions, ...given };
    if (!current.origin.isInvalid) {
      const settings = this.#settings(name, config, options);
      const { server, lifecycle } = current.connection;
      const change = compareSettings(server.settings, settings, lifecycle.state === 'ready');
      if (change === 'none') return undefined;
      if (change !== 'data') {
        return current.connection.renew(settings, change).then(
          () => this.waiter.published([current]),
          (error: unknown) => this.#warn(current, error),
        );
      }
    }
    return this.entryFor(name, 'config', config, options);
  }

  #settings(name: string, config: ServerConfig, { lazy }: StartOptions): ServerSettings {
    const takesDefault = lazy === true && isRecord(config) && config.lazy === undefined;
    return this.factory.settingsFor(name, takesDefault ? { ...config, lazy } : config);
  }

  #enabled(servers: ServerConfigs): [string, ServerConfig][] {
    this.servers.assertOpen();
    if (!isRecord(servers)) {
      throw new PatchbayError('INVALID_CONFIG', 'Give the servers as an object of names and configs.');
    }
    const all = Object.entries(servers);
    for (const [name, config] of all) if (config?.disabled === true) this.servers.disabled$.next([name, config]);
    return all.filter(([, config]) => config?.disabled !== true);
  }
}

/** The rule of a lenient start. */
export function throwIfAllFailed(failures: readonly unknown[], total: number): void {
  if (total === 0 || failures.length < total) return;
  if (failures.length === 1) throw failures[0];
  const message = `None of the ${failures.length} servers connected.\n${failures.map(messageOf).join('\n')}`;
  throw new PatchbayError('CONNECT_FAILED', message, { cause: new AggregateError(failures) });
}
