import type { Socket } from 'node:net';
import { messageOf } from '../../contracts/errors.js';
import type { AgentTool, ClientManager, RequestOptions, ServerConfig, ServerStatus } from '../../index.js';
import { quoted } from '../../support/text/text.js';
import { ignore } from '../../support/async/waiting.js';
import { FOLLOW_WAIT_MS, type LoadMode, type LogEntry } from '../session/base-session.js';
import type { ManagedServers } from '../session/operations.js';
import { embeddingSearchOf, loggerTo } from '../session/manager-options.js';
import { OPERATION_NAMES, runOperation } from '../session/operations.js';
import { composeFor, fingerprintOf, KeptServer, type ServerUser } from './kept-server.js';
import type { KeptServers } from './kept-servers.js';
import {
  type CommandSettings,
  failureOf,
  type LoadParams,
  NOTIFICATIONS,
  type Outcome,
  writeLine,
} from './protocol.js';

/**
 * One command's side in the daemon. It has a manager of its own, so names, waits and failures come out as they would
 * without the daemon. Only the servers' connections are shared.
 */
export class ServedCommand implements ServerUser, ManagedServers {
  statuses: readonly ServerStatus[] = [];
  readonly #socket: Socket;
  readonly #kept: KeptServers;
  readonly #servers = new Map<string, KeptServer>();
  /** Those for which the command has another config than the daemon. They end with it. */
  readonly #own = new Set<KeptServer>();
  readonly #announced = new WeakSet<KeptServer>();
  #composed: KeptServer['host'] | undefined;
  #isClosed = false;

  constructor(
    socket: Socket,
    kept: KeptServers,
    readonly settings: CommandSettings,
  ) {
    this.#socket = socket;
    this.#kept = kept;
  }

  get manager(): ClientManager {
    return this.#compose().manager;
  }

  /** What the gateway offers to this command. */
  getAllTools(): AgentTool[] {
    return [
      toolFor('load', (params) => this.#load(params as LoadParams)),
      ...OPERATION_NAMES.map((name) =>
        toolFor(name, (params, options) => runOperation(this, name, params, this.#requestOptions(options))),
      ),
    ];
  }

  log(entry: LogEntry): void {
    if (entry.level !== 'debug' || this.settings.isDebugging) this.#notify(NOTIFICATIONS.log, entry);
  }

  drop(server: KeptServer): void {
    server.removeUser(this);
    this.#servers.delete(server.name);
    this.manager.removeClient(server.name).catch(ignore);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#socket.destroy();
    for (const server of this.#servers.values()) server.removeUser(this);
    await Promise.all([this.#composed?.manager.close(), ...[...this.#own].map((server) => server.close())]);
  }

  /** Not in the constructor, since a bad option must fail the command and not the connection. */
  #compose(): KeptServer['host'] {
    if (this.#composed) return this.#composed;
    const { settings } = this;
    const logger = loggerTo((entry) => this.log(entry));
    logger.level = settings.isDebugging ? 'debug' : 'warn';
    this.#composed = composeFor(settings.canAsk, {
      logger,
      stateDir: this.#kept.stateDir,
      nameScope: settings.nameScope,
      search: embeddingSearchOf(settings, { background: false, apiKey: settings.embeddingsKey }),
      interceptors: ({ server }, next) => {
        const kept = this.#servers.get(server);
        if (kept) kept.hasBeenCalled = true;
        return next();
      },
    });
    this.#composed.manager.servers$.subscribe((statuses) => this.#report(statuses));
    return this.#composed;
  }

  async #load({ servers: given, mode }: LoadParams): Promise<void> {
    const { manager, startup } = this.#compose();
    const wanted = new Map(given.filter(([, config]) => config.disabled !== true));
    for (const server of this.#servers.values()) {
      const config = wanted.get(server.name);
      if (config && fingerprintOf(config) === server.fingerprint) wanted.delete(server.name);
      else if (this.#own.delete(server)) await server.close();
      else this.drop(server);
    }
    await this.#kept.prepare([...wanted], this.settings);
    if (this.#isClosed) return;

    const loads = [...wanted].map(([name, config]) => {
      const server = this.#serverFor(name, config, mode);
      server.addUser(this);
      this.#servers.set(name, server);
      const loading = server.load(mode);
      startup.share(server.host.startup, () => true);
      return loading.catch((error: unknown) => this.log({ level: 'warn', message: messageOf(error) }));
    });
    if (mode !== 'followed') await Promise.all(loads);
    else await manager.getAllTools({ waitMs: FOLLOW_WAIT_MS });
  }

  #serverFor(name: string, config: ServerConfig, mode: LoadMode): KeptServer {
    const create = (from: ServerConfig): KeptServer =>
      new KeptServer(name, from, { settings: this.settings, mode, stateDir: this.#kept.stateDir });
    const kept = this.#kept.get(name, config, create);
    if (kept) return kept;
    const own = create(config);
    this.#own.add(own);
    return own;
  }

  #report(statuses: readonly ServerStatus[]): void {
    this.statuses = statuses;
    const shown = statuses.map(({ name, state, error }) => ({ name, state, failure: error && failureOf(error) }));
    this.#notify(NOTIFICATIONS.statuses, { statuses: shown });
    for (const server of this.#own) {
      const isStarting = statuses.some(({ name, state }) => name === server.name && state === 'connecting');
      if (!isStarting || this.#announced.has(server)) continue;
      this.#announced.add(server);
      const message =
        `The server ${quoted(server.name)} has other variables or another folder here than under "patchbay up", so ` +
        'this command starts one of its own. To keep that one, run "patchbay down" and "patchbay up" here.';
      this.log({ level: 'warn', message });
    }
  }

  /** Of the gateway's options, only the signal and the way to the person apply. */
  #requestOptions({ signal, onElicitation }: RequestOptions): RequestOptions {
    const { timeout, canAsk } = this.settings;
    const questions: RequestOptions =
      canAsk && onElicitation
        ? { onElicitation: (request, asker) => onElicitation({ ...request, server: asker.server } as never, asker) }
        : { capabilities: {} };
    return {
      ...questions,
      signal,
      timeout,
      context: this,
      bigIntegers: true,
      onProgress: (progress) => this.#notify(NOTIFICATIONS.progress, progress),
      onNotification: (event) => this.#notify(NOTIFICATIONS.event, event),
    };
  }

  #notify(method: string, params: object): void {
    writeLine(this.#socket, { jsonrpc: '2.0', method, params });
  }
}

function toolFor(name: string, work: (params: object, options: RequestOptions) => Promise<unknown>): AgentTool {
  const outcomeOf = async (params: object, options: RequestOptions): Promise<Outcome> => {
    try {
      return { value: await work(params, options) };
    } catch (error) {
      return { failure: failureOf(error) };
    }
  };
  return {
    name,
    description: 'An operation of the patchbay command.',
    inputSchema: { type: 'object' },
    execute: async (params = {}, options = {}) => ({
      content: [],
      structuredContent: { ...(await outcomeOf(params, options)) },
    }),
  };
}
