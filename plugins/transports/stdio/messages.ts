import { isRecord, isResponse } from '../../../src/plugin/index.js';

export type RpcId = string | number;

/** Any JSON-RPC 2.0 message: a request, a notification or a response. */
export interface RpcMessage {
  jsonrpc: '2.0';
  id?: RpcId | null;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string; data?: unknown };
}

export function isMessage(value: unknown): value is RpcMessage {
  if (!isRecord(value) || value.jsonrpc !== '2.0') return false;
  if (isResponse(value) && value.result === undefined && !value.error) return false;
  // Loggers such as pino and winston merge a logged object into their own record, which has one of these members.
  if ('level' in value || 'levelname' in value || 'log.level' in value || 'severity' in value) return false;
  return !('msg' in value || 'message' in value || 'event' in value);
}
