import { CAPABILITIES_KEY, FIRST_STATELESS_VERSION, VERSION_KEY } from '../../contracts/protocol.js';
import { type Fields, idOf, kindOf, type RpcNotification, type RpcRequest } from '../../rpc/messages.js';
import { errorResponse } from '../../rpc/rpc-error.js';
import { nextFreeTurn } from '../../support/async/slices.js';
import { inTurn } from '../../support/async/turns.js';
import type { Hold } from '../../support/budget/hold.js';
import { weigh } from '../../support/budget/weigh.js';
import { isRecord } from '../../support/json/json.js';
import { toRpcError } from '../relay/failures.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { ClientSession } from '../session/client-session.js';
import type { ClientWriter } from '../session/client-writer.js';
import { Exchange } from '../session/exchange.js';
import { metaOf } from '../session/meta.js';
import { methodNotFound, notJsonRpc } from '../session/parsing.js';
import type { ClientEra, MethodHandler } from './client-era.js';
import { handshakeEra } from './handshake.js';
import { statelessEra } from './stateless.js';

const MIN_SLOW_BYTES = 1024 * 1024;
const LIST_METHODS = new Set(['tools/list', 'prompts/list', 'resources/list', 'resources/templates/list']);

/** A stateless request names its protocol version in its own `_meta`. */
const eraOf = ({ params }: RpcNotification): ClientEra =>
  metaOf(params)[VERSION_KEY] === undefined ? handshakeEra : statelessEra;

/** The era of all the messages of an HTTP POST, given its `MCP-Protocol-Version` header. */
export function eraOfPost(messages: readonly RpcNotification[], version: string): ClientEra {
  if (/^\d{4}-/.test(version) && version >= FIRST_STATELESS_VERSION) return statelessEra;
  return messages.map(eraOf).includes(statelessEra) ? statelessEra : handshakeEra;
}

/** What a connection's first message says of its client. */
export function clientOf({ method, params }: Fields): { opensSession: boolean; capabilities: unknown } {
  const fields = isRecord(params) ? params : {};
  const opensSession = method === 'initialize';
  return { opensSession, capabilities: opensSession ? fields.capabilities : metaOf(fields)[CAPABILITIES_KEY] };
}

/** The connection or HTTP request on which a message arrived. */
export interface ClientChannel {
  readonly session: ClientSession;
  readonly state: GatewayState;
  readonly writer: ClientWriter;
  /** Set if the transport has chosen it. Otherwise each request names its own. */
  readonly era?: ClientEra;
}

/** Handles one message of a client, whose bytes are in `hold`. For a request, it returns the exchange that it has started. */
export function dispatch(message: unknown, hold: Hold | undefined, channel: ClientChannel): Exchange | undefined {
  const { session, writer } = channel;
  if (session.isClosed) return undefined;
  const kind = kindOf(message);
  if (kind === 'request') return start(message as RpcRequest, hold, channel);
  if (kind === 'response') session.receiveResponse(message as Fields);
  else if (kind === 'notification') session.receiveNotification(message as RpcNotification);
  else if (idOf(message) !== null) writer.send(errorResponse(idOf(message), notJsonRpc()));
  return undefined;
}

function start(request: RpcRequest, message: Hold | undefined, channel: ClientChannel): Exchange {
  const { session, state, writer, era = eraOf(request) } = channel;
  const exchange = new Exchange(request, era, session, writer, session.budget.hold(message));
  session.add(exchange);
  void serve(exchange, era, state);
  return exchange;
}

async function serve(exchange: Exchange, era: ClientEra, state: GatewayState): Promise<void> {
  const { method } = exchange;
  try {
    exchange.hold.openRequest();
    const prepared = era.prepare(exchange, state);
    if (prepared) await prepared;
    if (!exchange.isOpen) return;
    const handler = era.methods.get(method);
    // A method of the other era is not an extension's.
    if (!handler && (handshakeEra.methods.has(method) || statelessEra.methods.has(method)))
      throw methodNotFound(method);
    if (handler && LIST_METHODS.has(method)) return await serveList(exchange, state, handler);
    const result = await (handler ?? era.extensionHandler)(exchange, state);
    const bytes = result && exchange.session.tenant !== undefined ? weigh(result) : 0;
    if (bytes > MIN_SLOW_BYTES) {
      // It has just been parsed, and printing it takes as long again, so other tenants get a turn in between.
      exchange.hold.addBytes(bytes);
      await nextFreeTurn();
      exchange.hold.addBytes(-bytes);
    }
    if (result) exchange.answer(result);
  } catch (error) {
    exchange.fail(toRpcError(error, exchange));
  }
}

/** A list costs far more than the request for it, so many requests must not build or write theirs in one turn. */
function serveList(exchange: Exchange, state: GatewayState, handler: MethodHandler): Promise<void> {
  const { listSlots } = state.shared;
  const work = async (): Promise<void> => {
    const result = await handler(exchange, state);
    await inTurn(exchange, () => result && exchange.answer(result));
  };
  return listSlots.run(() => (listSlots.isContended ? nextFreeTurn().then(work) : work()), exchange);
}
