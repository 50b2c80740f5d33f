import type { ModelCall } from './calls.js';
import type { AdapterOptions } from './options.js';
import { adapter, type ProviderTools } from './providers/adapter.js';
import { ANTHROPIC, type AnthropicTool, type AnthropicToolResult } from './providers/anthropic.js';
import { GEMINI, type GeminiFunctionDeclaration, type GeminiResponsePart } from './providers/gemini.js';
import {
  OPENAI_CHAT,
  OPENAI_RESPONSES,
  type OpenAIChatMessage,
  type OpenAIChatTool,
  type OpenAIResponsesOutput,
  type OpenAIResponsesTool,
} from './providers/openai.js';
import type { ToolSource } from './toolbox.js';

export type { AdapterOptions, ModelCall, ProviderTools, ToolSource };

/** For Chat Completions: `run(message.tool_calls)` gives the messages to append. */
export function openAIChatTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<OpenAIChatTool, OpenAIChatMessage> {
  return adapter(OPENAI_CHAT, source, options);
}

/** For the Responses API: `run(response.output)` gives the items to append to the input. */
export function openAIResponsesTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<OpenAIResponsesTool, OpenAIResponsesOutput> {
  return adapter(OPENAI_RESPONSES, source, options);
}

/** For the Messages API: `run(message.content)` gives the content of the next user message. */
export function anthropicTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<AnthropicTool, AnthropicToolResult> {
  return adapter(ANTHROPIC, source, options);
}

/** For `generateContent`: `run(candidate.content.parts)` gives the parts of the next user turn. */
export function geminiTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<GeminiFunctionDeclaration, GeminiResponsePart> {
  return adapter(GEMINI, source, options);
}
