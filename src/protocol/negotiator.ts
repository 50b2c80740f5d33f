import type { TransportConfig } from '../contracts/config.js';
import { messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import { UNSUPPORTED_VERSION } from '../contracts/protocol.js';
import type { PluginTransport, TransportContext, TransportPlugin, TransportTraits } from '../contracts/transport.js';
import { ignore, untilAborted } from '../support/async/waiting.js';
import { Deadline } from './deadline.js';
import { describeMain, type FailedOpening, isTelling, mostTelling, ProbeTimeoutError } from './failed-openings.js';
import { assertSomeVersionIsKnown, rpcErrorOf, UnknownVersionsError, versionsIn } from './failures.js';
import { openHandshake } from './handshake.js';
import { RateLimitError } from './rate-limit.js';
import type { Connector, Session, SessionContext } from './session.js';
import { openStateless } from './stateless.js';
import { Wire } from './wire.js';

const PROBE_TIMEOUT_MS = 3000;
/** The timeout for a probe that worked last time, or is the last step left. The server may be slow to start. */
const LONG_PROBE_TIMEOUT_MS = 10_000;

const ERAS = { handshake: openHandshake, stateless: openStateless };

/** One way to open a session: a protocol era and a transport. */
interface OpeningStep {
  readonly era: keyof typeof ERAS;
  readonly config: TransportConfig;
  /** The server may ignore this step, so it gets a short timeout. */
  readonly isProbe?: boolean;
  /** A repeat of a probe that got no answer, after all other steps have failed. */
  readonly isSecondTry?: boolean;
}

type TransportKind = Pick<PluginTransport, 'traits' | 'hasPerRequestStream'>;

const nameOf = ({ era, config }: OpeningStep): string => `${era} over ${config.type}`;

/** A stdio server may exit on an unknown request, so by default only transports with per-request streams probe first. */
function probesFirst({ traits, hasPerRequestStream = false }: TransportKind): boolean {
  return traits?.firstEra ? traits.firstEra === 'stateless' : hasPerRequestStream;
}

function planFor({ config, negotiatedEra }: SessionContext, transport: TransportKind): OpeningStep[] {
  const { protocol = 'auto' } = config;
  if (protocol === '2026-07-28') return [{ era: 'stateless', config }];
  const handshake: OpeningStep = { era: 'handshake', config };
  const stateless: OpeningStep = { era: 'stateless', config, isProbe: true };
  const order = probesFirst(transport) ? [stateless, handshake] : [handshake, stateless];
  const fallback = transport.traits?.fallback;
  if (fallback) order.push({ era: 'handshake', config: fallback, isProbe: true });
  return order
    .filter(({ era }) => protocol === 'auto' || era === 'handshake')
    .sort((a, b) => Number(nameOf(b) === negotiatedEra) - Number(nameOf(a) === negotiatedEra));
}

/** Finds the era that a server speaks, on its config's transport or on that transport's fallback. */
export class Negotiator implements Connector {
  readonly plugins: ReadonlyMap<string, TransportPlugin>;

  /** Of two plugins with one `type`, the later wins. */
  constructor(plugins: readonly TransportPlugin[]) {
    this.plugins = new Map(plugins.map((plugin) => [plugin.type, plugin]));
  }

  async open(context: SessionContext): Promise<Session> {
    const { config, steps } = context;
    const { signal, logger } = context.transport;
    const first = await this.#create(config, context.transport);
    const plan = planFor(context, first);
    if (plan[0]?.config !== config) discard(first);
    let wire: Wire | undefined;
    const failures: FailedOpening[] = [];
    for (const step of plan) {
      const isFallback = step.config !== config;
      try {
        if (isFallback) await wire?.close();
        steps.current = undefined;
        if (!wire || isFallback) {
          const usesFirst = step === plan[0] && !isFallback;
          wire = new Wire(usesFirst ? first : await this.#create(step.config, context.transport), context);
          signal.throwIfAborted();
          if (!isFallback) await untilAborted(start(wire, step, context), signal);
        }
        // A fallback need not make room if nothing follows it, and no better error is at hand.
        const isOnlyHope = isFallback && step === plan.at(-1) && !failures.some(isTelling);
        const session = await openEra(wire, step, context, isOnlyHope ? Infinity : timeoutOf(step, context));
        wire.events = context.events;
        steps.current = steps.earlierFailure = undefined;
        logger.debug(`Handshake done: protocol ${session.serverInfo.protocolVersion} over ${step.config.type}.`);
        return Object.assign(session, { serverInfo: { ...session.serverInfo, verdict: nameOf(step) } });
      } catch (thrown) {
        const error =
          rpcErrorOf(thrown) || thrown instanceof UnknownVersionsError ? thrown : (wire?.endReason ?? thrown);
        logger.debug(`No ${nameOf(step)}: ${messageOf(error)}`);
        const isUnderWay = !isFallback && steps.current?.isFollowUp === true;
        const isFinal = signal.aborted || isUnderWay || endsNegotiation(error, step, isFallback ? {} : first);
        const needsLogin = isFinal && error instanceof PatchbayError && error.code === 'AUTH_REQUIRED';
        const role = isFallback ? 'fallback' : step.isProbe ? 'probe' : 'main';
        const isDecisive = needsLogin || error instanceof RateLimitError || (isFinal && !isFallback);
        failures.push({ error, step: steps.current, role, isDecisive });
        steps.earlierFailure = describeMain(failures);
        if (isFinal) break;
        // The server may only have been slow to start.
        if (error instanceof ProbeTimeoutError && probesFirst(first) && !isFallback && !step.isSecondTry) {
          plan.push({ ...step, isSecondTry: true });
        }
        const isStateless = step.era === 'handshake' && rpcErrorOf(error)?.code === UNSUPPORTED_VERSION;
        if (isStateless && config.protocol !== 'legacy') {
          // The server has said that it is stateless, so that step comes next, without a probe's short timeout.
          failures.pop();
          plan.splice(plan.indexOf(step) + 1, Infinity, { era: 'stateless', config });
        }
        if (probesFirst(first) || step.isProbe || wire?.endReason) {
          await wire?.close();
          wire = undefined;
        }
      }
    }
    await wire?.close();
    signal.throwIfAborted();
    const reported = mostTelling(failures);
    steps.current = reported.step;
    steps.earlierFailure = describeMain(failures, reported);
    throw reported.error;
  }

  async traitsOf(config: TransportConfig, context: TransportContext): Promise<TransportTraits> {
    const transport = await this.#create(config, context);
    discard(transport);
    return transport.traits ?? {};
  }

  async #create(config: TransportConfig, context: TransportContext): Promise<PluginTransport> {
    const creating = Promise.resolve(this.plugins.get(config.type)?.create(config, context));
    const transport = await untilAborted(creating, context.signal).catch((error: unknown) => {
      creating.then(discard, ignore);
      throw error;
    });
    if (typeof transport?.send === 'function') return transport;
    throw new PatchbayError('INVALID_CONFIG', `The plugin for type "${config.type}" did not return a transport.`);
  }
}

/** Closes a transport that was never started. */
function discard(transport: PluginTransport | undefined): void {
  Promise.resolve()
    .then(() => transport?.close())
    .catch(ignore);
}

/** A transport with a stream for each request has nothing to open, and so nothing to tell of a rate limit. */
function start({ transport }: Wire, { config }: OpeningStep, { steps }: SessionContext): Promise<void> {
  if (transport.hasPerRequestStream) return transport.start();
  return steps.run({ name: `the opening of its ${config.type} transport` }, () => transport.start());
}

function timeoutOf(step: OpeningStep, { config, negotiatedEra }: SessionContext): number {
  if (!step.isProbe) return Infinity;
  const isLikely = step.isSecondTry || step.config !== config || nameOf(step) === negotiatedEra;
  return isLikely ? LONG_PROBE_TIMEOUT_MS : PROBE_TIMEOUT_MS;
}

/** Its start is within the timeout, since a server of another kind may open a stream and then say nothing. */
async function openFallback(wire: Wire, step: OpeningStep, context: SessionContext): Promise<Session> {
  await start(wire, step, context);
  return openHandshake(wire, context, { name: `initialize over ${step.config.type}`, isFollowUp: true });
}

async function openEra(wire: Wire, step: OpeningStep, context: SessionContext, bound: number): Promise<Session> {
  let deadline: Deadline | undefined;
  const silence = new Promise<never>((_, reject) => {
    const expire = (): void => reject(new ProbeTimeoutError(bound));
    deadline = new Deadline(context.clock, bound, Infinity, expire);
  });
  try {
    const opening = step.config === context.config ? ERAS[step.era](wire, context) : openFallback(wire, step, context);
    return await untilAborted(Promise.race([opening, silence]), context.transport.signal);
  } catch (error) {
    assertSomeVersionIsKnown(versionsIn(error), (error as Error | undefined)?.cause);
    throw error;
  } finally {
    deadline?.stop();
  }
}

/** Whether every other step would fail in the same way. */
function endsNegotiation(error: unknown, { isProbe = false }: OpeningStep, transport: TransportKind): boolean {
  if (error instanceof UnknownVersionsError || error instanceof RateLimitError) return true;
  if (transport.traits?.endsNegotiation) return transport.traits.endsNegotiation(error, isProbe);
  if (error instanceof PatchbayError && ['AUTH_REQUIRED', 'INVALID_CONFIG'].includes(error.code)) return true;
  return probesFirst(transport) ? error instanceof NotDeliveredError : !isProbe && !rpcErrorOf(error);
}
