import type { CallOptions } from '../../contracts/calls.js';
import { REQUEST_RULES } from '../../support/options/tables.js';
import { checkOptions } from '../../support/options/check.js';
import { ADAPTER_RULES, type AdapterOptions } from '../options.js';
import type { ModelReply } from '../replies.js';
import type { ModelProvider } from '../schema/index.js';
import { PROVIDER_PROFILES } from '../provider-profiles.js';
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
}

interface ProviderFormat<Definition, Answer> {
  readonly provider: ModelProvider;
  define(tool: ModelTool): Definition;
  /** `undefined` for an item that is not a call, such as text. */
  callIn(item: Record<string, unknown>): ModelToolCall | undefined;
  answer(replies: readonly (ModelToolCall & ModelReply)[]): Answer[];
}

/** An id or a name that is not a string becomes empty. */
export function callOf(id: unknown, name: unknown, input: unknown): ModelToolCall {
  return { id: typeof id === 'string' ? id : '', name: typeof name === 'string' ? name : '', input };
}

export function adapter<Definition, Answer>(
  source: ToolSource,
  options: AdapterOptions = {},
  format: ProviderFormat<Definition, Answer>,
): ProviderTools<Definition, Answer> {
  checkOptions('An adapter', options, ADAPTER_RULES);
  const toolbox = new ModelToolbox(source, options);
  const profile = PROVIDER_PROFILES[format.provider];
  return {
    definitions: async () => Array.from((await toolbox.offer(profile)).tools.values(), (tool) => format.define(tool)),
    async run(items, callOptions) {
      checkOptions('run', callOptions, REQUEST_RULES, 'INVALID_ARGUMENTS');
      const calls = (items ?? []).flatMap((item) => format.callIn({ ...item }) ?? []);
      if (calls.length === 0) return [];
      const offer = await toolbox.offer(profile);
      const replies = calls.map(async (call) => ({ ...call, ...offer.reply(await offer.execute(call, callOptions)) }));
      return format.answer(await Promise.all(replies));
    },
  };
}
