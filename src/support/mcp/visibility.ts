import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../json/json.js';

/** MCP Apps lets a tool say whether it is for models, for its server's views, or for both, which is the default. */
export function isVisibleTo(audience: 'model' | 'app', { _meta }: Pick<Tool, '_meta'>): boolean {
  const visibility = isRecord(_meta?.ui) ? _meta.ui.visibility : undefined;
  return visibility === undefined || visibility === null || [visibility].flat().includes(audience);
}
