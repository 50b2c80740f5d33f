import { complete, getPrompt, readResource } from '../relay/prompts-and-resources.js';
import type { MethodHandler, RelayHandler } from './client-era.js';

export const COMMON_CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

const list =
  (field: 'prompts' | 'resources' | 'resourceTemplates'): MethodHandler =>
  async ({ era }, { listings }) => ({ [field]: await listings[field](), ...era.cacheFields() });

/** An era's table of methods: its `own`, and those that differ only in how the era relays a call. */
export function methodTable(
  relayed: (handler: RelayHandler) => MethodHandler,
  own: Record<string, MethodHandler>,
): ReadonlyMap<string, MethodHandler> {
  const common = {
    'prompts/list': list('prompts'),
    'resources/list': list('resources'),
    'resources/templates/list': list('resourceTemplates'),
    'prompts/get': relayed(getPrompt),
    'resources/read': relayed(readResource),
    'completion/complete': relayed(complete),
  };
  return new Map(Object.entries({ ...common, ...own }));
}
