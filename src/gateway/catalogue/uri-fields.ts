import type { CallToolResult, GetPromptResult } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../../support/json/json.js';

// The places where messages hold the URI of a resource. A malformed part is left for a later step to repair.

export type MapUri = (uri: string) => string;

type Path = readonly string[];

const URI: Path = ['uri'];
const EMBEDDED_URI: Path = ['resource', 'uri'];
/** Where a view's URI may be: the MCP Apps key, its older form, and the key of OpenAI's Apps SDK. */
const VIEW_PATHS: readonly Path[] = [
  ['_meta', 'ui', 'resourceUri'],
  ['_meta', 'ui/resourceUri'],
  ['_meta', 'openai/outputTemplate'],
];

/** Maps the URI at a path, and copies only the objects that change. */
function mapAt<Holder>(holder: Holder, [key, ...rest]: Path, map: MapUri): Holder {
  if (key === undefined) return typeof holder === 'string' ? (map(holder) as Holder) : holder;
  if (!isRecord(holder)) return holder;
  const part = mapAt(holder[key], rest, map);
  return part === holder[key] ? holder : { ...holder, [key]: part };
}

/** Maps the URI of a listed resource, or of an item in a `resources/read` result. */
export const mapUri = <Holder>(holder: Holder, map: MapUri): Holder => mapAt(holder, URI, map);

/** Maps the view URIs of a tool or its result. */
export function mapViewUris<Holder extends { _meta?: unknown }>(holder: Holder, map: MapUri): Holder {
  return holder._meta ? VIEW_PATHS.reduce((mapped, path) => mapAt(mapped, path, map), holder) : holder;
}

function mapBlockUri<Block>(block: Block, map: MapUri): Block {
  const type = isRecord(block) && block.type;
  return type === 'resource_link' ? mapUri(block, map) : type === 'resource' ? mapAt(block, EMBEDDED_URI, map) : block;
}

export function mapToolResultUris(given: CallToolResult, map: MapUri): CallToolResult {
  const result = mapViewUris(given, map);
  const { content } = result;
  if (!Array.isArray(content)) return result;
  const blocks = content.map((block) => mapBlockUri(block, map));
  return blocks.every((block, index) => block === content[index]) ? result : { ...result, content: blocks };
}

export function mapPromptUris(result: GetPromptResult, map: MapUri): GetPromptResult {
  const messages = result.messages.map((message) => ({ ...message, content: mapBlockUri(message.content, map) }));
  return { ...result, messages };
}
