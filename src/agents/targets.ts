import { PDF } from './replies.js';
import type { Dialect, Provider } from './schema/index.js';

/** What one provider takes, by one route: its own API, or a framework's package for it. */
export interface Target {
  readonly dialect: Dialect;
  readonly mostTools: number;
  /** What can stand in a tool result. Anything else would fail the whole request, or be sent as base64 text. */
  readonly mediaTypes: readonly string[];
}

const COMMON_MEDIA = ['image/png', 'image/jpeg', 'image/webp', PDF];

export const TARGETS: Record<Provider, Target> = {
  openai: { dialect: 'openai', mostTools: 128, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  anthropic: { dialect: 'anthropic', mostTools: Infinity, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  gemini: { dialect: 'gemini', mostTools: 512, mediaTypes: COMMON_MEDIA },
};

export const withoutMedia = (target: Target): Target => ({ ...target, mediaTypes: [] });

/** The provider that a framework's name for a model or its class points to. Vertex AI serves Claude too. */
export function providerNamedBy(name: string): Provider | undefined {
  if (/anthropic/i.test(name)) return 'anthropic';
  if (/google|vertex/i.test(name)) return 'gemini';
  return /openai|azure/i.test(name) ? 'openai' : undefined;
}
