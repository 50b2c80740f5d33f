import { inject, injectable } from 'inversify';
import type { ToolArguments } from '../../contracts/calls.js';
import type { PluginHost } from '../../contracts/context.js';
import type { DeferredCall, DeferredCallState, DeferredDecision } from '../../contracts/deferred-call.js';
import { type ErrorCode, PatchbayError } from '../../contracts/errors.js';
import { INTERNAL_TOKENS, TOKENS } from '../../contracts/tokens.js';
import { parseInWantedForm } from '../../support/json/exact-json.js';
import { copyJson, isRecord, isString, jsonOrNothing } from '../../support/json/json.js';
import { AskedCalls } from '../../support/storage/asked-calls.js';
import { Records } from '../../support/storage/records.js';
import type { ApprovalGrant } from '../stored-approval.js';
import type { CallTarget } from './call-target.js';

const ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

export interface StoredCall extends Omit<DeferredCall, 'state' | 'args' | 'decision'> {
  /** `{ args, meta }` as JSON text, which keeps large integers exact. */
  readonly params: string;
  readonly target: CallTarget;
  /** What an approval with `always` stores: one for each manager or toolset that deferred the call. */
  readonly grants: readonly ApprovalGrant[];
  /** Its key in `AskedCalls`, if a framework asks about it. */
  readonly requestKey?: string;
}

/** How a run ended, unless it was certainly not sent. Without `error`, the result has a record of its own. */
export interface StoredOutcome {
  readonly state: 'completed' | 'failed' | 'unknown';
  readonly error?: { readonly code: ErrorCode; readonly message: string };
}

export interface CallProgress {
  readonly state: DeferredCallState;
  readonly decision?: DeferredDecision;
  readonly outcome?: StoredOutcome;
}

export const isWaiting = (state: DeferredCallState): boolean => state === 'pending' || state === 'approved';

/**
 * One tenant's deferred calls in the store. Each step of a call is a record of its own that is written once, with
 * `setIfAbsent`. So no step needs a lock, and none costs more when other calls wait.
 */
@injectable()
export class CallRecords {
  readonly calls: Records<StoredCall>;
  readonly decisions: Records<DeferredDecision>;
  /** The token of the one run that may send the call. */
  readonly claims: Records<string>;
  /** By token. It expires soon after the process that has the claim has died. */
  readonly heartbeats: Records<true>;
  readonly outcomes: Records<StoredOutcome>;
  /** JSON text. Kept apart from the outcomes, so that a list reads no result. */
  readonly results: Records<string>;

  constructor(
    @inject(TOKENS.Host) private readonly host: PluginHost,
    @inject(INTERNAL_TOKENS.BigIntegers) private readonly bigIntegers: boolean,
  ) {
    const records = <Value>(kind: string, isValid: (value: unknown) => boolean): Records<Value> =>
      new Records(host, { kind: `deferred-${kind}`, version: 1, isValid: (value): value is Value => isValid(value) });
    this.calls = records('call', isStoredCall);
    this.decisions = records('decision', (value) => isRecord(value) && typeof value.approved === 'boolean');
    this.claims = records('claim', isString);
    this.heartbeats = records('heartbeat', (value) => value === true);
    this.outcomes = records('outcome', (value) => isRecord(value) && isString(value.state));
    this.results = records('result', isString);
  }

  async find(id: string): Promise<StoredCall> {
    const call = isString(id) && ID.test(id) ? await this.calls.read(id) : undefined;
    if (call) return call;
    throw new PatchbayError('NOT_FOUND', 'No deferred call has this id. It may have expired.');
  }

  async progressOf({ id, expiresAt }: Pick<StoredCall, 'id' | 'expiresAt'>): Promise<CallProgress> {
    const decision = await this.decisions.read(id);
    if (decision?.approved === false) return { state: 'denied', decision };
    const run = decision && (await this.#runOf(id));
    if (run) return { ...run, decision };
    return { state: Date.now() >= expiresAt ? 'expired' : decision ? 'approved' : 'pending', decision };
  }

  /** The token of a call's claim. A claim that cannot be read still counts, so this does not set it aside. */
  async claimOf(id: string): Promise<string | undefined> {
    const text = await this.host.store.get(this.claims.keyOf(id));
    if (text === undefined || text === null) return undefined;
    const record = jsonOrNothing(text);
    return isRecord(record) && isString(record.value) ? record.value : 'unreadable';
  }

  /** Calls `listener` when a call may have taken a step, until the returned function is called. */
  watch(id: string, listener: () => void): () => void {
    const steps = [this.decisions, this.claims, this.outcomes];
    const stops = steps.map((records) => this.host.store.watch?.(records.keyOf(id), listener));
    return () => stops.forEach((stop) => stop?.());
  }

  /** The call goes first: without it, no run can use the absence of its claim. */
  async delete(id: string): Promise<void> {
    const { requestKey } = (await this.calls.read(id)) ?? {};
    await this.calls.delete(id);
    if (requestKey)
      await new AskedCalls(this.host).update(requestKey, (calls) => calls.filter((call) => call.id !== id));
    await Promise.all([this.decisions, this.claims, this.outcomes, this.results].map((records) => records.delete(id)));
  }

  /** What the application is shown. */
  describe(call: StoredCall, { state, decision }: CallProgress): DeferredCall {
    const { id, server, toolName, originalName, createdAt, expiresAt, changes, context, toolCallId } = call;
    const { args } = parseInWantedForm(call.params, this.bigIntegers) as { args: ToolArguments };
    const optional = Object.entries({ decision, changes, context, toolCallId }).filter(
      ([, part]) => part !== undefined,
    );
    const required = { id, state, server, toolName, originalName, args, createdAt, expiresAt };
    return { ...required, ...copyJson(Object.fromEntries(optional)) };
  }

  async #runOf(id: string): Promise<CallProgress | undefined> {
    for (let silent: string | undefined; ; ) {
      const outcome = await this.outcomes.read(id);
      if (outcome) return { state: outcome.state, outcome };
      const token = await this.claimOf(id);
      if (token === undefined) return undefined;
      if (await this.heartbeats.read(token)) return { state: 'running' };
      // A heartbeat also ends with its run, so look again for an outcome or a released claim.
      if (token === silent) return { state: 'unknown' };
      silent = token;
    }
  }
}

function isStoredCall(value: unknown): boolean {
  if (!isRecord(value)) return false;
  const { id, server, toolName, originalName, params, target, grants, createdAt, expiresAt } = value;
  const hasTimes = typeof createdAt === 'number' && typeof expiresAt === 'number';
  return (
    [id, server, toolName, originalName, params].every(isString) &&
    hasTimes &&
    isRecord(target) &&
    Array.isArray(grants)
  );
}
