import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Observable } from 'rxjs';
import { CallIndex } from '../calls/deferred/call-index.js';
import { CallRecords } from '../calls/deferred/call-records.js';
import { watchCalls } from '../calls/deferred/call-watcher.js';
import { DeferredRunner } from '../calls/deferred/deferred-runner.js';
import { callError, denied, expired } from '../calls/deferred/errors.js';
import { addGrant, APPROVAL_FORMAT } from '../calls/stored-approval.js';
import type { CallOptions } from '../contracts/calls.js';
import type { MiddlewareHost } from '../contracts/context.js';
import {
  type ApproveOptions,
  type DeferredCalls,
  type DenyOptions,
  MAX_DECISION_CHARS,
} from '../contracts/deferred.js';
import type { DeferredCall } from '../contracts/deferred-call.js';
import { messageOf } from '../contracts/errors.js';
import { TOKENS } from '../contracts/tokens.js';
import { mapInBatches } from '../support/async/slices.js';
import { isString } from '../support/json/json.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { lifetimeOf } from '../support/storage/deferred-lifetime.js';
import { Records, storeFailure } from '../support/storage/records.js';
import { Router } from './router.js';
import { Selections } from './selections.js';

const SHORT_TEXT = rules.custom(
  `text of up to ${MAX_DECISION_CHARS} characters`,
  (value) => isString(value) && value.length <= MAX_DECISION_CHARS,
);
const DENY_RULES: Rules<DenyOptions> = { by: SHORT_TEXT, reason: SHORT_TEXT };
const APPROVE_RULES: Rules<ApproveOptions> = { ...DENY_RULES, always: rules.boolean };

/** A manager's `deferredCalls`. */
@injectable()
export class Inbox implements DeferredCalls {
  readonly #host: MiddlewareHost;
  readonly #records: CallRecords;
  readonly #index: CallIndex;
  readonly #runner: DeferredRunner;
  readonly #router: Router;
  readonly #selections: Selections;

  constructor(
    @inject(TOKENS.Host) host: MiddlewareHost,
    @inject(CallRecords) records: CallRecords,
    @inject(CallIndex) index: CallIndex,
    @inject(DeferredRunner) runner: DeferredRunner,
    @inject(Router) router: Router,
    @inject(Selections) selections: Selections,
  ) {
    this.#host = host;
    this.#records = records;
    this.#index = index;
    this.#runner = runner;
    this.#router = router;
    this.#selections = selections;
  }

  list(): Promise<DeferredCall[]> {
    const records = this.#records;
    const read = async ({ id }: { id: string }): Promise<DeferredCall[]> => {
      const call = await records.calls.read(id);
      return call ? [records.describe(call, await records.progressOf(call))] : [];
    };
    return this.#use(async () => (await mapInBatches(await this.#index.entries(), read)).flat());
  }

  get(id: string): Promise<DeferredCall> {
    return this.#use(async () => {
      const call = await this.#records.find(id);
      return this.#records.describe(call, await this.#records.progressOf(call));
    });
  }

  watch(): Observable<readonly DeferredCall[]> {
    return watchCalls(this.#host, this.#records, this.#index);
  }

  async approve(id: string, options: ApproveOptions = {}): Promise<DeferredCall> {
    checkOptions('deferredCalls.approve', options, APPROVE_RULES, 'INVALID_ARGUMENTS');
    return this.#use(() => this.#decide(id, true, options));
  }

  async deny(id: string, options: DenyOptions = {}): Promise<DeferredCall> {
    checkOptions('deferredCalls.deny', options, DENY_RULES, 'INVALID_ARGUMENTS');
    return this.#use(() => this.#decide(id, false, options));
  }

  run(id: string, options?: CallOptions): Promise<CallToolResult> {
    return this.#runner.run(id, options, ({ server, originalName }) =>
      this.#router.routeToTool(this.#selections.whole, server, originalName),
    );
  }

  async #decide(id: string, approved: boolean, { by, reason, always }: ApproveOptions): Promise<DeferredCall> {
    const records = this.#records;
    const call = await records.find(id);
    const at = Date.now();
    const isFirst =
      at < call.expiresAt && (await records.decisions.create(id, { approved, by, reason, at }, lifetimeOf(call)));
    if (isFirst && always) {
      const approvals = new Records(this.#host, APPROVAL_FORMAT);
      await Promise.all(call.grants.map((grant) => addGrant(approvals, grant))).catch((error: unknown) => {
        this.#host.logger.warn(`Could not store an approval, so it will be asked for again: ${messageOf(error)}`);
      });
    }
    const progress = await records.progressOf(call);
    const { state, decision } = progress;
    if (state === 'expired') throw expired(call);
    if (decision?.approved === approved) return records.describe(call, progress);
    if (state === 'denied') throw denied(call, decision?.reason);
    throw callError(
      'INVALID_ARGUMENTS',
      call,
      `has been decided already, and the first decision stands. It is ${state}.`,
    );
  }

  async #use<T>(work: () => Promise<T>): Promise<T> {
    this.#host.closed.throwIfAborted();
    return work().catch(storeFailure);
  }
}
