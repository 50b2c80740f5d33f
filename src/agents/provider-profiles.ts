// What each model provider accepts. A provider refuses a whole request over one tool or attachment that breaks a rule,
// and then every later request of the conversation. Each value names its source, and is the lowest of its models'.
import { PDF } from './media/inspect.js';
import type { MediaLimits } from './media/allowance.js';
import { PORTABLE_NAME, type SchemaRules } from './schema/index.js';

export type ModelProvider = 'anthropic' | 'azure' | 'bedrock' | 'gemini' | 'openai' | 'xai' | 'other';

export interface ProviderProfile {
  readonly maxTools: number;
  readonly maxDescriptionChars?: number;
  readonly schema: SchemaRules;
  readonly media: MediaLimits;
}

/** The bytes of media that take so many megabytes in base64. */
const inBase64 = (megabytes: number): number => megabytes * 750_000;
/** Leaves 4 MB of a request for its text, which is about a million tokens. */
const inRequestOf = (megabytes: number): number => inBase64(megabytes - 4);
const words = (list: string): ReadonlySet<string> => new Set(list.split(' '));
const NO_MEDIA: MediaLimits = { types: [] };

const anthropic: ProviderProfile = {
  // Anthropic's docs, "Tool search tool". They give no lower limit for tools that are not deferred.
  maxTools: 10_000,
  // The API's error "Property keys should match pattern".
  schema: { parameterName: /^[\w.-]{1,64}$/, takesLookaround: true },
  media: {
    // Anthropic's docs, "Vision". The bytes are those of Bedrock and Vertex AI, which share the API.
    types: ['image/png', 'image/jpeg', 'image/webp', 'image/gif', PDF],
    takesAnimation: true,
    maxImageBytes: inBase64(5),
    maxSide: 8000,
    manyImages: { above: 20, maxSide: 2000 },
    // "Vision" and "PDF support", for models with a context of 200,000 tokens.
    maxImagesAndPages: 100,
    // "API overview": 32 MB, and 30 MB on Vertex AI.
    maxRequestBytes: inRequestOf(30),
  },
};

const openai: ProviderProfile = {
  // The API's error "Invalid 'tools': array too long".
  maxTools: 128,
  // The API's error "Invalid JSON schema: regex lookaround is not supported".
  schema: { takesLookaround: false },
  // OpenAI's docs, "Images and vision" and "File inputs".
  media: {
    types: ['image/png', 'image/jpeg', 'image/webp', 'image/gif', PDF],
    maxImageBytes: inBase64(20),
    maxPatches: 30_000,
    maxImagesAndPages: 500,
    maxRequestBytes: inRequestOf(50),
  },
};

const gemini: ProviderProfile = {
  // `Tool` in @google/genai.
  maxTools: 512,
  schema: {
    // `FunctionDeclaration` and `GenerateContentConfig.responseJsonSchema` in @google/genai.
    parameterName: PORTABLE_NAME,
    keywords: words(
      'type format title description enum minimum maximum anyOf items prefixItems minItems maxItems properties ' +
        'additionalProperties required',
    ),
    // Vertex AI's docs, "Introduction to function calling".
    maxDepth: 32,
  },
  // Firebase AI Logic's docs, "Supported input files and requirements".
  media: {
    types: ['image/png', 'image/jpeg', 'image/webp', PDF],
    maxImagesAndPages: 1000,
    maxRequestBytes: inRequestOf(20),
  },
};

/** Any provider that is not known, such as one of the many that copy OpenAI's Chat Completions. */
const other: ProviderProfile = {
  // `CompletionCreateParams` in groq-sdk.
  maxTools: 128,
  schema: {
    // It may be Claude under another name.
    parameterName: anthropic.schema.parameterName,
    // llama.cpp's server refuses a `pattern` without anchors, and cannot compile `\d` or a large `maxLength` or `maxItems`.
    keywords: words('type title description enum minimum maximum anyOf items properties additionalProperties required'),
    // The rules of Moonshot's validator, walle.
    maxDepth: 30,
    maxBytes: 120_000,
    maxChoices: 1000,
  },
  // The AI SDK's packages for Groq, Mistral, DeepSeek and Cohere send media as base64 text. LangChain's for Ollama and
  // Mistral throw.
  media: NO_MEDIA,
};

export const PROVIDER_PROFILES: Readonly<Record<ModelProvider, ProviderProfile>> = {
  anthropic,
  // Microsoft's docs, "How to use function calling with Azure OpenAI".
  azure: { ...openai, maxDescriptionChars: 1024 },
  // Claude on Amazon Bedrock: `Message` in its API reference, and Anthropic's "API overview" for the request's size.
  bedrock: { ...anthropic, media: { ...anthropic.media, maxPdfs: 5, maxRequestBytes: inRequestOf(20) } },
  gemini,
  openai,
  // xAI's docs, "Function calling" and "Models".
  xai: { ...other, maxTools: 200, media: { types: ['image/png', 'image/jpeg'], maxImageBytes: inBase64(20) } },
  other,
};

/** Gemini's rules as each framework's package needs them. */
export const GEMINI_SCHEMAS = {
  aiSdk: { ...gemini.schema, openApi: 'type' },
  langChain: { ...gemini.schema, openApi: 'nullable' },
} as const satisfies Record<string, SchemaRules>;

/** For a framework's package that does not convert the media of a tool result. */
export const withoutMedia = (profile: ProviderProfile): ProviderProfile => ({ ...profile, media: NO_MEDIA });

/** The first match counts: Azure, Bedrock and Vertex AI also serve other makers' models. */
const NAMES: readonly (readonly [RegExp, ModelProvider])[] = [
  [/bedrock/i, 'bedrock'],
  [/anthropic/i, 'anthropic'],
  [/compatible|\.(maas|xai|deepseek)/i, 'other'],
  [/^(Chat)?x-?ai/i, 'xai'],
  [/google|vertex/i, 'gemini'],
  [/azure/i, 'azure'],
  [/openai/i, 'openai'],
];

/** Whose API a framework's package or model class speaks, going by its name. */
export const packageNamedBy = (name: string): ModelProvider =>
  NAMES.find(([pattern]) => pattern.test(name))?.[1] ?? 'other';

/** Whose rules apply to a model of such a package. */
export function providerNamedBy(name: string, modelId = ''): ModelProvider {
  const provider = packageNamedBy(name);
  return provider === 'bedrock' && !/anthropic|claude/i.test(modelId) ? 'other' : provider;
}

export const isOpenAI = (provider: ModelProvider): boolean => provider === 'openai' || provider === 'azure';
