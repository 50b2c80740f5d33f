import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../json/json.js';

/** MCP Apps lets a tool say whether it is for models, for its server's views, or for both, which is the default. */
export function isVisibleTo(audience: 'model' | 'app', { _meta }: Pick<Tool, '_meta'>): boolean {
  const visibility = isRecord(_meta?.ui) ? _meta.ui.visibility : undefined;
  return visibility === undefined || visibility === null || [visibility].flat().includes(audience);
}

/** The URI of a tool's view, under the current key of MCP Apps or its older one. It is not checked. */
export function viewUriOf({ _meta }: Pick<Tool, '_meta'>): unknown {
  return (isRecord(_meta?.ui) ? _meta.ui.resourceUri : undefined) ?? _meta?.['ui/resourceUri'];
}
