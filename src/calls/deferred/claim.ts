import { randomUUID } from 'node:crypto';
import type { MiddlewareHost } from '../../contracts/context.js';
import { messageOf } from '../../contracts/errors.js';
import { backoffMs, delay, ignore } from '../../support/async/waiting.js';
import { DEFERRED_GRACE_MS, lifetimeOf } from '../../support/storage/deferred-lifetime.js';
import type { CallRecords, StoredCall, StoredOutcome } from './call-records.js';

const HEARTBEAT_PERIOD_MS = 3000;
/** A run whose process has been silent for this long counts as lost. */
const HEARTBEAT_TTL_MS = 15_000;

/**
 * One run's right to send a call. A claim never lapses and is never taken over, so a process that is slow or cut off
 * cannot make the call run twice. Its heartbeat only tells the other runs whether to go on waiting.
 */
export class Claim {
  readonly #token = randomUUID();
  #timer: NodeJS.Timeout | undefined;
  #beating: Promise<unknown> | undefined;

  constructor(
    private readonly records: CallRecords,
    private readonly host: MiddlewareHost,
    private readonly call: StoredCall,
  ) {}

  /** Resolves to whether this run may send the call. If so, end the claim with `finish` or `release`. */
  async acquire(): Promise<boolean> {
    const { records, call } = this;
    // The heartbeat comes first, so that no claim is ever seen without one.
    await this.#beat();
    this.#timer = setInterval(() => void this.#beat().catch(ignore), HEARTBEAT_PERIOD_MS).unref();
    try {
      // This does not depend on the local clock, so the claim outlasts the call even where clocks disagree.
      const ttlMs = call.expiresAt - call.createdAt + DEFERRED_GRACE_MS;
      if (await records.claims.create(call.id, this.#token, { ttlMs })) {
        // The claim may have been free because the call was run, and has been deleted since it was read.
        await records.find(call.id);
        return true;
      }
    } catch (error) {
      // A write that fails may have reached the store all the same.
      void this.release();
      throw error;
    }
    await this.#stopHeartbeat();
    return false;
  }

  /** Records how the run ended. `result` is JSON text. */
  finish(outcome: StoredOutcome, result?: string): Promise<void> {
    const { records, call } = this;
    return this.#end(async () => {
      if (result !== undefined) await records.results.create(call.id, result, lifetimeOf(call));
      await records.outcomes.create(call.id, outcome, lifetimeOf(call));
    });
  }

  /** Lets another run send the call. Only for a call that was certainly not sent. */
  release(): Promise<void> {
    const { records, call } = this;
    let hasDeleted = false;
    return this.#end(async () => {
      if (hasDeleted || (await records.claimOf(call.id)) !== this.#token) return;
      // Only once: if a deletion that timed out arrives late, a second one could remove the next run's claim.
      hasDeleted = true;
      await records.claims.delete(call.id);
    });
  }

  /** Resolves after the first try, and never rejects. While the store is down, the tries go on in the background. */
  #end(write: () => Promise<void>): Promise<void> {
    const { host } = this;
    const deadline = Date.now() + DEFERRED_GRACE_MS;
    const retry = async (error: unknown, failures = 1): Promise<void> => {
      if (failures === 1) host.logger.warn(`The end of a deferred call is not stored yet: ${messageOf(error)}`);
      if (host.closed.aborted || Date.now() > deadline || (await host.isPurged().catch(ignore))) return;
      await delay(backoffMs(failures, 100, 2000), host.closed).catch(ignore);
      return write().catch((next: unknown) => retry(next, failures + 1));
    };
    const first = write();
    host.waitUntil(first.catch(retry).then(() => this.#stopHeartbeat()));
    return first.catch(ignore);
  }

  #beat(): Promise<unknown> {
    return (this.#beating = this.records.heartbeats.write(this.#token, true, { ttlMs: HEARTBEAT_TTL_MS }));
  }

  async #stopHeartbeat(): Promise<void> {
    clearInterval(this.#timer);
    await this.#beating?.catch(ignore);
    await this.records.heartbeats.delete(this.#token).catch(ignore);
  }
}
