// Each framework with each provider's real package, against a loopback endpoint that records the requests.
import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createGroq } from '@ai-sdk/groq';
import { createOpenAI } from '@ai-sdk/openai';
import { createXai } from '@ai-sdk/xai';
import { ChatAnthropic } from '@langchain/anthropic';
import { ChatGoogleGenerativeAI } from '@langchain/google-genai';
import { ChatGroq } from '@langchain/groq';
import { ChatMistralAI } from '@langchain/mistralai';
import { ChatOllama } from '@langchain/ollama';
import { ChatOpenAI } from '@langchain/openai';
import { generateText, stepCountIs } from 'ai';
import { createAgent, initChatModel } from 'langchain';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { beforeAll, vi } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { modelEndpoint } from './model-apis.js';

beforeAll(() => {
  vi.stubGlobal('AI_SDK_LOG_WARNINGS', false);
  for (const prefix of ['LANGSMITH', 'LANGCHAIN']) {
    for (const name of ['TRACING', 'TRACING_V2']) vi.stubEnv(`${prefix}_${name}`, undefined);
  }
});

const apiKey = 'none';
const aiSdk =
  (modelAt) =>
  async (url, source, { isFixed, ...options }) => {
    const { tools, prepareStep } = await aiSdkTools(source, options);
    const settings = { model: modelAt(url), tools, prepareStep: isFixed ? undefined : prepareStep };
    return (await generateText({ ...settings, prompt: 'Go.', stopWhen: stepCountIs(30) })).steps;
  };
const langChain =
  (modelAt) =>
  async (url, source, { isFixed, ...options }) => {
    const settings = isFixed
      ? { tools: await langChainTools(source, options) }
      : { middleware: [langChainMiddleware(source, options)] };
    return (
      await createAgent({ model: await modelAt(url), ...settings }).invoke({ messages: 'Go.' }, { recursionLimit: 99 })
    ).messages;
  };
export const chatOpenAI = (baseURL, more) =>
  new ChatOpenAI({ model: 'gpt-4.1', apiKey, configuration: { baseURL }, ...more });
export const chatAnthropic = (url) => new ChatAnthropic({ model: 'claude-sonnet-4-5', apiKey, anthropicApiUrl: url });
const bedrock = (id) => (baseURL) => createAmazonBedrock({ baseURL, apiKey, region: 'us-east-1' })(id);

export const ROUTES = {
  'AI SDK, OpenAI Chat': aiSdk((baseURL) => createOpenAI({ baseURL, apiKey }).chat('gpt-4.1')),
  'AI SDK, OpenAI Responses': aiSdk((baseURL) => createOpenAI({ baseURL, apiKey }).responses('gpt-4.1')),
  'AI SDK, a Chat API of another name': aiSdk((baseURL) => createOpenAI({ baseURL, apiKey, name: 'local' }).chat('m')),
  'AI SDK, Anthropic': aiSdk((baseURL) => createAnthropic({ baseURL, apiKey })('claude-sonnet-4-5')),
  'AI SDK, Gemini 2.5': aiSdk((baseURL) => createGoogleGenerativeAI({ baseURL, apiKey })('gemini-2.5-flash')),
  'AI SDK, Gemini 3': aiSdk((baseURL) => createGoogleGenerativeAI({ baseURL, apiKey })('gemini-3-pro-preview')),
  'AI SDK, Groq': aiSdk((baseURL) => createGroq({ baseURL, apiKey })('llama-3.3-70b-versatile')),
  'AI SDK, xAI Chat': aiSdk((baseURL) => createXai({ baseURL, apiKey }).chat('grok-4')),
  'AI SDK, xAI Responses': aiSdk((baseURL) => createXai({ baseURL, apiKey }).responses('grok-4')),
  'AI SDK, Claude on Bedrock': aiSdk(bedrock('us.anthropic.claude-sonnet-4-5-20250929-v1:0')),
  'AI SDK, Llama on Bedrock': aiSdk(bedrock('meta.llama3-1-70b-instruct-v1:0')),
  'LangChain, Groq': langChain((baseUrl) => new ChatGroq({ model: 'llama-3.3-70b-versatile', apiKey, baseUrl })),
  'LangChain, Mistral': langChain(
    (serverURL) => new ChatMistralAI({ model: 'mistral-large-latest', apiKey, serverURL, maxRetries: 0 }),
  ),
  'LangChain, Ollama': langChain((baseUrl) => new ChatOllama({ model: 'qwen3', baseUrl })),
  'LangChain, OpenAI Chat': langChain(chatOpenAI),
  'LangChain, OpenAI Responses': langChain((url) => chatOpenAI(url, { useResponsesApi: true })),
  'LangChain, Anthropic': langChain(chatAnthropic),
  'LangChain, Gemini': langChain(
    (baseUrl) => new ChatGoogleGenerativeAI({ model: 'gemini-2.5-flash', apiKey, baseUrl }),
  ),
  'LangChain, Gemini by name': langChain((baseUrl) =>
    initChatModel('google-genai:gemini-2.5-flash', { apiKey, baseUrl }),
  ),
};
export const routes = (pattern = /./) => Object.keys(ROUTES).filter((name) => pattern.test(name));
const PROVIDERS = {
  gemini: /Gemini/,
  anthropic: /Anthropic/,
  bedrock: /Claude/,
  xai: /xAI/,
  openai: /OpenAI/,
  other: /./,
};
export const providerOf = (route) => Object.keys(PROVIDERS).find((provider) => PROVIDERS[provider].test(route));

/** Runs an agent whose model makes `calls` of the first tool. */
export async function run(route, tools, calls, options = {}) {
  const server = localServer('s', tools);
  const { url, requests } = await modelEndpoint(calls.map((json) => [tools[0].name, json]));
  const history = await ROUTES[route](url, await managerOf([server]), options);
  return { requests, last: requests.at(-1), history, received: server.calls.map(({ args }) => args) };
}

/** Every object in a request, however deep. */
export const objectsIn = (value) =>
  typeof value === 'object' && value !== null ? [value, ...Object.values(value).flatMap(objectsIn)] : [];
