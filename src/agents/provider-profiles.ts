import { PDF } from './replies.js';
import type { ProviderDialect, ModelProvider } from './schema/index.js';

/** What a model provider accepts, either through its own API or through a framework's package for it. */
export interface ProviderProfile {
  readonly dialect: ProviderDialect;
  readonly maxTools: number;
  /** The media types allowed in a tool result. Any other would fail the whole request, or be sent as base64 text. */
  readonly mediaTypes: readonly string[];
}

const COMMON_MEDIA = ['image/png', 'image/jpeg', 'image/webp', PDF];

export const PROVIDER_PROFILES: Record<ModelProvider, ProviderProfile> = {
  openai: { dialect: 'openai', maxTools: 128, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  anthropic: { dialect: 'anthropic', maxTools: Infinity, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  gemini: { dialect: 'gemini', maxTools: 512, mediaTypes: COMMON_MEDIA },
};

export const withoutMedia = (profile: ProviderProfile): ProviderProfile => ({ ...profile, mediaTypes: [] });

/** Infers the provider from a framework's name for a model or a model class. Vertex AI also serves Claude. */
export function providerNamedBy(name: string): ModelProvider | undefined {
  if (/anthropic/i.test(name)) return 'anthropic';
  if (/google|vertex/i.test(name)) return 'gemini';
  return /openai|azure/i.test(name) ? 'openai' : undefined;
}
