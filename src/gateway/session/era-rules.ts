import type { ClientCapabilities, LoggingLevel, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Fields } from '../../rpc/messages.js';
import type { RpcError } from '../../rpc/rpc-error.js';
import type { ClientSession } from './client-session.js';

/** The half of a `ClientEra` that shared code calls: where a request's settings are, and how messages are formed. */
export interface EraRules {
  /** The method that stays open to carry notifications. */
  readonly listenMethod?: string;
  /** The session, if the client may be sent messages outside its open requests. */
  pushTarget(session: ClientSession): ClientSession | undefined;
  capabilitiesOf(params: Fields, session: ClientSession): ClientCapabilities;
  logLevelOf(params: Fields, session: ClientSession): LoggingLevel | undefined;
  /** Whether the logs that a request causes are forwarded as part of that request. */
  forwardsLogs(params: Fields, session: ClientSession): boolean;
  /** The fields that tell a client how long it may cache a result, given the server's `ttlMs` if there is one. */
  cacheFields(ttlMs?: unknown): Fields;
  formatResult(result: Fields): Fields;
  formatStructuredContent(content: unknown, schema: Tool['outputSchema']): unknown;
  /** For a server's error that has a code of its own. `generic` reports the same failure with the gateway's code. */
  formatServerError(error: RpcError, generic: RpcError): RpcError;
}
