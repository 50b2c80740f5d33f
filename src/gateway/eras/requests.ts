import { type ClientSession, isBusy } from '../session/client-session.js';
import { Exchange } from '../session/exchange.js';
import { toRpcError } from '../relay/failures.js';
import type { GatewayState } from '../relay/gateway-state.js';
import {
  errorResponse,
  type Fields,
  idOf,
  INVALID_REQUEST,
  kindOf,
  REFUSED,
  RpcError,
  type RpcNotification,
  type RpcRequest,
} from '../session/json-rpc.js';
import { checkEnvelope } from '../session/meta.js';
import { handlerOf } from './methods.js';
import type { ClientWriter } from '../session/client-writer.js';

export interface Arrival {
  /** Where the answer goes. */
  readonly writer: ClientWriter;
  readonly bytes: number;
  /** Whether a request is refused when the client has too much open. */
  readonly mayRefuse: boolean;
}

export const notJsonRpc = (): RpcError => new RpcError(INVALID_REQUEST, 'That is not a JSON-RPC 2.0 message.');

/** Acts on one message of a client. For a request, it gives the exchange that has begun. */
export function receive(
  session: ClientSession,
  state: GatewayState,
  message: unknown,
  arrival: Arrival,
): Exchange | undefined {
  if (session.isClosed) return undefined;
  const kind = kindOf(message);
  const id = idOf(message);
  if (kind === 'request') return begin(session, state, message as RpcRequest, arrival);
  if (kind === 'response') session.takeAnswer(message as Fields);
  else if (kind === 'notification') notice(session, message as RpcNotification);
  else if (id !== null) arrival.writer.send(errorResponse(id, notJsonRpc()));
  return undefined;
}

function notice(session: ClientSession, notification: RpcNotification): void {
  const { method, params } = notification;
  if (method !== 'notifications/cancelled') return session.onNotification(notification);
  session.cancel(params?.requestId, params?.reason ?? 'The client cancelled the request.');
}

function begin(session: ClientSession, state: GatewayState, request: RpcRequest, arrival: Arrival): Exchange {
  const isRefused = arrival.mayRefuse && isBusy(session.load);
  const exchange = new Exchange(request, session, state, arrival.writer, arrival.bytes);
  session.begin(exchange);
  if (isRefused || session.hasTooManyListens)
    exchange.fail(new RpcError(REFUSED, 'This client has too many requests open. Try again later.'));
  else void serve(exchange);
  return exchange;
}

async function serve(exchange: Exchange): Promise<void> {
  const { session, method, isStateless } = exchange;
  try {
    if (isStateless) checkEnvelope(exchange.params);
    if (session.initializing) await session.initializing;
    if (isStateless && exchange.logLevel) await exchange.state.logLevels.want(exchange.logLevel, session);
    if (!exchange.isOpen) return;
    const result = await handlerOf(method, isStateless)(exchange);
    if (result) exchange.answer(result);
  } catch (error) {
    exchange.fail(toRpcError(error, exchange));
  }
}
