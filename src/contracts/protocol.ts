import type { ListKind } from './session.js';

// Facts of MCP and JSON-RPC. The SDKs have most of them, but importing an SDK for one would slow the start.

/** The first revision with no handshake. Revisions are dates, so they compare as text. */
export const FIRST_STATELESS_VERSION = '2026-07-28';

/** What a config's `protocol` may say. */
export const PROTOCOL_CHOICES: readonly string[] = ['auto', 'legacy', '2026-07-28'];

export const LIST_KINDS: readonly ListKind[] = ['tools', 'prompts', 'resources'];

export const METHOD_NOT_FOUND = -32601;
export const UNSUPPORTED_VERSION = -32022;

type Members = Partial<Record<'id' | 'method' | 'params' | 'result' | 'error', unknown>>;

/** Whether a message's member has a value. */
export const isSet = (member: unknown): boolean => member !== undefined && member !== null;

/**
 * Some servers write every member in every message (`"method": ""`, `"result": null`), and some repeat the method in
 * their answer. With `params` as well, it is more likely a log's copy of the request.
 */
export function isResponse({ id, method, params, result, error }: Members): boolean {
  if (typeof method !== 'string' || method === '') return true;
  return isSet(id) && !isSet(params) && (isSet(result) || isSet(error));
}
