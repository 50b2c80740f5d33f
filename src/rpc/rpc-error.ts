import { inspect } from 'node:util';
import { INTERNAL_ERROR } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import type { Fields, RequestId } from './messages.js';

/** The `error` of a JSON-RPC response. It is the `cause` of a `SERVER_ERROR`. */
export class RpcError extends Error {
  override readonly name: string = 'RpcError';

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** Reads the `error` member of a response, whatever its shape. */
export function readRpcError(error: unknown): RpcError {
  const { code, message = error, data } = isRecord(error) ? error : {};
  const text =
    typeof message === 'string' ? message : inspect(message, { depth: 4, breakLength: Infinity, compact: true });
  // The 1.x SDK adds this prefix each time an error passes through it.
  return new RpcError(
    typeof code === 'number' ? code : INTERNAL_ERROR,
    text.replace(/^(MCP error -?\d+: )+/, ''),
    data,
  );
}

export function errorResponse(id: RequestId | null, { code, message, data }: RpcError): Fields {
  return { jsonrpc: '2.0', id, error: { code, message, data } };
}
