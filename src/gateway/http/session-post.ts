import type { ServerResponse } from 'node:http';
import { kindOf } from '../../rpc/messages.js';
import { onAbort } from '../../support/async/waiting.js';
import type { Hold } from '../../support/budget/hold.js';
import { type ClientChannel, dispatch } from '../eras/dispatch.js';
import { handshakeEra, reattachSession } from '../eras/handshake.js';
import { Intake } from '../eras/intake.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { ClientSession } from '../session/client-session.js';
import type { Exchange } from '../session/exchange.js';
import { closeOf } from './closing.js';
import { ResponseWriter } from './response-writer.js';

export interface RequestBody {
  /** It may be an `UnreadableMessage`. */
  readonly value: unknown;
  readonly hold: Hold;
}

/** In a session, a request continues when its stream is lost. Only `notifications/cancelled` cancels it. */
export async function postInSession(
  session: ClientSession,
  state: GatewayState,
  response: ServerResponse,
  { value, hold }: RequestBody,
): Promise<void> {
  const hasRequest = (Array.isArray(value) ? value : [value]).some((message) => kindOf(message) === 'request');
  if (!hasRequest) response.writeHead(202).end();
  const writer = new ResponseWriter(response, session.budget, Array.isArray(value) ? undefined : () => 200);
  const channel = { session, state, writer, era: handshakeEra };
  reattachSession(session, state);
  const closed = closeOf(response);
  const answers = Array.isArray(value)
    ? await dispatchBatch(value, hold, channel, response)
    : [endOf(dispatch(value, hold, channel))];
  void Promise.all(answers).then(() => writer.end());
  await closed;
}

/** Resolves when every request of the batch has started, to the ends of those that were open. */
function dispatchBatch(
  batch: unknown[],
  hold: Hold,
  channel: ClientChannel,
  response: ServerResponse,
): Promise<Promise<void>[]> {
  const { session, writer } = channel;
  const answers: Promise<void>[] = [];
  return new Promise((resolve) => {
    const intake = new Intake(channel, {
      mustWait: () => writer.isOpen && writer.isCongested,
      onStarted: (exchange) => answers.push(endOf(exchange)),
      onDrained() {
        stopWatching();
        response.off('drain', intake.resume).off('close', intake.resume);
        resolve(answers);
      },
    });
    const stopWatching = onAbort(session.ended, intake.resume);
    response.on('drain', intake.resume).on('close', intake.resume);
    intake.add(batch, hold);
    intake.resume();
  });
}

export function endOf(exchange: Exchange | undefined): Promise<void> {
  return new Promise((resolve) => (exchange?.isOpen ? (exchange.onEnd = resolve) : resolve()));
}
