import type { Logger } from 'winston';
import { messageOf } from '../../contracts/errors.js';
import {
  type ClientManager,
  type ClientManagerOptions,
  createClientManager,
  type RequestOptions,
  type ServerConfig,
  type StartOptions,
} from '../../index.js';
import { BaseSession, FOLLOW_WAIT_MS, type LoadMode, questionsOn } from './base-session.js';
import type { CommonOptions, Invocation } from '../terminal/invocation.js';
import { COMMAND_DEFAULTS, embeddingSearchOf, loggerTo } from './manager-options.js';
import { type Answer, type OperationName, type Params, runOperation } from './operations.js';
import { stateDirOf } from '../sources/own-files.js';
import { Sources } from '../sources/sources.js';
import type { Terminal } from '../terminal/terminal.js';

type Adapt = (config: ServerConfig) => ServerConfig;

/** A manager in this process for the servers that the command line names. It is closed when the command ends. */
export class Session extends BaseSession {
  readonly manager: ClientManager;
  readonly logger: Logger;
  readonly #terminal: Terminal;

  constructor(
    invocation: Invocation,
    options: CommonOptions,
    more: ClientManagerOptions = {},
    sources = new Sources(invocation, options),
  ) {
    super(invocation.terminal, sources);
    this.#terminal = invocation.terminal;
    this.logger = loggerTo((entry) => this.log(entry));
    this.manager = createClientManager({
      ...COMMAND_DEFAULTS,
      logger: this.logger,
      stateDir: stateDirOf(options),
      nameScope: sources.nameScope,
      onElicitation: questionsOn(invocation.terminal),
      ...more,
      search: more.search ?? embeddingSearchOf(options, { background: true }),
    });
    invocation.defer(() => this.manager.close());
    this.manager.servers$.subscribe((statuses) => (this.statuses = statuses));
  }

  run<Name extends OperationName>(name: Name, params: Params<Name>, options: RequestOptions = {}): Answer<Name> {
    return runOperation(this, name, params, options);
  }

  /** Registers the servers from the cache, and starts none. */
  async load(): Promise<this> {
    await this.sources.read();
    await this.starting(this.apply('cached'));
    return this;
  }

  /** Registers the servers, and keeps them in step with their files. `started` waits for all but the slow ones. */
  async follow(adapt: Adapt, start?: StartOptions): Promise<{ started: Promise<void> }> {
    const apply = (): Promise<void> => {
      this.rememberSecrets(this.sources.servers);
      return this.#applyConfig(adapt, { waitMs: FOLLOW_WAIT_MS, ...start });
    };
    await this.sources.read(apply);
    return { started: apply().catch((error: unknown) => this.#terminal.warn(messageOf(error))) };
  }

  protected registerServers(mode: LoadMode): Promise<void> {
    if (mode !== 'followed') return this.#applyConfig((config) => ({ ...config, lazy: mode === 'cached' }));
    const always: Adapt = (config) => ({ ...config, lazy: false, idleTimeout: undefined });
    return this.#applyConfig(always, { waitMs: FOLLOW_WAIT_MS });
  }

  #applyConfig(adapt: Adapt, start?: StartOptions): Promise<void> {
    const servers = Object.entries(this.sources.servers).map(([name, config]) => [name, adapt(config)] as const);
    return this.manager.applyConfig({ ...Object.fromEntries(servers), ...this.sources.unchosen }, start);
  }
}
