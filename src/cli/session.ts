import { resolve } from 'node:path';
import envPaths from 'env-paths';
import winston, { type Logger } from 'winston';
import { messageOf } from '../contracts/errors.js';
import {
  type ClientManager,
  type ClientManagerOptions,
  createClientManager,
  PatchbayError,
  type ServerConfig,
  type ServerStatus,
} from '../index.js';
import { mapStrings } from '../support/json.js';
import { createDefaultLogger } from '../support/logger.js';
import { SecretSet } from '../support/secrets.js';
import { oneLine } from '../support/text.js';
import { type CommonOptions, type Invocation, UsageError } from './invocation.js';
import { Sources } from './sources.js';
import type { Terminal } from './terminal.js';

type LogEntry = winston.Logform.TransformableInfo;

/** They are what a user types to get at an item, and an `env` value such as `postgres` is often part of one. */
const NAME_FIELDS = new Set(['name', 'originalName', 'server']);

/** After this, a slow server no longer holds back the tools of the servers after it. */
const FOLLOW_WAIT_MS = 3000;

/** A manager for the servers that the command line names. It is closed when the command ends. */
export class Session {
  readonly manager: ClientManager;
  readonly sources: Sources;
  readonly logger: Logger;
  readonly #terminal: Terminal;
  readonly #options: CommonOptions;
  readonly #secrets = new Map<string, SecretSet>();
  #statuses: readonly ServerStatus[] = [];
  #isBrief = false;

  constructor(invocation: Invocation, options: CommonOptions, more: ClientManagerOptions = {}) {
    const stateDir = stateDirOf(options);
    this.#terminal = invocation.terminal;
    this.#options = options;
    this.sources = new Sources(invocation, options, stateDir);
    this.logger = loggerOn(invocation.terminal, (entry) => this.#isNews(entry));
    // Typing a call is consent to it, and the host in front of `serve` does its own asking.
    this.manager = createClientManager({
      confirmation: 'allow',
      oauth: { interactive: false },
      logger: this.logger,
      stateDir,
      ...more,
    });
    invocation.defer(() => this.manager.close());
    this.manager.servers$.subscribe((statuses) => (this.#statuses = statuses));
  }

  get statuses(): readonly ServerStatus[] {
    return this.#statuses;
  }

  /** Like `load`, for a command that needs at least one server. */
  async register(refresh = this.#options.refresh === true): Promise<this> {
    await this.load(refresh);
    if (this.#statuses.length === 0) throw new UsageError('No server is configured and enabled.', 'INVALID_CONFIG');
    return this;
  }

  /** Registers the servers. With `refresh` it starts them all; without, it reads the cache and starts none. */
  async load(refresh: boolean): Promise<this> {
    this.#isBrief = true;
    await this.sources.read();
    await this.starting(this.#apply((config) => ({ ...config, lazy: !refresh })));
    return this;
  }

  /** Registers the servers, and keeps them in step with their files. `started` waits for all but the slow ones. */
  async follow(adapt: (config: ServerConfig) => ServerConfig): Promise<{ started: Promise<void> }> {
    const apply = (): Promise<void> => this.#apply(adapt, FOLLOW_WAIT_MS);
    await this.sources.read(apply);
    return { started: apply().catch((error: unknown) => this.#terminal.warn(messageOf(error))) };
  }

  /** Awaits work that lists every server. A server that failed is a warning, unless all of them did. */
  async listing<T>(work: Promise<T>): Promise<T> {
    const result = await this.starting(work);
    const errors = this.#statuses.flatMap(({ state, error }) => (state === 'failed' && error) || []);
    if (errors.length === 1 && this.#statuses.length === 1) throw errors[0];
    for (const { message } of errors) this.#terminal.warn(message);
    if (errors.length < this.#statuses.length) return result;
    throw new PatchbayError('CONNECT_FAILED', `None of the ${errors.length} servers connected.`);
  }

  /** Shows which servers are being waited for, or else `label`. */
  starting<T>(work: Promise<T>, label: () => string = () => 'Waiting'): Promise<T> {
    return this.#terminal.during(() => {
      const names = this.#statuses.filter(({ state }) => state === 'connecting').map(({ name }) => name);
      return names.length > 0 ? `Starting ${names.join(', ')}` : label();
    }, work);
  }

  /** A copy of something that a server lists, without the secrets of that server's config. */
  redacted<Item extends { readonly server: string }>(item: Item): Item {
    const secrets = this.#secrets.get(item.server);
    if (!secrets || secrets.isEmpty) return item;
    return mapStrings(item, (text, key) => (NAME_FIELDS.has(key) ? text : secrets.redact(text)));
  }

  /** A brief command reports failed starts itself, and does not repeat on every run what `tools` shows of names. */
  #isNews({ message, topic }: LogEntry): boolean {
    if (!this.#isBrief) return true;
    return topic !== 'remapping' && !this.#statuses.some(({ error }) => error?.message === message);
  }

  #apply(adapt: (config: ServerConfig) => ServerConfig, waitMs?: number): Promise<void> {
    const servers = Object.entries(this.sources.servers);
    for (const [name, config] of servers) {
      // What a replaced server has listed may still be printed, so its secrets are kept.
      const earlier = this.#secrets.get(name)?.configured ?? [];
      const secrets = new SecretSet(config);
      for (const secret of earlier) secrets.add(secret);
      this.#secrets.set(name, secrets);
    }
    return this.manager.applyConfig(Object.fromEntries(servers.map(([name, config]) => [name, adapt(config)])), {
      waitMs,
    });
  }
}

function stateDirOf({ stateDir }: CommonOptions): string {
  return resolve(stateDir || envPaths('patchbay', { suffix: '' }).data);
}

/** The package's usual logger, printing through the terminal so that it does not run into a spinner. */
function loggerOn(terminal: Terminal, isNews: (entry: LogEntry) => boolean): Logger {
  const log = (entry: LogEntry, next: () => void): void => {
    const { level, server, message } = entry;
    const text = `${typeof server === 'string' ? `[${oneLine(server)}] ` : ''}${String(message)}`;
    if (level !== 'warn' && level !== 'error') terminal.note(text);
    else if (isNews(entry)) terminal.warn(text);
    next();
  };
  return createDefaultLogger().clear().add(new winston.transports.Console({ log }));
}
