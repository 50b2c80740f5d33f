import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Lists } from '../connection/server-list.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import type { CallRules } from '../toolsets/call-rules.js';
import type { RoutedServer } from './pipeline.js';

export interface ToolRoute {
  readonly target: RoutedServer;
  readonly originalName: string;
  /** Throws if this caller may not call a tool with this definition. */
  readonly assertCallable?: (definition: Tool) => void;
  /** Present if the call is made through a toolset. */
  readonly toolset?: CallRules;
}

/** A tool that the route's toolset hides gets the error of one that the server does not have. */
export function definitionOf({ target, originalName: name, toolset }: ToolRoute, lists?: Lists): Tool {
  const { server, catalogue } = target.connection;
  const { items, refused } = (lists ?? catalogue).list('tools');
  const definition = items.get(name);
  if (definition && (!toolset || toolset.for(target.registered(definition)))) return definition;
  const refusal = refused.get(name);
  const isWithheld = refusal?.code === 'LOCK_MISMATCH';
  // A toolset judges a withheld tool by its locked definition. Of an invalid one, it cannot tell whether it is its own.
  const locked = isWithheld ? (server.lock?.definitionOf('tools', name) as Tool) : undefined;
  if (refusal && (!toolset || (locked && toolset.filter.apply(target.registered(locked))))) {
    throw isWithheld || refusal.code === 'TOO_LARGE' ? refusal : server.recode(refusal, 'TOOL_NOT_FOUND');
  }
  const shown = [...items.values()]
    .filter((tool) => isVisibleTo('model', tool) && (!toolset || toolset.filter.apply(target.registered(tool))))
    .map((tool) => tool.name);
  throw server.error('TOOL_NOT_FOUND', `It has no tool ${quoted(String(name))}.${suggestionFor(String(name), shown)}`);
}
