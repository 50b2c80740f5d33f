import type { Socket } from 'node:net';
import type { ElicitRequest, Progress } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../../contracts/calls.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import type { ServerStatus } from '../../contracts/events.js';
import type { ElicitationHandler } from '../../contracts/handlers.js';
import { HANDSHAKE_VERSIONS, INTERNAL_ERROR } from '../../contracts/protocol.js';
import { parseExactly } from '../../support/json/exact-json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { ignore } from '../../support/async/waiting.js';
import { BaseSession, type LoadMode, type LogEntry, questionsOn } from '../session/base-session.js';
import type { CommonOptions, Invocation } from '../terminal/invocation.js';
import type { Answer, OperationName, Params } from '../session/operations.js';
import type { Sources } from '../sources/sources.js';
import { inodeOf, socketPath } from './address.js';
import { greetSameBuild } from './contact.js';
import {
  type CommandSettings,
  errorOf,
  type Failure,
  type LoadParams,
  NOTIFICATIONS,
  onLines,
  type Outcome,
  thisBuild,
  withFolder,
  writeLine,
} from './protocol.js';

interface Message {
  readonly id?: number;
  readonly method?: string;
  readonly params?: Record<string, unknown>;
  readonly result?: { readonly structuredContent?: Outcome };
  readonly error?: Failure;
}

interface PendingRequest {
  readonly options: RequestOptions;
  settle(outcome: Outcome): void;
}

const ENDED: Failure = {
  code: 'OUTCOME_UNKNOWN',
  message: '"patchbay up" ended before this command did. A call that was under way may or may not have run.',
};

/** The servers that `patchbay up` keeps. This is all that a command loads to use them, so it must stay light. */
export class RemoteSession extends BaseSession {
  readonly #socket: Socket;
  readonly #ask: ElicitationHandler | undefined;
  readonly #pending = new Map<unknown, PendingRequest>();
  readonly #questions = new Map<unknown, AbortController>();
  #lastId = 0;

  /** `undefined` if no daemon runs for these sources. */
  static async open(
    invocation: Invocation,
    options: CommonOptions,
    sources: Sources,
  ): Promise<RemoteSession | undefined> {
    const { terminal } = invocation;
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
    const contact = await greetSameBuild(path, { request: 'use', build: thisBuild(), settings }, terminal);
    return contact && new RemoteSession(invocation, sources, contact.socket);
  }

  private constructor(invocation: Invocation, sources: Sources, socket: Socket) {
    super(invocation.terminal, sources);
    this.#socket = socket;
    this.#ask = questionsOn(invocation.terminal);
    onLines(socket, (line) => this.#receive(parseExactly(line) as Message));
    socket.on('close', () => {
      for (const question of this.#questions.values()) question.abort();
      for (const request of this.#pending.values()) request.settle({ failure: ENDED });
    });
    // The gateway then cancels what is under way.
    invocation.defer(() => socket.destroy());
    const capabilities = this.#ask ? { elicitation: { form: {}, url: {} } } : {};
    this.#request('initialize', {
      protocolVersion: HANDSHAKE_VERSIONS[0],
      capabilities,
      clientInfo: PACKAGE_INFO,
    }).then(() => this.#send({ method: 'notifications/initialized' }), ignore);
  }

  run<Name extends OperationName>(name: Name, params: Params<Name>, options: RequestOptions = {}): Answer<Name> {
    return this.#request('tools/call', { name, arguments: params }, options) as Answer<Name>;
  }

  protected async registerServers(mode: LoadMode): Promise<void> {
    const servers = Object.entries(this.sources.configured);
    const params: LoadParams = { servers: servers.map(([name, config]) => [name, withFolder(config)]), mode };
    await this.#request('tools/call', { name: 'load', arguments: params });
  }

  async #request(method: string, params: object, options: RequestOptions = {}): Promise<unknown> {
    if (this.#socket.destroyed) throw errorOf(ENDED);
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    const { value, failure } = await new Promise<Outcome>((settle) => this.#pending.set(id, { options, settle }));
    this.#pending.delete(id);
    if (failure) throw errorOf(failure);
    return value;
  }

  #send(message: object): void {
    writeLine(this.#socket, { jsonrpc: '2.0', ...message });
  }

  #receive(message: Message): void {
    const { id, method, params = {}, result, error } = message;
    if (method === 'elicitation/create') return void this.#answer(message);
    if (method !== undefined) return this.#notice(method, params);
    const request = this.#pending.get(id);
    request?.settle(error ? { failure: { message: error.message } } : (result?.structuredContent ?? {}));
  }

  #notice(method: string, params: Record<string, unknown>): void {
    const listeners = [...this.#pending.values()].map(({ options }) => options);
    switch (method) {
      case NOTIFICATIONS.statuses:
        this.statuses = (params.statuses as (ServerStatus & { failure?: Failure })[]).map(
          ({ name, state, failure }) => ({
            name,
            state,
            error: failure && new PatchbayError(failure.code ?? 'CONNECT_FAILED', failure.message),
          }),
        );
        return;
      case NOTIFICATIONS.log:
        return this.log(params as unknown as LogEntry);
      case NOTIFICATIONS.progress:
        return listeners.forEach(({ onProgress }) => onProgress?.(params as Progress));
      case NOTIFICATIONS.event:
        return listeners.forEach(({ onNotification }) => onNotification?.(params as Required<Message>));
      case 'notifications/cancelled':
        return this.#questions.get(params.requestId)?.abort();
    }
  }

  async #answer({ id, params: { server, ...question } = {} }: Message): Promise<void> {
    const withdrawal = new AbortController();
    this.#questions.set(id, withdrawal);
    try {
      const context = { server: String(server), signal: withdrawal.signal };
      this.#send({ id, result: await this.#ask?.(question as ElicitRequest['params'], context) });
    } catch (error) {
      this.#send({ id, error: { code: INTERNAL_ERROR, message: messageOf(error) } });
    }
    this.#questions.delete(id);
  }
}
