import type { ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import { type ElicitationHandler, PatchbayError, quoted } from '../../src/plugin/index.js';
import type { FormContent } from './form-content.js';
import { type PendingListOptions, WebRequests } from './web-requests.js';

interface QuestionFields {
  readonly id: string;
  readonly server: string;
  readonly message: string;
  /** What the option `showContext` picks from the `context` of the request that caused the elicitation. */
  readonly context?: unknown;
  /** When the elicitation is cancelled if it has no answer, in epoch milliseconds. */
  readonly expiresAt: number;
}

type QuestionMode =
  | { readonly mode: 'form'; readonly requestedSchema: ElicitRequestFormParams['requestedSchema'] }
  | { readonly mode: 'url'; readonly url: string; readonly elicitationId?: string };

/** An elicitation that waits for an answer. It is plain JSON, and its text comes from the server: escape it. */
export type PendingQuestion = QuestionFields & QuestionMode;

export interface WebQuestionsOptions extends PendingListOptions {}

type ElicitationAnswer = Pick<ElicitResult, 'action'> & { readonly content?: FormContent };

const ACTIONS: readonly ElicitResult['action'][] = ['accept', 'decline', 'cancel'];

/** Holds each elicitation until the application answers it. Tenants are kept apart as in `WebApprovals`. */
export class WebQuestions extends WebRequests<PendingQuestion, ElicitationAnswer> {
  constructor(options: WebQuestionsOptions = {}) {
    super({ className: 'WebQuestions', noun: 'question', kind: 'pending-question' }, options);
    // So that a host which is given only the handler can close this object.
    Object.assign(this.handler, { [Symbol.asyncDispose]: () => this[Symbol.asyncDispose]() });
  }

  /** Pass it as `onElicitation`. An elicitation that gets no answer is cancelled. */
  readonly handler: ElicitationHandler = async (request, source) => {
    const { server } = source;
    // A page would make a link of it, and a `javascript:` link runs as the page's user.
    if (request.mode === 'url' && !/^https?:\/\//i.test(request.url))
      return this.#cancel(server, 'its URL is not http or https');
    const mode: QuestionMode =
      request.mode === 'url'
        ? { mode: 'url', url: request.url, elicitationId: request.elicitationId }
        : { mode: 'form', requestedSchema: request.requestedSchema };
    const outcome = await this.holdRequest(source, { server, message: request.message, ...mode });
    if (outcome.type === 'overflow') {
      const { maxPending } = this.requestSettings;
      return this.#cancel(server, `${maxPending} are waiting already. Answer them, or raise maxPending`);
    }
    return outcome.type === 'answered' ? (outcome.answer as ElicitResult) : { action: 'cancel' };
  };

  /**
   * Rejects with `NOT_FOUND` unless `id` is one of this tenant's waiting questions and this answer is the first.
   * An answer that does not fit the form rejects with `INVALID_ARGUMENTS`, and the question goes on waiting.
   * A field with a default takes that if it is left out, and no value if it is `null`.
   */
  async answer(id: string, result: ElicitationAnswer, tenant?: string): Promise<void> {
    if (!ACTIONS.includes(result?.action)) {
      throw new PatchbayError('INVALID_ARGUMENTS', 'The answer needs an "action": "accept", "decline" or "cancel".');
    }
    const { action } = result;
    const question = await this.findRequest(id, tenant);
    if (action !== 'accept' || question.mode === 'url') return this.answerRequest(id, { action }, tenant);
    const { checkedContent } = await import('./form-content.js');
    const content = checkedContent(result.content ?? {}, question.requestedSchema);
    return this.answerRequest(id, { action, content }, tenant);
  }

  #cancel(server: string, reason: string): ElicitResult {
    this.requestSettings.logger.warn(`A question from ${quoted(server)} was cancelled: ${reason}.`);
    return { action: 'cancel' };
  }
}
