// Facts of MCP and JSON-RPC. The SDKs have most of them, but importing an SDK for one would slow the start.

/** The first protocol version without `initialize`. Versions are dates, so they compare as text. */
export const FIRST_STATELESS_VERSION = '2026-07-28';

/** The versions that open with `initialize`, newest first. A test keeps them in step with the SDK. */
export const HANDSHAKE_VERSIONS: readonly string[] = [
  '2025-11-25',
  '2025-06-18',
  '2025-03-26',
  '2024-11-05',
  '2024-10-07',
];

/** The values of a config's `protocol`. */
export const PROTOCOL_CHOICES: readonly string[] = ['auto', 'legacy', '2026-07-28'];

export type ListKind = 'tools' | 'prompts' | 'resources';
export const LIST_KINDS: readonly ListKind[] = ['tools', 'prompts', 'resources'];

export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
export const RESOURCE_NOT_FOUND = -32002;
export const HEADER_MISMATCH = -32020;
export const MISSING_CAPABILITY = -32021;
export const UNSUPPORTED_VERSION = -32022;
export const URL_ELICITATION_REQUIRED = -32042;

// The protocol's own keys in `_meta`, and the id of the tasks extension.
export const VERSION_KEY = 'io.modelcontextprotocol/protocolVersion';
export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities';
export const CLIENT_INFO_KEY = 'io.modelcontextprotocol/clientInfo';
export const SERVER_INFO_KEY = 'io.modelcontextprotocol/serverInfo';
export const LOG_LEVEL_KEY = 'io.modelcontextprotocol/logLevel';
export const SUBSCRIPTION_KEY = 'io.modelcontextprotocol/subscriptionId';
export const RELATED_TASK_KEY = 'io.modelcontextprotocol/related-task';
export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks';

/** From the least severe to the most. */
export const LOG_LEVELS: readonly string[] = [
  'debug',
  'info',
  'notice',
  'warning',
  'error',
  'critical',
  'alert',
  'emergency',
];

/** A request of the events extension that stays open until it is cancelled. */
export const EVENT_STREAM_METHOD = 'events/stream';

/** The limit on `input_required` rounds for one request. */
export const MAX_INPUT_ROUNDS = 10;
/** The limit on one server's unanswered requests, such as elicitations. */
export const MAX_OPEN_INPUT_REQUESTS = 1000;

/** The parameter that 2026-07-28 repeats in `Mcp-Name`, by method. */
export const NAME_PARAMS: ReadonlyMap<string, string> = new Map([
  ['tools/call', 'name'],
  ['prompts/get', 'name'],
  ['resources/read', 'uri'],
  ['tasks/get', 'taskId'],
  ['tasks/update', 'taskId'],
  ['tasks/cancel', 'taskId'],
  ['events/poll', 'name'],
  ['events/stream', 'name'],
  ['events/subscribe', 'name'],
  ['events/unsubscribe', 'name'],
]);

type Members = Partial<Record<'id' | 'method' | 'params' | 'result' | 'error', unknown>>;

export const isSet = (member: unknown): boolean => member !== undefined && member !== null;

/**
 * Whether a message is a response. Some servers write every member in every message (`"method": ""`, `"result": null`),
 * and some repeat the method in a response. One that also has `params` is more likely a logged copy of the request.
 */
export function isResponse({ id, method, params, result, error }: Members): boolean {
  if (typeof method !== 'string' || method === '') return true;
  return isSet(id) && !isSet(params) && (isSet(result) || isSet(error));
}
