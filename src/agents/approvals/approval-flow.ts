import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions } from '../../contracts/calls.js';
import { type DeferredCalls, MAX_DECISION_CHARS } from '../../contracts/deferred.js';
import type { DeferredCall } from '../../contracts/deferred-call.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import type { ToolProvider } from '../../contracts/tool-provider.js';
import { ignore } from '../../support/async/waiting.js';
import { hashOf } from '../../support/json/json.js';
import {
  APPROVAL_HOOKS,
  type ApprovalHooks,
  internalsOf,
  type ProviderInternals,
} from '../../support/mcp/internals.js';
import { currentTool } from '../../support/mcp/providers.js';
import { type AskedCall, AskedCalls, type Asker } from '../../support/storage/asked-calls.js';
import type { FrameworkOptions } from '../options.js';
import type { ModelToolCall, ToolOffer, ToolSource } from '../toolbox.js';
import { askerOf, looksAlike, mayAnswerFor } from './asker.js';
import { HeldCall } from './held-call.js';

/** If a call takes this long to reach confirmation, it may be waiting in a middleware for one that is held. */
const MAX_START_MS = 1000;

const AMBIGUOUS =
  'The answer fits several waiting calls that differ, so none was sent. To tell chats apart, the application must set ' +
  `the adapter's "chatId".`;

/** By any object that stands for one step of one conversation. */
const heldInStep = new WeakMap<object, HeldCall[]>();

export interface ChatAnswer {
  readonly approved: boolean;
  readonly reason?: string;
}

/** A model's call, with all that identifies it in its conversation. */
export interface KeyedCall {
  readonly offer: ToolOffer;
  readonly call: ModelToolCall;
  /** Plain data that the request and its answer have in common. */
  readonly conversation: unknown;
}

export const notAsked = (): PatchbayError =>
  new PatchbayError(
    'NOT_FOUND',
    'No stored call matches this one, so nothing was sent now. It may have been changed, have expired, or have ended long ago.',
  );

/**
 * What the frameworks' approval flows share. A history only selects a stored call and answers for it: the arguments
 * that run are always the stored ones.
 */
export class ApprovalFlow {
  readonly #asked: AskedCalls;

  /** `undefined` if no call of this source can be deferred. */
  static of(source: ToolSource, options: FrameworkOptions): ApprovalFlow | undefined {
    const provider = 'resolveTool' in source ? source : source.manager;
    const internals = provider && internalsOf(provider);
    return internals?.deferredCalls && new ApprovalFlow(provider!, internals, internals.deferredCalls, { ...options });
  }

  private constructor(
    private readonly provider: ToolProvider,
    private readonly internals: ProviderInternals,
    private readonly deferredCalls: DeferredCalls,
    private readonly options: FrameworkOptions,
  ) {
    this.#asked = new AskedCalls(internals.host);
  }

  /** Takes a new call up to its confirmation. `step` is the same object for the calls that the framework runs together. */
  async begin(keyed: KeyedCall, step: object, signal?: AbortSignal): Promise<HeldCall> {
    const { offer, call } = keyed;
    const held: HeldCall = new HeldCall(
      (own, onAllowed) =>
        offer.execute(call, { signal: own }, async (options, invoke) => {
          if (!onAllowed) return invoke(options);
          let deferred: DeferredCall | undefined;
          const onDeferred = (stored: DeferredCall): void => void (deferred ??= stored);
          const hooks: ApprovalHooks = { toolCallId: call.id, requestKey: keyOf(keyed), onAllowed, onDeferred };
          try {
            return await invoke({ ...options, [APPROVAL_HOOKS]: hooks } as CallOptions);
          } finally {
            if (deferred) held.asked = await this.#remember(hooks.requestKey, deferred, options);
          }
        }),
      signal,
    );
    const siblings = heldInStep.get(step) ?? [];
    heldInStep.set(step, siblings);
    siblings.push(held);
    const timer = setTimeout(() => siblings.forEach((other) => other.drop()), MAX_START_MS);
    await held.ready;
    clearTimeout(timer);
    return held;
  }

