import type { PluginHost } from '../../contracts/context.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import { isRecord, isString } from '../json/json.js';
import { isKept, lifetimeOf } from './deferred-lifetime.js';
import { type RecordFormat, Records, storeFailure } from './records.js';

/** Hashes of what an adapter knows of its user. */
export interface Asker {
  readonly user?: string;
  readonly context?: string;
  /** By name, the values that its toolset binds. */
  readonly bound: Readonly<Record<string, string>>;
}

/** A deferred call that a framework's approval request stands for. */
export interface AskedCall extends Asker {
  readonly id: string;
  readonly expiresAt: number;
  readonly tool: ToolReference;
  /** A hash of the stored arguments. */
  readonly args: string;
  /** Whether the adapter that asked lets the chat decide. Another adapter cannot grant that later. */
  readonly chatDecides: boolean;
  /** In the AI SDK: a hash of the request's id, which is known only once an answer has come. */
  readonly request?: string;
  /** In LangGraph: the place of its answer among those of its task. */
  readonly position?: number;
  /** In LangGraph: whether the chat has stopped waiting for someone else's decision. */
  readonly isDismissed?: boolean;
}

const FORMAT: RecordFormat<readonly AskedCall[]> = {
  kind: 'deferred-request',
  version: 1,
  isValid: (value): value is AskedCall[] =>
    Array.isArray(value) && value.every((call) => isRecord(call) && isString(call.id) && isRecord(call.bound)),
};

/**
 * Finds the deferred call for a model's call in a history that a client has sent back. The key is a hash of all that
 * identifies the model's call. Conversations that are exactly alike have the same keys, so a key has a list.
 */
export class AskedCalls {
  readonly #records: Records<readonly AskedCall[]>;

  constructor(host: PluginHost) {
    this.#records = new Records(host, FORMAT);
  }

  /** Oldest first. */
  async read(key: string): Promise<AskedCall[]> {
    const calls = await this.#records.read(key).catch(storeFailure);
    return (calls ?? []).filter(isKept);
  }

  /** Replaces a key's list under its lock, and resolves to the new one. */
  update(key: string, change: (calls: AskedCall[]) => AskedCall[]): Promise<AskedCall[]> {
    const update = async (): Promise<AskedCall[]> => {
      const calls = change(await this.read(key));
      await (calls.length > 0 ? this.#records.write(key, calls, lifetimeOf(calls)) : this.#records.delete(key));
      return calls;
    };
    return this.#records.withLock(key, update).catch(storeFailure);
  }
}
