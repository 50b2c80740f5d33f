import { randomUUID } from 'node:crypto';
import type { ElicitRequest, ElicitResult, Progress } from '@modelcontextprotocol/sdk/types.js';
import {
  type ClientCapabilities,
  type ElicitRequestParams,
  inputRequired,
  type InputRequiredResult,
  inputResponse,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { ignore, LONGEST_TIMER_MS, onAbort } from '../support/waiting.js';

export type Question = ElicitRequest['params'];
export const UNANSWERED: ElicitResult = { action: 'cancel' };

/** The client behind a request. One object stands for one stdio connection, HTTP session or stateless request. */
export interface Caller {
  readonly isStateless: boolean;
  capabilities(context: ServerContext): ClientCapabilities | undefined;
}

/**
 * One request on its way to a server. A stateless client cannot be asked anything during a request: it is handed the
 * questions as a result, and repeats the request with its answers. So a call may span several rounds.
 */
export class RelayedCall<Result = unknown> {
  readonly #cancellation = new AbortController();
  readonly #questions = new Map<string, { question: Question; answer: (result: ElicitResult) => void }>();
  readonly #modes: ClientCapabilities['elicitation'];
  /** The request that is open now. */
  #round: ServerContext['mcpReq'] | undefined;
  #onQuestion: () => void = ignore;
  #lastKey = 0;
  #result: Promise<Result> | undefined;

  constructor(
    readonly caller: Caller,
    readonly server: string | undefined,
    context: ServerContext,
  ) {
    this.#modes = caller.capabilities(context)?.elicitation;
    this.#round = context.mcpReq;
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }

  /** Whether a request is open on which to ask. */
  get isAttended(): boolean {
    return this.#round !== undefined;
  }

  start(result: Promise<Result>): void {
    this.#result = result;
  }

  cancel(reason: unknown): void {
    this.#cancellation.abort(reason);
  }

  readonly report = (progress: Progress): void => {
    const progressToken = this.#round?._meta?.progressToken;
    if (progressToken === undefined) return;
    this.#round?.notify({ method: 'notifications/progress', params: { ...progress, progressToken } }).catch(ignore);
  };

  /** A client that names no mode takes forms alone. */
  canAnswer({ mode = 'form' }: Question): boolean {
    const modes = this.#modes;
    return modes !== undefined && (modes[mode] !== undefined || (mode === 'form' && modes.url === undefined));
  }

  /** `withdrawn` aborts when the server no longer wants the answer. */
  async ask(question: Question, withdrawn: AbortSignal): Promise<ElicitResult> {
    const end = new AbortController();
    const watches = [withdrawn, this.signal].map((signal) => onAbort(signal, () => end.abort(signal.reason)));
    try {
      return await (this.caller.isStateless ? this.#queue(question, end.signal) : this.#send(question, end.signal));
    } catch (error) {
      if (end.signal.aborted) return UNANSWERED;
      throw error;
    } finally {
      for (const stop of watches) stop();
    }
  }

  /** Takes a request's answers, and waits for the result or for questions that need another round. */
  async serve({ mcpReq: round }: ServerContext): Promise<{ result: Result } | { questions: InputRequiredResult }> {
    for (const [key, { answer }] of this.#questions) {
      const response = inputResponse(round.inputResponses, key);
      if (response.kind !== 'elicit') continue;
      const { kind: _kind, ...result } = response;
      answer(result as ElicitResult);
    }
    this.#round = round;
    const stopWatching = onAbort(round.signal, () => this.cancel(round.signal.reason));
    try {
      if (this.#questions.size === 0) {
        const asked = new Promise<undefined>((resolve) => (this.#onQuestion = () => resolve(undefined)));
        const outcome = await Promise.race([asked, this.#result?.then((result) => ({ result }))]);
        if (outcome) return outcome;
      }
      const requests = [...this.#questions].map(([key, { question }]) => [
        key,
        { method: 'elicitation/create', params: question },
      ]);
      return { questions: inputRequired({ inputRequests: Object.fromEntries(requests), requestState: randomUUID() }) };
    } finally {
      stopWatching();
      this.#round = undefined;
    }
  }

  async #send(question: Question, signal: AbortSignal): Promise<ElicitResult> {
    // Only the handshake era has this id.
    const params = question.mode === 'url' ? { elicitationId: randomUUID(), ...(question as object) } : question;
    const request = { method: 'elicitation/create', params: params as ElicitRequestParams } as const;
    return ((await this.#round?.send(request, { signal, timeout: LONGEST_TIMER_MS })) as ElicitResult) ?? UNANSWERED;
  }

  #queue(asked: Question, signal: AbortSignal): Promise<ElicitResult> {
    const { elicitationId: _id, _meta, ...question } = asked as Question & { elicitationId?: string };
    const key = `question-${++this.#lastKey}`;
    return new Promise((resolve) => {
      const answer = (result: ElicitResult): void => {
        this.#questions.delete(key);
        resolve(result);
      };
      this.#questions.set(key, { question: question as Question, answer });
      onAbort(signal, () => answer(UNANSWERED));
      this.#onQuestion();
    });
  }
}
