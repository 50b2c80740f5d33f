import type { JSONRPCMessage, LoggingLevel, Progress, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { BudgetHold } from '../contracts/budget.js';
import { messageOf, type PatchbayError } from '../contracts/errors.js';
import {
  INTERNAL_ERROR,
  INVALID_PARAMS,
  isSet,
  LIST_KINDS,
  MAX_OPEN_INPUT_REQUESTS,
  METHOD_NOT_FOUND,
  MISSING_CAPABILITY,
  RELATED_TASK_KEY,
  SUBSCRIPTION_KEY,
} from '../contracts/protocol.js';
import { ignore } from '../support/async/waiting.js';
import { OVERHEAD_BYTES } from '../support/budget/hold.js';
import { weigh } from '../support/budget/weigh.js';
import { inWantedForm, withBigInts } from '../support/json/exact-json.js';
import { isRecord, textOrNothing } from '../support/json/json.js';
import { type MessageKind, Ownership } from './ownership.js';
import type { PendingRequests, TransportSession } from './pending-requests.js';
import { type Caller, notNeeded, type Params, type Request, runAs } from './request.js';
import type { RequestGroup } from './request-group.js';
import { answer, canElicit, capabilitiesOf } from './server-requests.js';
import type { SessionContext, SessionEvents } from './session.js';

type ResponseBody = { result: Params } | { error: { code: number; message: string; data?: unknown } };

/** The second argument of a transport's `onmessage`. */
interface MessageSource {
  /** The request on whose stream the message came. */
  readonly relatedRequestId?: RequestId;
  readonly session?: TransportSession;
}

/** A message's caller, with the request that it names or else the groups of requests that may have caused it. */
interface MessageOrigin {
  readonly owner: Caller | undefined;
  readonly request?: Request;
  readonly groups?: readonly RequestGroup[];
}

const CANCELLED: ResponseBody = { result: { action: 'cancel' } };
const UNOWNED_INPUT_WARNING =
  "An elicitation or sampling request was refused: tenants share this server, and its transport does not say whose call caused it. Make it each tenant's own server.";
const MAX_URL_ELICITATIONS = 1000;
const LIST_CHANGES = new Map(LIST_KINDS.map((kind) => [`notifications/${kind}/list_changed`, kind]));

const isAmount = (value: unknown): value is number => typeof value === 'number';

/** Runs a user's callback in its caller's async context. An error in it is logged as a warning. */
export function runCallback(caller: Caller | undefined, name: string, logger: Logger, callback: () => unknown): void {
  const warn = (error: unknown): unknown => logger.warn(`An ${name} callback threw: ${messageOf(error)}`);
  try {
    const result = runAs(caller, callback);
    if (result instanceof Promise) result.catch(warn);
  } catch (error) {
    warn(error);
  }
}

/** Restarts the request's timeout, and calls its `onProgress`. */
export function reportProgress({ caller, deadline }: Request, progress: Progress, logger: Logger): void {
  deadline?.extend();
  const onProgress = caller?.options.onProgress;
  if (onProgress) runCallback(caller, 'onProgress', logger, () => onProgress(progress));
}

/** Receives a server's requests and notifications, and passes each to the caller that owns it. */
export class ServerMessages {
  readonly ownership: Ownership;
  /** Set if elicitation and sampling were not declared, because the transport cannot trace them to a caller. */
  refusesUnownedInput = false;
  /** The server's requests that are being answered, by id. */
  readonly #answering = new Map<unknown, AbortController>();
  /** The URL elicitations that the server may yet report as complete, by `elicitationId`. */
  readonly #urlElicitations = new Map<unknown, { owner: Caller | undefined; onComplete?: () => void }>();

  constructor(
    private readonly pending: PendingRequests,
    private readonly context: SessionContext,
    private readonly send: (message: JSONRPCMessage) => Promise<void>,
  ) {
    this.ownership = new Ownership(context.transport);
  }

  receive(message: Params, source: MessageSource, events: SessionEvents | undefined): void {
    const method = message.method as string;
    const params = isRecord(message.params) ? message.params : {};
    const meta = isRecord(params._meta) ? params._meta : {};
    const task = isRecord(meta[RELATED_TASK_KEY]) ? meta[RELATED_TASK_KEY] : undefined;
    if (isSet(message.id)) {
      const id = withBigInts(message).id as RequestId;
      // A ping pauses no timeout, or a server's heartbeat would keep hung requests open.
      if (method === 'ping') return this.#respond(id, { result: {} });
      const origin = this.#originOf(method === 'roots/list' ? 'roots' : 'input', task, source);
      const hold = (origin.owner?.host ?? this.context.transport).budget?.hold();
      const answering = this.#answer(id, method, params, origin, task, hold);
      return void answering.catch(ignore).then(() => hold?.release());
    }

    const { logger } = this.context.transport;
    switch (method) {
      case 'notifications/progress':
        return this.#progress(withBigInts(params));
      case 'notifications/message': {
        const level = (params.level ?? 'info') as LoggingLevel;
        const named = typeof params.logger === 'string' && { logger: params.logger };
        const entry = { level, data: withBigInts(params).data, ...named };
        return events?.log(entry, this.#originOf('log', task, source).owner);
      }
      case 'notifications/resources/updated':
        return typeof params.uri === 'string' ? events?.resourceUpdated(params.uri) : undefined;
      case 'notifications/tasks':
      case 'notifications/tasks/status':
        return this.pending.task(params.taskId)?.onStatus?.(params);
      case 'notifications/subscriptions/acknowledged':
        return this.pending.get(meta[SUBSCRIPTION_KEY])?.request.onAcknowledged?.(params);
      case 'notifications/cancelled':
        logger.debug(`It cancelled a request: ${textOrNothing(params.reason) ?? 'no reason given'}`);
        return this.#cancelled(withBigInts(params).requestId);
      case 'notifications/elicitation/complete':
        return this.#elicitationCompleted(params.elicitationId);
    }
    const kind = LIST_CHANGES.get(method);
    if (kind) return events?.listChanged(kind);
    const owner = this.#ownerOfNotification(method, meta[SUBSCRIPTION_KEY], task, source);
    const listener = owner?.options.onNotification;
    const notify = (): unknown => listener?.({ method, params: inWantedForm(params, owner?.wantsBigIntegers) });
    if (listener) runCallback(owner, 'onNotification', logger, notify);
  }

  /** Records the owner of a URL elicitation, so that only that caller is told of its completion. */
  expectCompletion(elicitationId: unknown, owner: Caller | undefined, onComplete?: () => void): void {
    const open = this.#urlElicitations;
    const earlier = open.get(elicitationId);
    // If the server gives one id to two tenants, its completion belongs to neither.
    const isContested = earlier !== undefined && earlier.owner?.tenant !== owner?.tenant;
    open.set(elicitationId, { owner: isContested ? undefined : owner, onComplete });
    if (open.size > MAX_URL_ELICITATIONS) open.delete(open.keys().next().value);
  }

  withdrawAll(reason: PatchbayError): void {
    for (const controller of this.#answering.values()) controller.abort(reason);
  }

  #originOf(kind: MessageKind, task: Params | undefined, { relatedRequestId, session }: MessageSource): MessageOrigin {
    const taskId = task?.taskId;
    if (taskId === undefined && relatedRequestId === undefined) {
      const causes = this.pending.possibleCauses(session);
      return { owner: this.ownership.infer(kind, causes), groups: causes.open };
    }
    const named = taskId === undefined ? this.pending.get(relatedRequestId) : this.pending.task(taskId);
    return { owner: named?.request.caller, request: named?.request };
  }

  /** One that names a subscription goes to that request or to none. Nor is an event's owner ever inferred. */
  #ownerOfNotification(
    method: string,
    subscriptionId: unknown,
    task: Params | undefined,
    source: MessageSource,
  ): Caller | undefined {
    const { relatedRequestId } = source;
    if (!isSet(subscriptionId) && !method.startsWith('notifications/events/'))
      return this.#originOf('notification', task, source).owner;
    const named = this.pending.get(subscriptionId ?? relatedRequestId);
    // On one request's stream, the server speaks to that request's caller, whichever id it names.
    if (relatedRequestId !== undefined && named !== this.pending.get(relatedRequestId)) return undefined;
    named?.request.deadline?.extend();
    return named?.request.caller;
  }

  #progress({ progressToken, ...progress }: Params): void {
    const request = this.pending.requestFor(progressToken);
    if (!request) return;
    const reported = inWantedForm(progress as Progress, request.caller?.wantsBigIntegers);
    const { progress: done, total } = reported;
    request.lastProgress = { progress: isAmount(done) ? done : 0, ...(isAmount(total) && { total }) };
    reportProgress(request, reported, this.context.transport.logger);
  }

  /** The id is that of the server's own request, or of a `subscriptions/listen` stream that it ends. */
  #cancelled(id: unknown): void {
    const controller = this.#answering.get(id);
    this.#answering.delete(id);
    if (controller) controller.abort(notNeeded());
    else if (this.pending.get(id)?.request.onAcknowledged) this.pending.take(id)?.resolve({});
  }

  #elicitationCompleted(id: unknown): void {
    const elicitation = this.#urlElicitations.get(id);
    if (!elicitation) return;
    this.#urlElicitations.delete(id);
    const { owner, onComplete } = elicitation;
    const { name: server, tenant, logger } = this.context.transport;
    const listener = owner?.options.onElicitationComplete ?? this.context.features.onElicitationComplete;
    const context = { server, tenant: owner?.tenant ?? tenant, context: owner?.options.context };
    if (listener) runCallback(owner, 'onElicitationComplete', logger, () => listener(String(id), context));
    onComplete?.();
  }

  async #answer(
    id: RequestId,
    method: string,
    params: Params,
    origin: MessageOrigin,
    task: Params | undefined,
    hold: BudgetHold | undefined,
  ): Promise<void> {
    const { logger, isShared } = this.context.transport;
    // The limit grows with the open requests, so that a busy server is not refused.
    if (this.#answering.size >= MAX_OPEN_INPUT_REQUESTS + this.pending.size) {
      const message = 'Too many requests are waiting for an answer.';
      return this.#respond(id, { error: { code: INTERNAL_ERROR, message } });
    }
    try {
      hold?.set('requests', 1).set('bytes', OVERHEAD_BYTES + weigh(params));
    } catch (refusal) {
      return this.#respond(id, { error: { code: INTERNAL_ERROR, message: messageOf(refusal) } });
    }
    if (!origin.owner && this.refusesUnownedInput && method !== 'roots/list') {
      logger.warn(UNOWNED_INPUT_WARNING);
      const message = 'This client did not declare that it answers such requests.';
      return this.#respond(id, { error: { code: METHOD_NOT_FOUND, message } });
    }
    // A server keeps the roots for its whole session, so a shared one must not get any tenant's.
    const owner = method === 'roots/list' && isShared ? undefined : origin.owner;
    const mode = params.mode === 'url' ? 'url' : 'form';
    if (mode === 'url') this.expectCompletion(params.elicitationId, owner);

    const controller = new AbortController();
    this.#answering.get(id)?.abort(notNeeded());
    this.#answering.set(id, controller);
    const { request, groups = [] } = origin;
    // While the server waits for our response, pause the timeouts of the requests that may have caused its request. If
    // all of those are cancelled, abort the handler.
    let left = groups.length;
    const releases = groups.map((group) => group.hold((reason) => --left === 0 && controller.abort(reason)));
    if (request) releases.push(request.onCancel((reason) => controller.abort(reason)));
    const answering = (): Promise<Params> => answer({ method, params }, owner, this.context, controller.signal);
    const body = await (request?.deadline?.pauseDuring(answering) ?? answering())
      .finally(() => releases.forEach((release) => release()))
      .then((result) => ({ result }))
      .catch((error: unknown) => this.#refusal(method, mode, error, controller.signal));
    if (this.#answering.get(id) !== controller) return;
    this.#answering.delete(id);
    if (!task || 'error' in body) return this.#respond(id, body);
    const _meta: Params = { ...(body.result._meta as Params), [RELATED_TASK_KEY]: task };
    this.#respond(id, { result: { ...body.result, _meta } });
  }

  #respond(id: RequestId, body: ResponseBody): void {
    this.send({ jsonrpc: '2.0', id, ...body }).catch(ignore);
  }

  #refusal(method: string, mode: 'form' | 'url', error: unknown, signal: AbortSignal): ResponseBody {
    const { code, data } = isRecord(error) ? error : {};
    const refusal = (known: number): ResponseBody => ({ error: { code: known, message: messageOf(error), data } });
    const isElicitation = method === 'elicitation/create';
    if (isElicitation && signal.aborted) return CANCELLED;
    if (code !== MISSING_CAPABILITY) return refusal(Number.isSafeInteger(code) ? (code as number) : INTERNAL_ERROR);
    const declared = capabilitiesOf(this.context.features);
    if (!isElicitation || !declared.elicitation) return refusal(METHOD_NOT_FOUND);
    if (!canElicit(declared, mode)) return refusal(INVALID_PARAMS);
    // Elicitation was declared to the server, and only this request's caller cannot answer.
    this.context.transport.logger.warn(`An elicitation was cancelled. ${messageOf(error)}`);
    return CANCELLED;
  }
}
