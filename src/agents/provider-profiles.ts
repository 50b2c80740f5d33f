import { PDF } from './replies.js';
import type { ProviderDialect, ModelProvider } from './schema/index.js';

/** What one provider takes, by one route: its own API, or a framework's package for it. */
export interface ProviderProfile {
  readonly dialect: ProviderDialect;
  readonly maxTools: number;
  /** What can stand in a tool result. Anything else would fail the whole request, or be sent as base64 text. */
  readonly mediaTypes: readonly string[];
}

const COMMON_MEDIA = ['image/png', 'image/jpeg', 'image/webp', PDF];

export const PROVIDER_PROFILES: Record<ModelProvider, ProviderProfile> = {
  openai: { dialect: 'openai', maxTools: 128, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  anthropic: { dialect: 'anthropic', maxTools: Infinity, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  gemini: { dialect: 'gemini', maxTools: 512, mediaTypes: COMMON_MEDIA },
};

export const withoutMedia = (profile: ProviderProfile): ProviderProfile => ({ ...profile, mediaTypes: [] });

/** The provider that a framework's name for a model or its class points to. Vertex AI serves Claude too. */
export function providerNamedBy(name: string): ModelProvider | undefined {
  if (/anthropic/i.test(name)) return 'anthropic';
  if (/google|vertex/i.test(name)) return 'gemini';
  return /openai|azure/i.test(name) ? 'openai' : undefined;
}
