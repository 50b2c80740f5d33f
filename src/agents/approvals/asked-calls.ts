import type { PluginHost } from '../../contracts/context.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import { isRecord, isString } from '../../support/json/json.js';
import { type RecordFormat, Records, storeFailure } from '../../support/storage/records.js';

/** Longer than the deferred call itself is kept after it has expired. */
const GRACE_MS = 11 * 60_000;

/** A deferred call that a framework's approval request stands for. */
export interface AskedCall {
  readonly id: string;
  readonly expiresAt: number;
  readonly tool: ToolReference;
  /** A hash of each value that the toolset bound. */
  readonly bound: Readonly<Record<string, string>>;
  /** Whether the adapter that asked lets the chat decide. Another adapter cannot grant that later. */
  readonly chatDecides: boolean;
  /** A hash of the framework's id for the request, which is known only once an answer has come. */
  readonly request?: string;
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
    return (calls ?? []).filter(({ expiresAt }) => expiresAt + GRACE_MS > Date.now());
  }

  async add(key: string, call: AskedCall): Promise<void> {
    await this.#update(key, (calls) => [...calls, call]);
  }

  /** The call that a request has been paired with. The first answer to a request takes the first free one of `ids`. */
  async pair(key: string, request: string, ids: readonly string[]): Promise<AskedCall | undefined> {
    const paired = await this.#update(key, (calls) => {
      if (calls.some((call) => call.request === request)) return calls;
      const free = ids.find((id) => calls.some((call) => call.id === id && call.request === undefined));
      return calls.map((call) => (call.id === free ? { ...call, request } : call));
    });
    return paired.find((call) => call.request === request && ids.includes(call.id));
  }

  #update(key: string, change: (calls: AskedCall[]) => AskedCall[]): Promise<AskedCall[]> {
    const update = async (): Promise<AskedCall[]> => {
      const calls = change(await this.read(key));
      const lastExpiry = calls.reduce((last, { expiresAt }) => Math.max(last, expiresAt), Date.now());
      await this.#records.write(key, calls, { ttlMs: lastExpiry - Date.now() + GRACE_MS });
      return calls;
    };
    return this.#records.withLock(key, update).catch(storeFailure);
  }
}
