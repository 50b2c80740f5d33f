import { randomUUID } from 'node:crypto';
import { Inject, Injectable, Logger } from '@nestjs/common';
import {
  type CallOptions,
  type ClientManager,
  type DeferredCall,
  type InterceptedRequest,
  PatchbayError,
  type Progress,
  type Result,
} from 'mcp-patchbay';
import { McpInterceptor, type McpInterceptorProvider } from 'mcp-patchbay/nestjs';
import { auditTime, combineLatest, Subject } from 'rxjs';
import { mayAllowAlways, mayApproveInChat } from './policy.js';
import { Storage, type Table } from './storage.js';

const MAX_ENTRIES = 20;
const MAX_CALL_MS = 15 * 60_000;

type Entry = { id: string; state: DeferredCall['state']; createdAt: number } & Record<string, unknown>;
type LogContext = { id: string; onStart?: () => void };

/**
 * A deferred call that a chat made is logged under the model's id for it, wherever it is run from. Anthropic's and OpenAI's
 * ids are unique. With a provider that reuses them, add the chat's id.
 */
export const logIdOf = (call: DeferredCall) => call.toolCallId ?? call.id;

/** Stores each user's latest calls with their progress and results, so that a page needs no open request for them. */
@Injectable()
@McpInterceptor({ order: -1 })
export class CallLog implements McpInterceptorProvider {
  private readonly entries: Table<Entry[]>;

  constructor(@Inject(Storage) storage: Storage) {
    this.entries = storage.table<Entry[]>('calls', []);
  }

  /** The options of a call that is to be logged. `onStart` is called once it is past validation and approval. */
  optionsFor(user: string, id: string = randomUUID(), onStart?: () => void): CallOptions {
    const reports = new Subject<Progress>();
    reports.pipe(auditTime(250)).subscribe((progress) => void this.patch(user, id, { progress }));
    const context: LogContext = { id, onStart };
    return { context, onProgress: (progress) => reports.next(progress), signal: AbortSignal.timeout(MAX_CALL_MS) };
  }

  async intercept({ tenant = '', server, params, context }: InterceptedRequest, next: () => Promise<Result>) {
    if (!context) return next();
    const { id, onStart } = context as LogContext;
    const call = { id, server, originalName: params.name, args: params.arguments, createdAt: Date.now() };
    await this.update(tenant, (entries) =>
      [...entries.filter((entry) => entry.id !== id), { ...call, state: 'running' as const }].slice(-MAX_ENTRIES),
    );
    onStart?.();
    try {
      const result = await next();
      await this.patch(tenant, id, { state: 'completed', result });
      return result;
    } catch (error) {
      const known = error instanceof PatchbayError ? error : undefined;
      await this.patch(tenant, id, { state: known?.code === 'OUTCOME_UNKNOWN' ? 'unknown' : 'failed', error: known });
      throw error;
    }
  }

  /** The logged and the deferred calls as one list, oldest first. The library has the last word on a deferred one. */
  watch(user: string, manager: ClientManager) {
    return combineLatest([this.entries.watch(user), manager.deferredCalls.watch()], (entries, deferred) => {
      const calls = new Map<string, Entry>(
        entries.map((entry) => [entry.id, isLost(entry) ? { ...entry, state: 'unknown' } : entry]),
      );
      for (const call of deferred) {
        const allowed = { mayApproveInChat: mayApproveInChat(call), mayAllowAlways: mayAllowAlways(call) };
        const id = calls.get(logIdOf(call))?.deferredCallId ? call.id : logIdOf(call);
        calls.set(id, { ...calls.get(id), ...call, ...allowed, id, deferredCallId: call.id });
      }
      return [...calls.values()].sort((a, b) => a.createdAt - b.createdAt);
    });
  }

  /** Writes nothing for an entry that is gone, as after the user was erased. */
  private patch(user: string, id: string, fields: Partial<Entry>) {
    return this.update(user, (entries) => {
      const entry = entries.find((candidate) => candidate.id === id);
      return entry && Object.assign(entry, fields) && entries;
    });
  }

  /** A call does not fail because its log does. */
  private update(user: string, change: (entries: Entry[]) => Entry[] | undefined) {
    return this.entries.update(user, change).catch((error: unknown) => Logger.warn(String(error), CallLog.name));
  }
}

/** A call that is still running after its time limit was on a replica that has died. */
const isLost = ({ state, createdAt }: Entry) => state === 'running' && Date.now() - createdAt > MAX_CALL_MS;
