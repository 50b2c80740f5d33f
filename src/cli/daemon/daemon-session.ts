import type { Socket } from 'node:net';
import type { ElicitRequest } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { CommandSession, elicitationOn, type LoadMode } from '../session/command-session.js';
import type { OperationName } from '../session/operations.js';
import type { Sources } from '../sources/sources.js';
import { type CommonOptions, invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { inodeOf, socketPath } from './address.js';
import { greetSameBuild } from './contact.js';
import { type CommandSettings, DaemonChannel, type LoadParams, thisBuild, withFolder } from './protocol.js';

/** Uses the servers that `patchbay up` keeps. It must not import the library, so that such a command starts quickly. */
export class DaemonSession extends CommandSession {
  readonly #channel: DaemonChannel;
  /** The options of the running operation. A command runs one at a time. */
  #running: RequestOptions = {};

  /** `undefined` if no daemon runs for these sources. */
  static async open(options: CommonOptions, sources: Sources): Promise<DaemonSession | undefined> {
    const path = socketPath(options, sources);
    if (inodeOf(path) === undefined) return undefined;
    const settings: CommandSettings = {
      timeout: options.timeout,
      embeddings: options.embeddings,
      embeddingModel: options.embeddingModel,
      embeddingsKey: (options.embeddings && process.env.PATCHBAY_EMBEDDINGS_API_KEY) ?? '',
      nameScope: sources.nameScope,
      canAsk: terminal.canAsk,
      isDebugging: ['1', 'true'].includes(process.env.MCP_DEBUG ?? ''),
    };
    const contact = await greetSameBuild(path, { request: 'use', build: thisBuild(), settings });
    return contact && new DaemonSession(sources, contact.socket);
  }

  private constructor(sources: Sources, socket: Socket) {
    super(sources);
    const onElicitation = elicitationOn();
    this.#channel = new DaemonChannel(
      socket,
      (_, { request, server }, signal) =>
        onElicitation?.(request as ElicitRequest['params'], { server: String(server), signal }),
      {
        log: (entry) => this.log(entry),
        'notifications/message': ({ data }) => this.log({ level: 'warn', message: data }),
        progress: (progress) => this.#running.onProgress?.(progress),
        event: (event) => this.#running.onNotification?.(event),
        statuses: ({ statuses }) => {
          this.statuses = statuses.map(({ error, ...status }) => ({
            ...status,
            error: error && new PatchbayError(error.code ?? 'CONNECT_FAILED', error.message),
          }));
        },
      },
    );
    // The daemon then cancels the running operation.
    invocation.defer(() => socket.destroy());
  }

  protected send(name: OperationName, params: unknown, options: RequestOptions): Promise<unknown> {
    this.#running = options;
    return this.#channel.request(name, params as object, options.signal);
  }

  protected async registerServers(mode: LoadMode): Promise<void> {
    const servers = Object.entries(this.sources.configured);
    const params: LoadParams = { servers: servers.map(([name, config]) => [name, withFolder(config)]), mode };
    await this.#channel.request('load', params);
  }
}