  /**
   * The deferred call that this provider's user was asked about. `request` is the framework's id for the approval
   * request, if `conversation` alone may be the same for two conversations.
   */
  async find(keyed: KeyedCall, request?: string): Promise<AskedCall | undefined> {
    const key = keyOf(keyed);
    const stored = await this.#asked.read(key);
    if (stored.length === 0) return undefined;
    const options = await keyed.offer.optionsFor(keyed.call);
    const own: { call: AskedCall; isAlike: boolean }[] = [];
    // The newest first: an older one that is alike was most likely abandoned, as when a reply is generated again.
    for (const call of stored.toReversed()) {
      if (this.internals.boundValues && !(await currentTool(this.provider, call.tool).catch(ignore))) continue;
      const ask = (): Promise<Asker> => askerOf(this.internals, this.options.chatUser, call.tool, options);
      const now = await ask();
      if (await mayAnswerFor(call, now, ask)) own.push({ call, isAlike: looksAlike(call, now) });
    }
    if (request === undefined || own.length === 0) return own[0]?.call;
    const paired = own.find(({ call }) => call.request === hashOf(request));
    if (paired) return paired.call;
    const likeliest = own.some(({ isAlike }) => isAlike) ? own.filter(({ isAlike }) => isAlike) : own;
    return this.#pair(
      key,
      hashOf(request),
      likeliest.map(({ call }) => call.id),
    );
  }

  async note(keyed: KeyedCall, { id }: AskedCall, fields: Pick<AskedCall, 'position' | 'isDismissed'>): Promise<void> {
    await this.#asked.update(keyOf(keyed), (calls) =>
      calls.map((call) => (call.id === id ? { ...call, ...fields } : call)),
    );
  }

  /** Records the chat's answer, unless that counts for nothing. It rejects if the opposite decision came first. */
  async answer({ id, chatDecides }: AskedCall, { approved, reason }: ChatAnswer): Promise<void> {
    if (!chatDecides || !(await this.#chatDecides(await this.deferredCalls.get(id)))) return;
    const decision = {
      by: this.options.chatUser,
      reason: typeof reason === 'string' ? reason.slice(0, MAX_DECISION_CHARS) : undefined,
    };
    await (approved ? this.deferredCalls.approve(id, decision) : this.deferredCalls.deny(id, decision));
  }

  /** For a framework that answers the model by itself. A failure leaves the call waiting, and so is only logged. */
  async noteDenial(keyed: KeyedCall, reason: string | undefined, request?: string): Promise<void> {
    try {
      const asked = await this.find(keyed, request);
      if (asked && (await this.isPending(asked))) await this.answer(asked, { approved: false, reason });
    } catch (error) {
      this.internals.host.logger.warn(`A denial in a chat was not stored: ${messageOf(error)}`);
    }
  }

  async isPending({ id }: Pick<AskedCall, 'id'>): Promise<boolean> {
    return (await this.deferredCalls.get(id)).state === 'pending';
  }

  /** Runs the stored call that `findAnswered` gives, if it is approved. A failure is an error result. */
  resume(
    { offer, call }: KeyedCall,
    findAnswered: () => Promise<Pick<AskedCall, 'id'>>,
    signal: AbortSignal | undefined,
  ): Promise<CallToolResult> {
    // The stored `meta` is the one that has been through the middleware.
    return offer.execute(call, { signal }, async (options) => {
      const context = options.context ?? this.internals.context;
      return this.deferredCalls.run((await findAnswered()).id, { ...options, context, meta: undefined });
    });
  }

  /** If this fails, no answer could find the call. The model is then told that it waits, as it is without a flow. */
  async #remember(key: string, call: DeferredCall, options: CallOptions): Promise<AskedCall | undefined> {
    const { id, expiresAt, server, toolName: name, originalName } = call;
    const tool = { name, server, originalName };
    try {
      const asker = await askerOf(this.internals, this.options.chatUser, tool, options);
      const asked = {
        id,
        expiresAt,
        tool,
        args: hashOf(call.args),
        chatDecides: await this.#chatDecides(call),
        ...asker,
      };
      await this.#asked.update(key, (calls) => [...calls, asked]);
      return asked;
    } catch (error) {
      this.internals.host.logger.warn(`A deferred call cannot be answered in its chat: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** The first answer to a request takes the first of `ids` that has no request, unless it matters which. */
  async #pair(key: string, request: string, ids: readonly string[]): Promise<AskedCall | undefined> {
    const paired = await this.#asked.update(key, (calls) => {
      if (calls.some((call) => call.request === request)) return calls;
      const free = ids.flatMap((id) => calls.filter((call) => call.id === id && call.request === undefined));
      if (free.some(({ args }) => args !== free[0]!.args)) throw new PatchbayError('INVALID_CONFIG', AMBIGUOUS);
      return calls.map((call) => (call === free[0] ? { ...call, request } : call));
    });
    return paired.find((call) => call.request === request && ids.includes(call.id));
  }

  async #chatDecides(call: DeferredCall): Promise<boolean> {
    const { approveInChat = true } = this.options;
    return (typeof approveInChat === 'function' ? await approveInChat(call) : approveInChat) === true;
  }
}

const keyOf = ({ call, conversation }: KeyedCall): string =>
  hashOf([conversation, call.id, call.name, call.input ?? {}]);
