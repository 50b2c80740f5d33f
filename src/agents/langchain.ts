import { type BaseMessage, ToolMessage } from '@langchain/core/messages';
import { DynamicStructuredTool, type ToolRunnableConfig } from '@langchain/core/tools';
import { toJsonSchema } from '@langchain/core/utils/json_schema';
import { PatchbayError } from '../contracts/errors.js';
import { withDigits } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { checkOptions } from '../support/options/check.js';
import { quoted } from '../support/text/text.js';
import { ApprovalFlow } from './approvals/approval-flow.js';
import { runInGraph } from './approvals/graph-step.js';
import { type GraphConfig, graphSignalIn } from './approvals/graph-task.js';
import { contentOf, fitResults, type LangChainOffer, type LangChainProfile, toolMessage } from './langchain-results.js';
import { FRAMEWORK_RULES, type FrameworkOptions } from './options.js';
import {
  GEMINI_SCHEMAS,
  isOpenAI,
  packageNamedBy,
  providerNamedBy,
  PROVIDER_PROFILES,
  withoutMedia,
} from './provider-profiles.js';
import { type ModelTool, ModelToolbox, type ToolSource } from './toolbox.js';

export type LangChainOptions = FrameworkOptions;

/** Middleware for LangChain's `createAgent`. Its types are spelt out, since only `@langchain/core` is a peer. */
export interface LangChainMiddleware {
  readonly name: string;
  wrapModelCall<Request extends { tools: readonly object[] }, Response>(
    request: Request,
    handler: (request: Request) => Response,
  ): Promise<Awaited<Response>>;
  wrapToolCall<Request extends { tool: unknown; toolCall: { id?: string; name: string } }, Response>(
    request: Request,
    handler: (request: Request) => Response,
  ): Promise<Awaited<Response> | ToolMessage>;
}

/** The tools that a source offers now, for `bindTools` or a `ToolNode`. The list does not follow changes. */
export async function langChainTools(
  source: ToolSource,
  options: LangChainOptions = {},
): Promise<DynamicStructuredTool[]> {
  checkOptions('langChainTools', options, FRAMEWORK_RULES);
  const offer = await new ModelToolbox(source, options, graphSignalIn).offer(profileFor(undefined, options));
  const hasOpenAIDefinition = offer.profile.blocks === 'openai';
  const flow = ApprovalFlow.of(source, options);
  return Array.from(offer.tools.values(), (tool) => new McpTool(tool, offer, { hasOpenAIDefinition, flow }));
}

/** Offers a source's tools afresh at each model call. The agent's own tools stay, and keep their names. */
export function langChainMiddleware(source: ToolSource, options: LangChainOptions = {}): LangChainMiddleware {
  checkOptions('langChainMiddleware', options, FRAMEWORK_RULES);
  const toolbox = new ModelToolbox(source, options, graphSignalIn);
  const flow = ApprovalFlow.of(source, options);
  let lastOffer: LangChainOffer | undefined;
  return {
    name: 'McpPatchbay',
    async wrapModelCall(request, handler): Promise<Awaited<ReturnType<typeof handler>>> {
      const { model: given, messages, modelSettings, responseFormat } = request as ModelRequest;
      const model = await unwrapped(given);
      const ownNames = request.tools.map((tool) => ('name' in tool ? String(tool.name) : ''));
      const offer = (lastOffer = await toolbox.offer(profileFor(model, options), { ownNames }));
      // Unless `strict` is false, the Responses API makes every optional parameter required. It is passed as a model
      // setting where possible, which a fallback model of another provider ignores. With a response format it goes on
      // each tool, because the setting would make that format non-strict too.
      const isForOpenAI = offer.profile.blocks === 'openai';
      const isSetting = isForOpenAI && !responseFormat && model?.supportsStrictToolCalling === undefined;
      const hasOpenAIDefinition = isForOpenAI && !isSetting;
      const tools = Array.from(offer.tools.values(), (tool) => new McpTool(tool, offer, { hasOpenAIDefinition }));
      const fields = tools.map((tool) => new Map(Object.entries(tool)));
      const response = await handler({
        ...request,
        ...(isSetting && { modelSettings: { strict: false, ...modelSettings } }),
        ...(messages && { messages: fitResults(messages, offer.profile, (name) => !ownNames.includes(name)) }),
        tools: [...request.tools, ...tools],
      });
      for (const [index, tool] of tools.entries()) assertBehaviourUnchanged(tool, fields[index]!);
      return response;
    },
    async wrapToolCall(request, handler): Promise<Awaited<ReturnType<typeof handler>> | ToolMessage> {
      if (request.tool) return await handler(request);
      const { id = '', name } = request.toolCall;
      // A run that resumes from a checkpoint begins with its tool calls. Until the model is known, the widest rules apply,
      // so that no tool or image is lost. The model call that follows fits the results.
      const isProviderUnknown = !lastOffer && !options.provider;
      const { provider = 'anthropic' } = options;
      const offer = lastOffer ?? (await toolbox.offer(profileFor(undefined, { ...options, provider })));
      const tool = offer.tools.get(name);
      if (tool) return await handler({ ...request, tool: new McpTool(tool, offer, { isProviderUnknown, flow }) });
      // A later middleware may supply the tool. If not, LangChain's error would list only the agent's own tools.
      const answer = await handler(request);
      return isUnknownTool(answer) ? toolMessage(id, name, await offer.execute({ id, name }), offer) : answer;
    },
  };
}

