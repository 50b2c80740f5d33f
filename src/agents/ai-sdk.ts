import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { dynamicTool, jsonSchema, type LanguageModel, type Tool, type ToolResultPart, type ToolSet } from 'ai';
import { isMedia, isText, PDF, type Reply, textOf } from './replies.js';
import { withIntegersAsText } from './structured.js';
import { providerNamedBy, type Target, TARGETS, withoutMedia } from './targets.js';
import { type FrameworkOptions, type ModelTool, notOffered, Toolbox, type ToolSource } from './toolbox.js';

export interface AiSdkOptions extends FrameworkOptions {
  /** Your own tools, which are offered too and keep their names. */
  readonly tools?: ToolSet;
}

/** Spread it into the settings of `generateText`, `streamText` or `ToolLoopAgent`. */
export interface AiSdkTools {
  /** Pass this very object: a copy does not follow changes. */
  readonly tools: ToolSet;
  /** Brings `tools` up to date for the step's model. If you have a `prepareStep` of your own, await this in it. */
  readonly prepareStep: (step?: { readonly model?: LanguageModel }) => Promise<undefined>;
}

interface SdkTarget extends Target {
  /** Without `strict: false`, the Responses API makes every optional parameter a required one. */
  readonly strict?: false;
}

/** A source's tools for the AI SDK. A tool's output is the whole MCP result; the model sees it within the budget. */
export async function aiSdkTools(source: ToolSource, options: AiSdkOptions = {}): Promise<AiSdkTools> {
  const toolbox = new Toolbox(source, options);
  const ownNames = Object.keys(options.tools ?? {});
  const tools: ToolSet = { ...options.tools };
  let target = targetFor(undefined, options);

  const put = (tool: ModelTool, isOffered: boolean): void => {
    const value = sdkTool(tool, toolbox, target);
    Object.defineProperty(tools, tool.name, { value, enumerable: isOffered, configurable: true, writable: true });
  };
  let previous: ModelTool[] = [];
  // The SDK lets a step choose among the tools and not add to them, but it reads the same object at every step.
  const prepareStep: AiSdkTools['prepareStep'] = async (step) => {
    if (step?.model) target = targetFor(step.model, options);
    const offered = await toolbox.list(target, ownNames);
    const names = new Set(offered.map(({ name }) => name));
    // A withdrawn tool is hidden, not deleted: without it, the SDK would show the model its earlier results uncut.
    for (const tool of previous.filter(({ name }) => !names.has(name))) {
      put({ ...tool, execute: async () => notOffered(tool.name, previous) }, false);
    }
    for (const tool of offered) put(tool, true);
    previous = offered;
  };
  await prepareStep();
  return { tools, prepareStep };
}

function targetFor(model: LanguageModel | undefined, options: AiSdkOptions): SdkTarget {
  // Such as `openai.chat` or `google.generative-ai`. The AI Gateway's models are named as in `openai/gpt-5`.
  const id = typeof model === 'object' ? (model.provider === 'gateway' ? model.modelId : model.provider) : model;
  const [api = ''] = id?.split('/') ?? [];
  const provider = options.provider ?? providerNamedBy(api);
  if (provider === 'gemini') return { ...TARGETS.gemini, dialect: 'gemini-ai-sdk' };
  const mayBeResponses = provider ? provider === 'openai' : model === undefined || api.endsWith('.responses');
  const target = { ...TARGETS[provider ?? 'anthropic'], ...(mayBeResponses && { strict: false as const }) };
  // Chat Completions, which many providers copy, takes only text in a tool result. The SDK would send base64 as text.
  const mayBeChat = model ? api.endsWith('.chat') : provider === 'openai' && options.maxMediaBytes === undefined;
  return mayBeChat ? withoutMedia(target) : target;
}

function sdkTool(tool: ModelTool, toolbox: Toolbox, target: SdkTarget): Tool {
  const dynamic = dynamicTool({
    description: tool.description,
    inputSchema: jsonSchema(tool.parameters),
    // An output is written as JSON, to a UI stream or a database, which a `bigint` would fail.
    execute: async (input, { toolCallId, abortSignal }) =>
      withIntegersAsText(await tool.execute(input, toolCallId, { signal: abortSignal })),
    toModelOutput: ({ output }) => modelOutput(toolbox.reply(output as CallToolResult, target)),
  });
  return { ...dynamic, strict: target.strict };
}

function modelOutput({ parts, isError }: Reply): ToolResultPart['output'] {
  if (parts.every(isText)) return { type: isError ? 'error-text' : 'text', value: textOf(parts) };
  // Before Gemini 3, the SDK answers a call once for each text, so there must be exactly one.
  const text = parts.map((part) => (isText(part) ? part.text : `[Attached: ${part.mimeType}.]`)).join('\n');
  const media = parts.filter(isMedia).map(({ mimeType, data }) => ({
    type: mimeType === PDF ? ('file-data' as const) : ('image-data' as const),
    data,
    mediaType: mimeType,
  }));
  return { type: 'content', value: [{ type: 'text', text }, ...media] };
}
