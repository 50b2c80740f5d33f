import { messageOf } from '../../contracts/errors.js';
import {
  type ClientManager,
  type ClientManagerOptions,
  createClientManager,
  type RequestOptions,
  type ServerConfig,
  type StartOptions,
} from '../../index.js';
import { stateDirOf } from '../sources/own-files.js';
import { Sources } from '../sources/sources.js';
import { type CommonOptions, invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { CommandSession, elicitationOn, FOLLOW_WAIT_MS, type LoadMode } from './command-session.js';
import { COMMAND_DEFAULTS, embeddingSearchOf, loggerTo } from './manager-options.js';
import { type OperationName, runOperation } from './operations.js';

/** A manager in this process for the servers that the command line names. It is closed when the command ends. */
export class LocalSession extends CommandSession {
  readonly manager: ClientManager;
  readonly logger = loggerTo((entry) => this.log(entry));

  /** With `background`, tools are embedded ahead of the first search. */
  constructor(
    options: CommonOptions,
    { background, ...more }: ClientManagerOptions & { background?: boolean } = {},
    sources = new Sources(options),
  ) {
    super(sources);
    this.manager = createClientManager({
      ...COMMAND_DEFAULTS,
      logger: this.logger,
      stateDir: stateDirOf(options),
      nameScope: sources.nameScope,
      onElicitation: elicitationOn(),
      lock: sources.lock as ClientManagerOptions['lock'],
      search: embeddingSearchOf(options, { background }),
      ...more,
    });
    invocation.defer(() => this.manager.close());
    this.manager.servers$.subscribe((statuses) => (this.statuses = statuses));
  }

  /** Registers the servers from the cache, and starts none. */
  async load(): Promise<this> {
    await this.sources.read();
    await this.starting(this.apply('cached'));
    return this;
  }

  /** Registers the servers and keeps them in step with their files. It does not wait for them to start. */
  async follow(start: StartOptions): Promise<void> {
    const apply = (): Promise<void> => {
      this.rememberSecrets();
      return this.#applyConfig({}, { waitMs: FOLLOW_WAIT_MS, ...start });
    };
    await this.sources.read(apply);
    apply().catch((error: unknown) => terminal.warn(messageOf(error)));
  }

  protected send(name: OperationName, params: unknown, options: RequestOptions): Promise<unknown> {
    return runOperation(this.manager, name, params, options);
  }

  protected registerServers(mode: LoadMode): Promise<void> {
    if (mode !== 'followed') return this.#applyConfig({ lazy: mode === 'cached' });
    return this.#applyConfig({ lazy: false, idleTimeout: undefined }, { waitMs: FOLLOW_WAIT_MS });
  }

  #applyConfig(overrides: Pick<ServerConfig, 'lazy' | 'idleTimeout'>, start?: StartOptions): Promise<void> {
    const servers = Object.entries(this.sources.servers).map(([name, config]) => [name, { ...config, ...overrides }]);
    return this.manager.applyConfig({ ...Object.fromEntries(servers), ...this.sources.unchosen }, start);
  }
}