/** Fields that affect only the definition that the model is shown. */
const DEFINITION_FIELDS = ['description', 'schema', 'extras'];

/**
 * Throws if a middleware changed how a tool runs. The change would be lost: `wrapToolCall` makes new tool objects,
 * since a run may resume in another process.
 */
function assertBehaviourUnchanged(tool: McpTool, made: ReadonlyMap<string, unknown>): void {
  for (const [field, value] of Object.entries(tool)) {
    if (value === made.get(field) || DEFINITION_FIELDS.includes(field)) continue;
    const change = `A middleware changed ${quoted(field)} of the tool ${quoted(String(made.get('name')))} in wrapModelCall`;
    throw new PatchbayError('INVALID_CONFIG', `${change}, where it has no effect on calls. Change it in wrapToolCall.`);
  }
}

type ModelRequest = { model?: unknown; messages?: BaseMessage[]; modelSettings?: object; responseFormat?: unknown };

/** The fields that we read from a LangChain chat model. Only `getName` exists on all of them. */
interface ChatModel {
  getName?(): string;
  model?: unknown;
  useResponsesApi?: boolean;
  /** Every model that is built on `@langchain/openai` has this field, whatever its provider. */
  supportsStrictToolCalling?: boolean;
}

/** The provider's model inside a runnable binding, or inside the wrapper that `initChatModel` returns. */
async function unwrapped(model: unknown): Promise<ChatModel | undefined> {
  if (!isRecord(model)) return undefined;
  if (model.bound) return unwrapped(model.bound);
  return typeof model._getModelInstance === 'function' ? unwrapped(await model._getModelInstance()) : model;
}

function profileFor(model: ChatModel | undefined, options: LangChainOptions): LangChainProfile {
  const name = model?.getName?.() ?? '';
  const provider = options.provider ?? providerNamedBy(name, String(model?.model));
  const profile = {
    ...PROVIDER_PROFILES[provider],
    ...(provider === 'gemini' && { schema: GEMINI_SCHEMAS.langChain }),
  };
  // The format follows the model's package, whoever serves the model.
  const packageOf = packageNamedBy(name);
  const api = packageOf === 'other' ? provider : packageOf;
  // Only the packages for Anthropic and Bedrock convert the media of a tool message. That for OpenAI passes on what is
  // already in the format of the Responses API. The others would throw, or send the base64 as text.
  const isAskedFor = isOpenAI(options.provider ?? 'other') && options.maxMediaBytes !== undefined;
  const takesMedia = isOpenAI(api)
    ? isAskedFor || model?.useResponsesApi === true || name.endsWith('Responses')
    : (api === 'anthropic' || api === 'bedrock') && !(model && 'supportsStrictToolCalling' in model);
  const blocks = isOpenAI(api) ? 'openai' : api === 'bedrock' ? 'legacy' : 'standard';
  return { ...(takesMedia ? profile : withoutMedia(profile)), blocks };
}

const isUnknownTool = (answer: unknown): boolean =>
  ToolMessage.isInstance(answer) && answer.status === 'error' && answer.text.includes('is not a valid tool');

type McpToolSettings = { hasOpenAIDefinition?: boolean; isProviderUnknown?: boolean; flow?: ApprovalFlow };

/** Shows a model the adapted schema, and leaves validation to the manager, which has the original. */
class McpTool extends DynamicStructuredTool {
  readonly #parameters: object;

  constructor({ name, description, parameters }: ModelTool, offer: LangChainOffer, settings: McpToolSettings) {
    const { hasOpenAIDefinition, isProviderUnknown, flow } = settings;
    const func = async (input: unknown, _: unknown, config?: ToolRunnableConfig): Promise<unknown> => {
      const id = config?.toolCall?.id ?? '';
      const call = { id, name, input, isProviderUnknown };
      const inGraph =
        flow && offer.isOneCall(name) ? await runInGraph(flow, offer, call, config as GraphConfig) : undefined;
      const whole = inGraph ?? (await offer.execute(call, { signal: config?.signal }));
      // LangChain serialises artifacts as JSON, for checkpoints and traces, and that throws on a `bigint`.
      const result = withDigits(whole);
      return id ? toolMessage(id, this.name, result, offer) : contentOf(result, offer);
    };
    super({ name, description, func, schema: parameters });
    this.#parameters = parameters;
    if (!hasOpenAIDefinition) return;
    // A getter, so that it follows a user's changes to the tool.
    const get = (): object => openAIDefinition(this);
    this.extras = Object.defineProperty({}, 'providerToolDefinition', { get, enumerable: true });
  }

  /** Skips LangChain's validation, unless the user has replaced our schema with another. */
  override call(...args: Parameters<DynamicStructuredTool['call']>): ReturnType<DynamicStructuredTool['call']> {
    const tool: unknown = this.schema === this.#parameters ? Object.create(this, { schema: { value: {} } }) : this;
    return super.call.apply(tool, args);
  }
}

/** LangChain reads a top-level `strict` for the Responses API. `toJSON` omits it, since Chat Completions has none. */
function openAIDefinition({ name, description, schema }: DynamicStructuredTool): object {
  const forChat = { type: 'function', function: { name, description, parameters: toJsonSchema(schema) } };
  return Object.defineProperty({ ...forChat, strict: false }, 'toJSON', { value: () => forChat });
}
