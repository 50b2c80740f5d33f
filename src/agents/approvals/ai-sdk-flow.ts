import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { ModelMessage } from 'ai';
import { isContainer } from '../../support/json/map-leaves.js';
import { hashOf } from '../../support/json/json.js';
import type { ModelToolCall, ToolOffer } from '../toolbox.js';
import { answerBeingRun, newDenials, questionIn } from './ai-sdk-history.js';
import { type ApprovalFlow, type KeyedCall, notAsked } from './approval-flow.js';
import type { HeldCall } from './held-call.js';

/** Deferred calls as the AI SDK's `needsApproval` and its approval responses. */
export class AiSdkFlow {
  /** By the input, which the SDK gives as one object to `needsApproval` and `execute`. Ids may repeat between chats. */
  readonly #held = new WeakMap<object, { readonly held: HeldCall; readonly hash: string }>();
  readonly #signals = new WeakMap<object, AbortSignal>();

  constructor(
    private readonly flow: ApprovalFlow,
    private readonly chatId: string | undefined,
  ) {}

  /** The SDK gives its signal to `onInputAvailable`, just before `needsApproval`, which gets none. */
  readonly noteSignal = ({ input, abortSignal }: { input: unknown; abortSignal?: AbortSignal }): void => {
    if (abortSignal && isContainer(input)) this.#signals.set(input, abortSignal);
  };

  async needsApproval(offer: ToolOffer, call: ModelToolCall, messages: readonly ModelMessage[]): Promise<boolean> {
    // The SDK asks again when it resumes, and takes "no" for a denial.
    if (answerBeingRun(messages, call.id)) return true;
    if (!isContainer(call.input)) return false;
    const held = await this.flow.begin(
      this.#keyed(offer, call, questionIn(messages)),
      messages,
      this.#signals.get(call.input),
    );
    this.#held.set(call.input, { held, hash: hashOf(call.input) });
    return held.asked !== undefined;
  }

  /**
   * `undefined` if the call is not part of this flow. `isOwnCheck` is false if the application has replaced the tool's
   * `needsApproval`, whose requests stand for no stored call.
   */
  async execute(
    offer: ToolOffer,
    call: ModelToolCall,
    { messages, abortSignal }: { messages?: readonly ModelMessage[]; abortSignal?: AbortSignal },
    isOwnCheck: boolean,
  ): Promise<CallToolResult | undefined> {
    const answered = answerBeingRun(messages, call.id);
    if (!answered) return this.#take(call.input)?.send(abortSignal);
    const { response, question } = answered;
    const keyed = this.#keyed(offer, call, question);
    const finding = this.flow.find(keyed, response.approvalId);
    // A failure to look is reported by `resume`.
    if (!(await finding.catch(() => true)) && !isOwnCheck) return undefined;
    const findAnswered = async (): Promise<{ id: string }> => {
      const asked = await finding;
      if (!asked) throw notAsked();
      await this.flow.answer(asked, response);
      return asked;
    };
    return this.flow.resume(keyed, findAnswered, abortSignal);
  }

  /** The SDK answers a denied call without calling the tool. */
  async noteDenials(offer: ToolOffer, messages: readonly ModelMessage[]): Promise<void> {
    for (const { response, call, question } of newDenials(messages)) {
      const keyed = this.#keyed(offer, { id: call.toolCallId, name: call.toolName, input: call.input }, question);
      await this.flow.noteDenial(keyed, response.reason, response.approvalId);
    }
  }

  #keyed(offer: ToolOffer, call: ModelToolCall, question: string): KeyedCall {
    return { offer, call, conversation: this.chatId === undefined ? question : { chatId: this.chatId } };
  }

  /** A wrapper of `execute` may have changed the input since the call was begun. */
  #take(input: unknown): HeldCall | undefined {
    const begun = isContainer(input) ? this.#held.get(input) : undefined;
    if (!begun) return undefined;
    this.#held.delete(input as object);
    if (begun.hash === hashOf(input)) return begun.held;
    begun.held.drop();
    return undefined;
  }
}
