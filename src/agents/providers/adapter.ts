import type { CallOptions } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { REQUEST_RULES } from '../../support/options/tables.js';
import { checkOptions, type Rules, rules } from '../../support/options/check.js';
import { MediaAllowance } from '../media/allowance.js';
import { fitHistory, type HistoryFormat } from '../media/history.js';
import { ADAPTER_RULES, type AdapterOptions } from '../options.js';
import type { ModelReply } from '../replies.js';
import { READER_NAME } from '../result-pages.js';
import { type ModelProvider, PROVIDER_PROFILES } from '../provider-profiles.js';
import { type ModelTool, ModelToolbox, type ModelToolCall, type ToolSource } from '../toolbox.js';

/** A source's tools in one provider's format. */
export interface ProviderTools<Definition, Answer> {
  /** The current definitions. Call it before each request: they change with the servers and as the agent connects. */
  definitions(): Promise<Definition[]>;
  /**
   * Runs the tool calls among a response's items concurrently, and gives their results in order, ready to send back. A
   * failed call gives an error result. An empty list means that the model called nothing. `options` override
   * `callOptions`.
   */
  run(items: readonly object[] | null | undefined, options?: CallOptions): Promise<Answer[]>;
  /**
   * A request's body, mended where its history would get it refused. Earlier results' images and PDFs give way to notes
   * once there are more than the provider takes. The given object is not changed.
   */
  fit<Request extends object>(request: Request): Request;
}

export interface ToolSearchOptions extends AdapterOptions {
  /**
   * Marks all tools, or those for which it is true, with `defer_loading`, and adds the provider's search tool. The model
   * then sees their definitions only when it has searched for them.
   */
  readonly deferLoading:
    | boolean
    | ((tool: { readonly name: string; readonly description: string }) => boolean)
    | undefined;
}

export const TOOL_SEARCH_RULES: Rules<ToolSearchOptions> = {
  ...ADAPTER_RULES,
  deferLoading: rules.either(rules.boolean, rules.function),
};

interface ProviderFormat<Definition, Answer> {
  readonly provider: ModelProvider;
  /** The rules of the adapter's options, where it has more than the common ones. */
  readonly rules?: Rules<AdapterOptions>;
  /** The provider's own tool that finds deferred ones. */
  readonly search?: { readonly name: string; readonly definition: Definition };
  /** `member` is the member of a request that holds the conversation. */
  readonly history: HistoryFormat & { readonly member: string };
  define(tool: ModelTool): Definition;
  /** `undefined` for an item that is not a call, such as text. */
  callIn(item: Record<string, unknown>): ModelToolCall | undefined;
  answer(replies: readonly (ModelToolCall & ModelReply)[]): Answer[];
}

/** An id or a name that is not a string becomes empty. */
export function callOf(id: unknown, name: unknown, input: unknown): ModelToolCall {
  return { id: typeof id === 'string' ? id : '', name: typeof name === 'string' ? name : '', input };
}

export function adapter<Definition extends object, Answer>(
  source: ToolSource,
  options: Partial<ToolSearchOptions> = {},
  format: ProviderFormat<Definition, Answer>,
): ProviderTools<Definition, Answer> {
  checkOptions('An adapter', options, format.rules ?? ADAPTER_RULES);
  const { provider = format.provider, deferLoading = false } = options;
  const toolbox = new ModelToolbox(source, options);
  const profile = PROVIDER_PROFILES[provider];
  const search = deferLoading ? format.search : undefined;
  const settings = { ownNames: search ? [search.name] : [] };
  // A long result tells the model to call the reader by name.
  const isDeferred = ({ name, description }: ModelTool): boolean =>
    name !== READER_NAME && (typeof deferLoading === 'function' ? deferLoading({ name, description }) : deferLoading);
  return {
    async definitions() {
      const tools = [...(await toolbox.offer(profile, settings)).tools.values()];
      const deferred = new Set(tools.filter(isDeferred));
      const defined = tools.map((tool) => ({
        ...format.define(tool),
        ...(deferred.has(tool) && { defer_loading: true }),
      }));
      // OpenAI refuses a deferred tool without its search tool, and the search tool without a deferred one.
      return search && deferred.size > 0 ? [{ ...search.definition }, ...defined] : defined;
    },
    async run(items, callOptions) {
      checkOptions('run', callOptions, REQUEST_RULES, 'INVALID_ARGUMENTS');
      const calls = (items ?? []).flatMap((item) => format.callIn({ ...item }) ?? []);
      if (calls.length === 0) return [];
      const offer = await toolbox.offer(profile, settings);
      const results = await Promise.all(calls.map((call) => offer.execute(call, callOptions)));
      const allowance = new MediaAllowance(profile.media);
      return format.answer(calls.map((call, index) => ({ ...call, ...offer.reply(results[index]!, { allowance }) })));
    },
    fit(request) {
      const { member } = format.history;
      const messages: unknown = Reflect.get(Object(request), member);
      if (messages === undefined)
        throw new PatchbayError('INVALID_ARGUMENTS', `fit takes a request that has "${member}".`);
      return Array.isArray(messages)
        ? { ...request, [member]: fitHistory(messages, profile.media, format.history) }
        : request;
    },
  };
}
