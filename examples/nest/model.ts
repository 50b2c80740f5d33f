import { scriptedModel } from './scripted-model.js';
import { settings } from './settings.js';

async function realModel(name: string) {
  const [, provider, id = ''] = /^(\w+):(.+)$/.exec(name) ?? [];
  if (provider === 'anthropic') return (await import('@ai-sdk/anthropic')).anthropic(id);
  if (provider === 'openai') return (await import('@ai-sdk/openai')).openai(id);
  throw new Error('MODEL must be "anthropic:<model id>" or "openai:<model id>".');
}

/** The providers read their keys from `ANTHROPIC_API_KEY` and `OPENAI_API_KEY`. */
export const model = settings.model ? await realModel(settings.model) : scriptedModel;
