import type { ClientCapabilities } from '@modelcontextprotocol/sdk/types.js';
import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  LOG_LEVEL_KEY,
  RELATED_TASK_KEY,
  SERVER_INFO_KEY,
  VERSION_KEY,
} from '../../contracts/protocol.js';
import type { Fields } from '../../rpc/messages.js';
import { isRecord } from '../../support/json/json.js';

export const APPS_EXTENSION = 'io.modelcontextprotocol/ui';

/** Keys of `_meta` that describe one connection, and would be wrong on the gateway's other side. */
const HOP_BY_HOP = new Set([
  'progressToken',
  VERSION_KEY,
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  SERVER_INFO_KEY,
  LOG_LEVEL_KEY,
  RELATED_TASK_KEY,
]);

const NO_META: Fields = Object.freeze({});

export function metaOf(holder: Fields | undefined): Fields {
  return isRecord(holder?._meta) ? holder._meta : NO_META;
}

/** The members of `_meta` that the gateway forwards, or `undefined` if there are none. */
export function endToEndMeta(holder: Fields): Fields | undefined {
  if (!isRecord(holder._meta)) return undefined;
  const entries = Object.entries(holder._meta).filter(([key]) => !HOP_BY_HOP.has(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function withMeta(holder: Fields | undefined, more: Fields): Fields {
  return { ...holder, _meta: { ...metaOf(holder), ...more } };
}

export function hasExtension({ extensions }: Pick<ClientCapabilities, 'extensions'>, id: string): boolean {
  return extensions?.[id] !== undefined;
}
