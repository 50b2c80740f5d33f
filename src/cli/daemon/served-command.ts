import type { Socket } from 'node:net';
import { filter, take } from 'rxjs';
import { messageOf } from '../../contracts/errors.js';
import type { ElicitationHandler, RequestOptions } from '../../index.js';
import { ignore } from '../../support/async/waiting.js';
import { quoted } from '../../support/text/text.js';
import { type BorrowingManager, SharedServers } from '../../tenants/shared-servers.js';
import { FOLLOW_WAIT_MS, type LogEntry } from '../session/command-session.js';
import { embeddingSearchOf, loggerTo } from '../session/manager-options.js';
import { type OperationName, runOperation } from '../session/operations.js';
import { defaultsFor, fingerprintOf, type KeptServer, type ServerUser } from './kept-server.js';
import type { KeptServers } from './kept-servers.js';
import { type CommandSettings, DaemonChannel, type LoadParams, serializeError } from './protocol.js';

/**
 * The daemon's side of one command. It has its own manager, so that names, waits and failures are the same as without
 * the daemon. Only the servers' connections are shared.
 */
export class ServedCommand implements ServerUser {
  readonly #channel: DaemonChannel;
  readonly #servers = new Map<string, KeptServer>();
  #borrower: BorrowingManager | undefined;
  #isClosed = false;

  constructor(
    private readonly socket: Socket,
    private readonly kept: KeptServers,
    readonly settings: CommandSettings,
  ) {
    this.#channel = new DaemonChannel(socket, (method, params, signal) =>
      method === 'load'
        ? this.#load(params as unknown as LoadParams)
        : runOperation(this.#open().manager, method as OperationName, params, this.#requestOptions(signal)),
    );
  }

  log(entry: LogEntry): void {
    if (entry.level !== 'debug' || this.settings.isDebugging) this.#channel.notify('log', entry);
  }

  drop(server: KeptServer): Promise<void> {
    this.#servers.delete(server.name);
    this.#borrower?.manager.removeClient(server.name).catch(ignore);
    return server.removeUser(this);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.socket.destroy();
    const closing = this.#borrower?.manager.close();
    await Promise.all([closing, ...[...this.#servers.values()].map((server) => server.removeUser(this))]);
  }

  /** Made on the first request, so that a bad option is reported as that request's error. */
  #open(): BorrowingManager {
    if (this.#borrower) return this.#borrower;
    const { settings } = this;
    const logger = loggerTo((entry) => this.log(entry));
    logger.level = settings.isDebugging ? 'debug' : 'warn';
    this.#borrower = SharedServers.createManager({
      ...defaultsFor(settings),
      logger,
      stateDir: this.kept.stateDir,
      nameScope: settings.nameScope,
      search: embeddingSearchOf(settings, { apiKey: settings.embeddingsKey }),
      interceptors: ({ server }, next) => {
        const kept = this.#servers.get(server);
        if (kept) kept.hasBeenCalled = true;
        return next();
      },
    });
    this.#borrower.manager.servers$.subscribe((all) => {
      const statuses = all.map(({ name, state, error }) => ({ name, state, error: error && serializeError(error) }));
      this.#channel.notify('statuses', { statuses });
    });
    return this.#borrower;
  }

  async #load({ servers: given, mode }: LoadParams): Promise<void> {
    const borrower = this.#open();
    const wanted = new Map(given.filter(([, config]) => config.disabled !== true));
    for (const server of this.#servers.values()) {
      const config = wanted.get(server.name);
      if (config && fingerprintOf(config) === server.fingerprint) wanted.delete(server.name);
      else await this.drop(server);
    }
    await this.kept.prepare([...wanted], this.settings);
    if (this.#isClosed) return;

    const loads = [...wanted].map(([name, config]) => {
      const server = this.kept.serverFor(name, config, this.settings, mode);
      if (server.isPrivate) this.#warnOnStart(server);
      server.addUser(this);
      this.#servers.set(name, server);
      const loading = server.load(mode);
      borrower.borrow(server.shared);
      return loading.catch((error: unknown) => this.log({ level: 'warn', message: messageOf(error) }));
    });
    if (mode !== 'followed') await Promise.all(loads);
    else await borrower.manager.whenListed({ waitMs: FOLLOW_WAIT_MS });
  }

  #warnOnStart({ name, shared }: KeptServer): void {
    const message =
      `The server ${quoted(name)} has other variables or another folder here than under "patchbay up", so ` +
      'this command starts one of its own. To keep that one, run "patchbay down" and "patchbay up" here.';
    const starts$ = shared.servers$.pipe(filter(([status]) => status?.state === 'connecting'));
    starts$.pipe(take(1)).subscribe(() => this.log({ level: 'warn', message }));
  }

  #requestOptions(signal: AbortSignal): RequestOptions {
    const { timeout, canAsk } = this.settings;
    const onElicitation: ElicitationHandler = (request, { server, signal: withdrawn }) =>
      this.#channel.request('elicit', { request, server }, withdrawn) as ReturnType<ElicitationHandler>;
    return {
      ...(canAsk ? { onElicitation } : { capabilities: {} }),
      signal,
      timeout,
      context: this,
      onProgress: (progress) => this.#channel.notify('progress', progress),
      onNotification: (event) => this.#channel.notify('event', event),
    };
  }
}
