import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { CallOptions } from '../../contracts/calls.js';
import type { MiddlewareHost } from '../../contracts/context.js';
import { INTERNAL_TOKENS, TOKENS } from '../../contracts/tokens.js';
import { notNeeded, type Params, type Request } from '../../protocol/request.js';
import { backoffMs, delay, ignore } from '../../support/async/waiting.js';
import { parseExactly } from '../../support/json/exact-json.js';
import { storeFailure } from '../../support/storage/records.js';
import { type CallEvents, reportEnd } from '../call-events.js';
import { checksFor } from '../checks.js';
import { Pipeline } from '../pipeline.js';
import { type RoutedCall, send } from '../send-call.js';
import { definitionOf, type ToolRoute } from '../tool-route.js';
import { CallRecords, type StoredCall } from './call-records.js';
import { changeIn, targetOf } from './call-target.js';
import { Claim } from './claim.js';
import { approvalRequired, callError, denied, expired } from './errors.js';
import { outcomeOfError, outcomeOfResult, outcomeUnknown, replay } from './outcomes.js';

type FindRoute = (call: StoredCall) => ToolRoute | Promise<ToolRoute>;

/** The second half of a deferred call's path: connect, compare, claim, intercept, send, and store the outcome. */
@injectable()
export class DeferredRunner {
  constructor(
    @inject(TOKENS.Host) private readonly host: MiddlewareHost,
    @inject(Pipeline) private readonly pipeline: Pipeline,
    @inject(CallRecords) private readonly records: CallRecords,
    @inject(INTERNAL_TOKENS.CallEvents) private readonly events: CallEvents,
  ) {}

  run(id: string, options: CallOptions | undefined, findRoute: FindRoute): Promise<CallToolResult> {
    const { records } = this;
    return this.pipeline.run('tools/call', options, async (request) => {
      request.cancelOn(this.host.closed, true);
      request.throwIfCancelled();
      const call = await records.find(id).catch(storeFailure);
      for (let round = 1; ; round++) {
        const progress = await records.progressOf(call).catch(storeFailure);
        const { state, decision, outcome } = progress;
        if (outcome) return replay(records, call, outcome, request.caller?.wantsBigIntegers).catch(storeFailure);
        if (state === 'pending') throw approvalRequired(records.describe(call, progress));
        if (state === 'denied') throw denied(call, decision?.reason);
        if (state === 'expired') throw expired(call);
        if (state === 'unknown') throw outcomeUnknown(call, 'The process that ran it has stopped.');
        const result = state === 'approved' && (await this.#attempt(request, call, await findRoute(call)));
        if (result) return result;
        await delay(backoffMs(round, 10, 500), request.signal);
      }
    });
  }

  /** `undefined` if the call was not sent and its state should be read again, as when another run has claimed it. */
  async #attempt(request: Request, call: StoredCall, route: ToolRoute): Promise<CallToolResult | undefined> {
    const startedAt = performance.now();
    const { target } = route;
    const { connection } = target;
    this.pipeline.bind(request, target);
    // Before the claim, so that a crash while a server starts loses no call. A cached definition is corrected too.
    await connection.use('freely', async () => {}, request);
    const tool = definitionOf(route, await connection.awaitItem('tools', call.originalName));
    request.throwIfCancelled();
    const open = connection.openCalls.add(request, tool);
    const change = changeIn(call.target, await targetOf(connection, tool, call.target.isPerCaller));
    if (change) throw callError('DENIED', call, `was not run, because ${change}.`);
    const checks = await checksFor(connection, tool, request);
    request.throwIfCancelled();
    if (Date.now() >= call.expiresAt) return undefined;

    const { args, meta } = parseExactly(call.params) as { args: Params; meta?: Params };
    const given = request.caller?.options.meta;
    const routed: RoutedCall = { route, args, meta: given ? { ...given, ...meta } : meta, observer: undefined, open };
    const claimAndSend = async (): Promise<CallToolResult | undefined> => {
      const claim = new Claim(this.records, this.host, call);
      if (!(await claim.acquire().catch(storeFailure))) return undefined;
      reportEnd(this.events, request, target.registered(tool), startedAt);
      return this.#sendOnce(request, call, claim, routed, tool, (fork) => send(fork, routed, checks, false));
    };
    const sending = claimAndSend();
    this.host.waitUntil(sending.catch(ignore));
    return sending;
  }

  async #sendOnce(
    request: Request,
    call: StoredCall,
    claim: Claim,
    { route: { target }, args, meta }: RoutedCall,
    tool: Tool,
    sendFork: (fork: Request) => Promise<CallToolResult>,
  ): Promise<CallToolResult> {
    const attempt = request.fork('tools/call', { name: tool.name, arguments: args, _meta: meta });
    attempt.tool = tool;
    let last: { fork: Request; result: Promise<CallToolResult>; isOpen: boolean } | undefined;
    let isOver = false;
    const mayHaveRun = (): boolean => last !== undefined && last.fork.deliveries > 0;
    // An interceptor that calls `next` again gets the same answer, unless the call was certainly not sent.
    const sendUnlessSent = (fork: Request): Promise<CallToolResult> => {
      if (last && (last.isOpen || mayHaveRun())) return last.result;
      if (isOver) throw notNeeded();
      last = { fork, result: sendFork(fork), isOpen: true };
      const sent = last;
      return sent.result.finally(() => (sent.isOpen = false));
    };
    const ending = attempt.run(() => this.pipeline.intercept(attempt, target, sendUnlessSent), request);
    try {
      const result = await ending.finally(() => {
        isOver = true;
        // An interceptor may end without waiting for `next`, and nothing may be sent after the claim has ended.
        if (last?.isOpen) attempt.cancel(notNeeded());
      });
      await claim.finish(...outcomeOfResult(call, result));
      target.onResult?.(result);
      return result;
    } catch (error) {
      await (mayHaveRun() ? claim.finish(outcomeOfError(call, error)) : claim.release());
      throw error;
    }
  }
}
