import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions } from '../../contracts/calls.js';
import { type DeferredCalls, MAX_DECISION_CHARS } from '../../contracts/deferred.js';
import type { DeferredCall } from '../../contracts/deferred-call.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import type { ToolProvider, ToolReference } from '../../contracts/tool-provider.js';
import { delay, ignore } from '../../support/async/waiting.js';
import { hashOf } from '../../support/json/json.js';
import { APPROVAL_HOOKS, internalsOf, type ProviderInternals } from '../../support/mcp/internals.js';
import { currentTool } from '../../support/mcp/providers.js';
import type { FrameworkOptions } from '../options.js';
import type { ModelToolCall, ToolOffer, ToolSource } from '../toolbox.js';
import { type AskedCall, AskedCalls } from './asked-calls.js';
import { HeldCall } from './held-call.js';

/** If a call takes this long to reach confirmation, it may be waiting in a middleware for one that is held. */
const MAX_START_MS = 1000;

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
    'This request ran nothing: no such call waits for approval. It may have expired, or been changed since it was made.',
  );

/**
 * What the frameworks' approval flows share. A history only selects a stored call and answers for it: the arguments
 * that run are always the stored ones.
 */
export class ApprovalFlow {
  readonly #asked: AskedCalls;
  /** The calls that have been held and have not ended. */
  readonly #held = new Set<HeldCall>();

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

  /** Takes a new call up to its confirmation. If the result has `deferred`, the framework should ask for approval. */
  async begin(keyed: KeyedCall): Promise<HeldCall> {
    const { offer, call } = keyed;
    const held: HeldCall = new HeldCall((signal, hooks) =>
      offer.execute(call, { signal }, async (options, invoke) => {
        if (!hooks) return invoke(options);
        try {
          return await invoke({ ...options, [APPROVAL_HOOKS]: { ...hooks, toolCallId: call.id } } as CallOptions);
        } finally {
          if (held.deferred) held.deferred = await this.#remember(keyed, held.deferred, options);
          this.#held.delete(held);
        }
      }),
    );
    const timer = setTimeout(() => this.#held.forEach((other) => other.drop()), MAX_START_MS);
    await held.ready;
    clearTimeout(timer);
    if (held.isHeld) this.#held.add(held);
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
    const own: AskedCall[] = [];
    for (const call of stored.toReversed()) if (await this.#isOwn(call, options)) own.push(call);
    if (request === undefined || own.length === 0) return own[0];
    // The newest first: an older one that is alike was most likely abandoned, as when a reply is generated again.
    const ids = own.map(({ id }) => id);
    return own.find((call) => call.request === hashOf(request)) ?? this.#asked.pair(key, hashOf(request), ids);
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

  /** Denies a call that nobody will be asked about. */
  async withdraw(id: string, reason: string): Promise<void> {
    await this.deferredCalls.deny(id, { reason }).catch(ignore);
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
  async #remember(keyed: KeyedCall, call: DeferredCall, options: CallOptions): Promise<DeferredCall | undefined> {
    const { id, expiresAt, server, toolName: name, originalName } = call;
    const tool = { name, server, originalName };
    try {
      const [bound, chatDecides] = [await this.#boundHashes(tool, options), await this.#chatDecides(call)];
      await this.#asked.add(keyOf(keyed), { id, expiresAt, tool, bound, chatDecides });
      return call;
    } catch (error) {
      this.internals.host.logger.warn(`A deferred call cannot be answered in its chat: ${messageOf(error)}`);
      return undefined;
    }
  }

  async #chatDecides(call: DeferredCall): Promise<boolean> {
    const { approveInChat = true } = this.options;
    return (typeof approveInChat === 'function' ? await approveInChat(call) : approveInChat) === true;
  }

  /** The users of one tenant differ only in their toolsets, so this one must show the tool and bind the same values. */
  async #isOwn({ tool, bound }: AskedCall, options: CallOptions): Promise<boolean> {
    if (this.internals.boundValues && !(await currentTool(this.provider, tool).catch(ignore))) return false;
    const own = await this.#boundHashes(tool, options);
    const differing = Object.keys({ ...bound, ...own }).filter((name) => own[name] !== bound[name]);
    if (differing.length === 0) return true;
    // A value that changes by itself, such as the time or a random id, says nothing about who is calling.
    await delay(2);
    const again = await this.#boundHashes(tool, options);
    return differing.every((name) => Object.hasOwn(bound, name) && own[name] !== again[name]);
  }

  async #boundHashes(tool: ToolReference, options: CallOptions): Promise<Record<string, string>> {
    const values = (await this.internals.boundValues?.(tool, options)) ?? {};
    return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, hashOf([value])]));
  }
}

const keyOf = ({ call, conversation }: KeyedCall): string =>
  hashOf([conversation, call.id, call.name, call.input ?? {}]);
