import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { TransportConfig } from '../../src/contracts/config.js';
import { messageOf, NotDeliveredError, PatchbayError } from '../../src/contracts/errors.js';
import { UNSUPPORTED_VERSION } from '../../src/contracts/protocol.js';
import type { Connector, Session, SessionContext } from '../../src/contracts/session.js';
import type { TransportPlugin } from '../../src/contracts/transport.js';
import { ignore, onAbort, untilAborted } from '../../src/support/waiting.js';
import { rpcCodeOf } from './failures.js';
import { Wire } from './wire.js';

const PROBE_MS = 3000;
/** A guess that was right last time, or is the only one left, may also wait for a slow start. */
const LIKELY_PROBE_MS = 10_000;

/** Each loads its SDK on first need. */
const DRIVERS = { handshake: () => import('./handshake.js'), stateless: () => import('./stateless.js') };

interface Attempt {
  readonly era: keyof typeof DRIVERS;
  readonly type: string;
  /** A guess, which the server may well ignore, and so gets a short bound. */
  readonly isProbe?: boolean;
  /** The server was silent the first time, and has refused all else since. */
  readonly isSecondTry?: boolean;
}

class NoAnswerError extends Error {}

const verdictOf = ({ era, type }: Attempt): string => `${era} over ${type}`;

function planFor({ type, protocol = 'auto' }: TransportConfig, lastVerdict: string | undefined): Attempt[] {
  if (protocol === '2026-07-28') return [{ era: 'stateless', type }];
  const handshake: Attempt = { era: 'handshake', type };
  const stateless: Attempt = { era: 'stateless', type, isProbe: true };
  // A child may die of a request that it does not know, so only HTTP is probed first.
  const order: Attempt[] =
    type === 'http' ? [stateless, handshake, { era: 'handshake', type: 'sse', isProbe: true }] : [handshake, stateless];
  return order
    .filter(({ era }) => protocol === 'auto' || era === 'handshake')
    .sort((a, b) => Number(verdictOf(b) === lastVerdict) - Number(verdictOf(a) === lastVerdict));
}

/** Finds the era, and for a URL the transport, that a server speaks. */
export class Negotiator implements Connector {
  readonly #plugins: ReadonlyMap<string, TransportPlugin>;

  /** Of two plugins with one `type`, the later wins. */
  constructor(plugins: readonly TransportPlugin[]) {
    this.#plugins = new Map(plugins.map((plugin) => [plugin.type, plugin]));
  }

  get transportTypes(): string[] {
    return [...this.#plugins.keys()];
  }

  async open(config: TransportConfig, context: SessionContext): Promise<Session> {
    const { signal, logger } = context.transport;
    const plan = planFor(config, context.lastVerdict);
    let wire: Wire | undefined;
    let failure: unknown;
    for (const attempt of plan) {
      try {
        wire ??= await this.#openWire({ ...config, type: attempt.type }, context);
        const session = await greet(wire, attempt, context);
        wire.events = context.events;
        logger.debug(`Handshake done: protocol ${session.profile.protocolVersion} over ${attempt.type}.`);
        return Object.assign(session, { profile: { ...session.profile, verdict: verdictOf(attempt) } });
      } catch (thrown) {
        const wasRefused = rpcCodeOf(thrown) !== undefined;
        const error = wasRefused ? thrown : (wire?.endReason ?? thrown);
        logger.debug(`No ${verdictOf(attempt)}: ${messageOf(error)}`);
        const isFinal = signal.aborted || endsTheSearch(error, attempt, wasRefused, config);
        const needsLogin = error instanceof PatchbayError && error.code === 'AUTH_REQUIRED';
        const saysMore = needsLogin || (isFinal && attempt.type !== 'sse');
        if (!attempt.isProbe || failure === undefined || saysMore) failure = error;
        if (isFinal) break;
        if (error instanceof NoAnswerError && attempt.type === 'http' && !attempt.isSecondTry) {
          // It may only have been slow to wake.
          plan.push({ ...attempt, isSecondTry: true });
        }
        if (rpcCodeOf(error) === UNSUPPORTED_VERSION && attempt.era === 'handshake' && config.protocol !== 'legacy') {
          // The server has named its era, so it gets all the time that it needs.
          plan.splice(plan.indexOf(attempt) + 1, Infinity, { era: 'stateless', type: attempt.type });
        }
        if (config.type === 'http' || attempt.isProbe || wire?.endReason) {
          await wire?.close();
          wire = undefined;
        }
      }
    }
    await wire?.close();
    throw signal.aborted ? signal.reason : failure;
  }

  async #openWire(config: TransportConfig, { transport: context }: SessionContext): Promise<Wire> {
    const create = async (): Promise<Transport> => {
      const transport = await this.#plugins.get(config.type)?.create(config, context);
      if (typeof transport?.send === 'function') return transport;
      throw new PatchbayError('INVALID_CONFIG', `The plugin for type "${config.type}" did not return a transport.`);
    };
    const creating = create();
    const transport = await untilAborted(creating, context.signal).catch((error: unknown) => {
      creating.then((late) => late.close()).catch(ignore);
      throw error;
    });
    const wire = new Wire(transport, context.logger);
    try {
      context.signal.throwIfAborted();
      await untilAborted(transport.start(), context.signal);
      return wire;
    } catch (error) {
      await wire.close();
      throw error;
    }
  }
}

async function greet(wire: Wire, attempt: Attempt, context: SessionContext): Promise<Session> {
  const driver = await DRIVERS[attempt.era]();
  const giveUp = new AbortController();
  const { signal } = context.transport;
  const stopWatching = onAbort(signal, () => giveUp.abort(signal.reason));
  const isLikely = attempt.isSecondTry || verdictOf(attempt) === context.lastVerdict;
  const bound = isLikely ? LIKELY_PROBE_MS : PROBE_MS;
  const noAnswer = (): void => giveUp.abort(new NoAnswerError(`No answer within ${bound} ms.`));
  const stopTimer = attempt.isProbe ? context.startTimer(bound, noAnswer) : ignore;
  try {
    return await untilAborted(driver.openSession(wire, context), giveUp.signal);
  } finally {
    stopWatching();
    stopTimer();
  }
}

/** Whether another way of greeting the server would fail just the same. */
function endsTheSearch(error: unknown, attempt: Attempt, wasRefused: boolean, config: TransportConfig): boolean {
  const { code, cause } = error instanceof PatchbayError ? error : { code: undefined, cause: undefined };
  const status = (cause as { status?: number } | undefined)?.status ?? 0;
  const { headers, oauth } = config as TransportConfig<'http'>;
  // Some servers say 401 to any request with no session. Where the config has the key, asking again starts no login.
  const hasKey = !oauth && Object.keys(headers ?? {}).some((name) => name.toLowerCase() === 'authorization');
  if (status === 401 && hasKey && attempt.isProbe && attempt.type === 'http') return false;
  if (code === 'AUTH_REQUIRED' || code === 'INVALID_CONFIG') return true;
  if (attempt.type !== 'http') return !attempt.isProbe && !wasRefused;
  return error instanceof NotDeliveredError || (!attempt.isProbe && status >= 500);
}
