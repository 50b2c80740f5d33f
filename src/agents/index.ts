export type { ModelCall } from './calls.js';
export type { AdapterOptions } from './options.js';
export type { ProviderTools, ToolSearchOptions } from './providers/adapter.js';
export { anthropicTools } from './providers/anthropic.js';
export { type GeminiOptions, geminiTools } from './providers/gemini.js';
export { openAIChatTools, openAIResponsesTools } from './providers/openai.js';
export type { ToolSource } from './toolbox.js';
