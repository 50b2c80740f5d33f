import type { ClientCapabilities, LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  FIRST_STATELESS_VERSION,
  LOG_LEVEL_KEY,
  LOG_LEVELS,
  RELATED_TASK_KEY,
  SERVER_INFO_KEY,
  UNSUPPORTED_VERSION,
  VERSION_KEY,
} from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import { type Fields, invalidParams, RpcError, type RpcNotification } from './json-rpc.js';

export const APPS_EXTENSION = 'io.modelcontextprotocol/ui';

export const STATELESS_VERSIONS: readonly string[] = [FIRST_STATELESS_VERSION];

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

const NONE: Fields = Object.freeze({});

export function metaOf(holder: Fields | undefined): Fields {
  return isRecord(holder?._meta) ? holder._meta : NONE;
}

/** The part of a `_meta` that is meant for the far end, if there is any. */
export function endToEndMeta(holder: Fields): Fields | undefined {
  if (!isRecord(holder._meta)) return undefined;
  const entries = Object.entries(holder._meta).filter(([key]) => !HOP_BY_HOP.has(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function withMeta(holder: Fields | undefined, more: Fields): Fields {
  return { ...holder, _meta: { ...metaOf(holder), ...more } };
}

/** A stateless request names its protocol version itself. */
export function isStatelessMessage({ params }: RpcNotification): boolean {
  return metaOf(params)[VERSION_KEY] !== undefined;
}

/** Throws unless a stateless request's `_meta` is complete and names a version that the gateway speaks. */
export function checkEnvelope(params: Fields | undefined): void {
  const { [VERSION_KEY]: requested, [CAPABILITIES_KEY]: capabilities, [LOG_LEVEL_KEY]: level } = metaOf(params);
  if (typeof requested !== 'string' || !isRecord(capabilities))
    throw invalidParams(`The request's _meta needs the string "${VERSION_KEY}" and the object "${CAPABILITIES_KEY}".`);
  if (!STATELESS_VERSIONS.includes(requested))
    throw new RpcError(UNSUPPORTED_VERSION, 'Unsupported protocol version.', {
      supported: STATELESS_VERSIONS,
      requested,
    });
  if (level !== undefined) asLogLevel(level);
}

export function asLogLevel(level: unknown): LoggingLevel {
  if (LOG_LEVELS.includes(level as string)) return level as LoggingLevel;
  throw invalidParams(`A log level is one of ${LOG_LEVELS.join(', ')}.`);
}

export function hasExtension({ extensions }: ClientCapabilities, id: string): boolean {
  return extensions?.[id] !== undefined;
}
