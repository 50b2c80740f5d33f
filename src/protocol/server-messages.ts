import type { JSONRPCMessage, LoggingLevel, Progress, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { messageOf, type PatchbayError } from '../contracts/errors.js';
import {
  INTERNAL_ERROR,
  INVALID_PARAMS,
  isSet,
  LIST_KINDS,
  METHOD_NOT_FOUND,
  MISSING_CAPABILITY,
  MAX_OPEN_QUESTIONS,
  RELATED_TASK_KEY,
  SUBSCRIPTION_KEY,
} from '../contracts/protocol.js';
import { withBigInts, inWantedForm } from '../support/json/exact-json.js';
import { isRecord, textOrNothing } from '../support/json/json.js';
import { ignore } from '../support/async/waiting.js';
import { type Caller, type MessageKind, ownerOf, Ownership, runAs } from './caller.js';
import type { RpcError } from '../rpc/rpc-error.js';
import type { OpenCause, PendingRequests } from './pending-requests.js';
import { notNeeded, type Params, type Request } from './request.js';
import { answer, canElicit, capabilitiesOf, type Host } from './server-requests.js';
import type { SessionEvents } from './session.js';

type Outcome = { result: Params } | { error: Pick<RpcError, 'code' | 'message' | 'data'> };

/** What a transport knows of where a message came from. */
interface Channel {
  /** The request on whose own stream it came. */
  readonly relatedRequestId?: RequestId;
  /** Given by a transport with several sessions: whether this request was sent in the message's. */
  readonly isInSession?: (id: RequestId | undefined) => boolean;
}

/** The requests that could have caused a message, and whose it is. */
interface Origin {
  readonly causes: readonly OpenCause[];
  readonly owner: Caller | undefined;
}

const CANCELLED: Outcome = { result: { action: 'cancel' } };
const UNOWNED_QUESTION_WARNING =
  "A question was refused: tenants share this server, and its transport does not say whose call a question is about. Make it each tenant's own server.";
const MAX_OPEN_PAGES = 1000;
const LIST_CHANGES = new Map(LIST_KINDS.map((kind) => [`notifications/${kind}/list_changed`, kind]));

/** Runs a user's callback in its caller's async context. One that throws costs a warning. */
export function notify(caller: Caller | undefined, name: string, logger: Logger, callback: () => unknown): void {
  const warn = (error: unknown): unknown => logger.warn(`An ${name} callback threw: ${messageOf(error)}`);
  try {
    const result = runAs(caller, callback);
    if (result instanceof Promise) result.catch(warn);
  } catch (error) {
    warn(error);
  }
}

/** Progress is not silence, so it starts the request's timeout afresh. */
export function reportProgress({ caller, deadline }: Request, progress: Progress, logger: Logger): void {
  deadline?.extend();
  const onProgress = caller?.options.onProgress;
  if (onProgress) notify(caller, 'onProgress', logger, () => onProgress(progress));
}

/** Takes a server's requests and notifications, and hands each to the caller whose it is. */
export class ServerMessages {
  readonly ownership: Ownership;
  /** Set if the server was told that it cannot ask, since its questions would not say whose they are. */
  refusesUnownedQuestions = false;
  readonly #pending: PendingRequests;
  readonly #host: Host;
  readonly #send: (message: JSONRPCMessage) => Promise<void>;
  /** The server's requests that are being answered, by id. */
  readonly #answering = new Map<unknown, AbortController>();
  /** The URL elicitations that the server may yet call complete, by their ids. */
  readonly #pages = new Map<unknown, { owner: Caller | undefined; onComplete?: () => void }>();

  constructor(pending: PendingRequests, host: Host, send: (message: JSONRPCMessage) => Promise<void>) {
    this.#pending = pending;
    this.#host = host;
    this.#send = send;
    this.ownership = new Ownership(host.transport);
  }

  receive(message: Params, channel: Channel, events: SessionEvents | undefined): void {
    const method = message.method as string;
    const params = isRecord(message.params) ? message.params : {};
    const meta = isRecord(params._meta) ? params._meta : {};
    const task = meta[RELATED_TASK_KEY];
    const taskId = isRecord(task) ? task.taskId : undefined;
    if (isSet(message.id)) {
      // A ping is no question: if it paused the open requests, a server's heartbeat would keep them from timing out.
      if (method === 'ping')
        this.#send({ jsonrpc: '2.0', id: withBigInts(message).id as RequestId, result: {} }).catch(ignore);
      else {
        const origin = this.#originOf(method === 'roots/list' ? 'roots' : 'question', taskId, channel);
        this.#answer(message, origin, isRecord(task) ? task : undefined).catch(ignore);
      }
      return;
    }

    const { logger } = this.#host.transport;
    switch (method) {
      case 'notifications/progress':
        return this.#progress(withBigInts(params));
      case 'notifications/message': {
        const source = typeof params.logger === 'string' && { logger: params.logger };
        const level = (params.level ?? 'info') as LoggingLevel;
        return events?.log(
          { level, data: withBigInts(params).data, ...source },
          this.#originOf('log', taskId, channel).owner,
        );
      }
      case 'notifications/resources/updated':
        return typeof params.uri === 'string' ? events?.resourceUpdated(params.uri) : undefined;
      case 'notifications/tasks':
      case 'notifications/tasks/status':
        return this.#pending.task(params.taskId)?.onStatus?.(params);
      case 'notifications/subscriptions/acknowledged':
        return this.#pending.get(meta[SUBSCRIPTION_KEY])?.request.onAcknowledged?.(params);
      case 'notifications/cancelled':
        logger.debug(`It cancelled a request: ${textOrNothing(params.reason) ?? 'no reason given'}`);
        return this.#cancelled(withBigInts(params).requestId);
      case 'notifications/elicitation/complete':
        return this.#pageCompleted(params.elicitationId);
    }
    const kind = LIST_CHANGES.get(method);
    if (kind) return events?.listChanged(kind);
    const { owner } = this.#originOf('notification', taskId, channel);
    const listener = owner?.options.onNotification;
    if (!listener) return;
    notify(owner, 'onNotification', logger, () =>
      listener({ method, params: inWantedForm(params, owner?.wantsBigIntegers) }),
    );
  }

  /** Remembers who was sent to a page, so that its completion reaches them and nobody else. */
  expectCompletion(elicitationId: unknown, owner: Caller | undefined, onComplete?: () => void): void {
    const earlier = this.#pages.get(elicitationId);
    // An id that the server gives to two tenants does not say whose visit is complete.
    const isContested = earlier !== undefined && earlier.owner?.tenant !== owner?.tenant;
    this.#pages.set(elicitationId, { owner: isContested ? undefined : owner, onComplete });
    if (this.#pages.size > MAX_OPEN_PAGES) this.#pages.delete(this.#pages.keys().next().value);
  }

  withdrawAll(reason: PatchbayError): void {
    for (const question of this.#answering.values()) question.abort(reason);
  }

  #originOf(kind: MessageKind, taskId: unknown, { relatedRequestId, isInSession }: Channel): Origin {
    const open = this.#pending.causesOf(taskId, relatedRequestId);
    if (taskId !== undefined || relatedRequestId !== undefined) return { causes: open, owner: ownerOf(open) };
    const causes = isInSession ? open.filter(({ request }) => !request || isInSession(request.id)) : open;
    return { causes, owner: this.ownership.infer(kind, causes) };
  }

  #progress({ progressToken, ...progress }: Params): void {
    const request = this.#pending.requestFor(progressToken);
    if (!request) return;
    request.lastProgress = inWantedForm(progress as Progress, request.caller?.wantsBigIntegers);
    reportProgress(request, request.lastProgress, this.#host.transport.logger);
  }

  #cancelled(id: unknown): void {
    const question = this.#answering.get(id);
    this.#answering.delete(id);
    if (question) question.abort(notNeeded());
    else if (this.#pending.get(id)?.request.onAcknowledged) this.#pending.take(id)?.resolve({});
  }

  #pageCompleted(id: unknown): void {
    const page = this.#pages.get(id);
    if (!page) return;
    this.#pages.delete(id);
    const { owner, onComplete } = page;
    const { name: server, tenant, logger } = this.#host.transport;
    const listener = owner?.options.onElicitationComplete ?? this.#host.features.onElicitationComplete;
    const context = { server, tenant: owner?.tenant ?? tenant, context: owner?.options.context };
    if (listener) notify(owner, 'onElicitationComplete', logger, () => listener(String(id), context));
    onComplete?.();
  }

  async #answer(message: Params, { causes, owner: caller }: Origin, task: Params | undefined): Promise<void> {
    const { id, method } = withBigInts(message) as { id: RequestId; method: string };
    // Each open request may have one more, so that a busy server is not refused.
    if (this.#answering.size >= MAX_OPEN_QUESTIONS + this.#pending.size) {
      const error = { code: INTERNAL_ERROR, message: 'Too many requests are waiting for an answer.' };
      return this.#send({ jsonrpc: '2.0', id, error });
    }
    if (!caller && this.refusesUnownedQuestions && method !== 'roots/list') {
      this.#host.transport.logger.warn(UNOWNED_QUESTION_WARNING);
      const error = { code: METHOD_NOT_FOUND, message: 'This client did not declare that it answers such requests.' };
      return this.#send({ jsonrpc: '2.0', id, error });
    }
    // A server keeps the roots for its whole session, so on a shared one they are no single tenant's.
    const owner = method === 'roots/list' && this.#host.transport.isShared ? undefined : caller;
    const { params } = message;
    const mode = isRecord(params) && params.mode === 'url' ? 'url' : 'form';
    if (mode === 'url') this.expectCompletion((params as Params).elicitationId, owner);

    const question = new AbortController();
    this.#answering.get(id)?.abort(notNeeded());
    this.#answering.set(id, question);
    const answered = answer({ method, params }, owner, this.#host, question.signal);
    const requests = causes.flatMap(({ request }) => request ?? []);
    // A server that waits for an answer is not silent, and a question is withdrawn with the last call that could own it.
    for (const { deadline } of requests) deadline?.pauseDuring(() => answered).catch(ignore);
    let left = requests.length;
    const stops = requests.map((request) => request.onCancel((reason) => --left === 0 && question.abort(reason)));
    const outcome = await answered.then(
      (result) => ({ result }),
      (error: unknown) => this.#refusal(method, mode, error, question.signal),
    );
    for (const stop of stops) stop();
    if (this.#answering.get(id) !== question) return;
    this.#answering.delete(id);
    if (!task || 'error' in outcome) return this.#send({ jsonrpc: '2.0', id, ...outcome });
    const _meta: Params = { ...(outcome.result._meta as Params), [RELATED_TASK_KEY]: task };
    await this.#send({ jsonrpc: '2.0', id, result: { ...outcome.result, _meta } });
  }

  #refusal(method: string, mode: 'form' | 'url', error: unknown, signal: AbortSignal): Outcome {
    const { code, data } = isRecord(error) ? error : {};
    const refusal = (known: number): Outcome => ({ error: { code: known, message: messageOf(error), data } });
    const isElicitation = method === 'elicitation/create';
    if (isElicitation && signal.aborted) return CANCELLED;
    if (code !== MISSING_CAPABILITY) return refusal(Number.isSafeInteger(code) ? (code as number) : INTERNAL_ERROR);
    const declared = capabilitiesOf(this.#host.features);
    if (!isElicitation || !declared.elicitation) return refusal(METHOD_NOT_FOUND);
    if (!canElicit(declared, mode)) return refusal(INVALID_PARAMS);
    // The server was told that it may ask, and only this request's caller cannot answer.
    this.#host.transport.logger.warn(`A question was cancelled. ${messageOf(error)}`);
    return CANCELLED;
  }
}
