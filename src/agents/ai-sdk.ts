import type { LanguageModel, ModelMessage, ToolSet } from 'ai';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { fitResults } from './ai-sdk-results.js';
import { addTool, type AiSdkOffer, type AiSdkProfile } from './ai-sdk-tool.js';
import { AiSdkFlow } from './approvals/ai-sdk-flow.js';
import { ApprovalFlow } from './approvals/approval-flow.js';
import { FRAMEWORK_RULES, type FrameworkOptions } from './options.js';
import { GEMINI_SCHEMAS, isOpenAI, providerNamedBy, PROVIDER_PROFILES, withoutMedia } from './provider-profiles.js';
import { ModelToolbox, type ToolSource } from './toolbox.js';

export interface AiSdkOptions extends FrameworkOptions {
  /** Your own tools, which are offered too and keep their names. */
  readonly tools?: ToolSet;
  /** Ties a deferred call to its chat. Without it, the text of the user message before the call does. */
  readonly chatId?: string;
}

/** Spread it into the settings of `generateText`, `streamText` or `ToolLoopAgent`. */
export interface AiSdkTools {
  /** Pass this object itself, since a copy is not updated. Entries that you change, replace or delete stay that way. */
  readonly tools: ToolSet;
  /** Brings `tools` up to date for the step's model. If you have a `prepareStep` of your own, await this in it and pass on its argument. */
  readonly prepareStep: (step?: {
    readonly model?: LanguageModel;
    readonly messages?: ModelMessage[];
  }) => Promise<undefined>;
}

const OPTION_RULES: Rules<AiSdkOptions> = { ...FRAMEWORK_RULES, tools: rules.object, chatId: rules.text };

/** A source's tools for the AI SDK. A tool's output is the whole MCP result, which is truncated for the model. */
export async function aiSdkTools(source: ToolSource, options: AiSdkOptions = {}): Promise<AiSdkTools> {
  checkOptions('aiSdkTools', options, OPTION_RULES);
  const toolbox = new ModelToolbox(source, options);
  const flow = ApprovalFlow.of(source, options);
  const approvals = flow && new AiSdkFlow(flow, options.chatId);
  const tools: ToolSet = { ...options.tools };
  const updaters = new Map<string, (offer: AiSdkOffer) => void>();
  let model: LanguageModel | undefined;

  // `prepareStep` cannot return new tools, but the SDK reads the same `tools` object at every step, so it is mutated.
  const prepareStep: AiSdkTools['prepareStep'] = async (step) => {
    model = step?.model ?? model;
    const isProviderKnown = Boolean(model ?? options.provider);
    const profile = { ...profileFor(model, options), isProviderKnown };
    const ownNames = Object.keys(tools).filter((name) => !updaters.has(name));
    const offer = await toolbox.offer(profile, { ownNames, isProvisional: !isProviderKnown });
    for (const [name, tool] of offer.tools)
      if (!updaters.has(name)) updaters.set(name, addTool(tools, tool, offer, approvals));
    for (const update of updaters.values()) update(offer);
    if (!step?.messages) return;
    // The SDK makes this array for the step, and sends it unless a `prepareStep` returns another.
    fitResults(step.messages, offer, (name) => !ownNames.includes(name));
    await approvals?.noteDenials(offer, step.messages);
  };
  await prepareStep();
  return { tools, prepareStep };
}

function profileFor(model: LanguageModel | undefined, options: AiSdkOptions): Omit<AiSdkProfile, 'isProviderKnown'> {
  const api = apiOf(model);
  const provider = options.provider ?? providerNamedBy(api, typeof model === 'object' ? model.modelId : model);
  const mayBeResponses = isOpenAI(provider) || (provider === 'other' && (!model || api.endsWith('.responses')));
  const profile = {
    ...PROVIDER_PROFILES[provider],
    ...(provider === 'gemini' && { schema: GEMINI_SCHEMAS.aiSdk }),
    ...(mayBeResponses && { strict: false as const }),
  };
  // Chat Completions, which many providers copy, takes only text in a tool result. The SDK would send base64 as text.
  const mayBeChat = model
    ? api.endsWith('.chat') && api !== 'google.vertex.chat'
    : (isOpenAI(provider) || provider === 'xai') && options.maxMediaBytes === undefined;
  return mayBeChat ? withoutMedia(profile) : profile;
}

/** Such as `openai.chat` or `google.generative-ai`. For a router it is the maker's part of an id such as `openai/gpt-5`. */
function apiOf(model: LanguageModel | undefined): string {
  if (typeof model === 'object' && !['gateway', 'openrouter'].includes(model.provider)) return model.provider;
  const id = (typeof model === 'object' ? model.modelId : model) ?? '';
  // A router may have any provider serve a model with open weights.
  return /\/(gpt-oss|gemma)/.test(id) ? '' : id.split('/')[0]!;
}
