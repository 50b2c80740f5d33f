// Long tool results by id, for paging. They are kept outside the adapters, since each turn may make a new adapter.
import { hashOf } from '../json/json.js';
import { internalsOf } from '../mcp/internals.js';
import type { PurgeFence } from './purge-fence.js';

/** A provider of tools. A tenant's texts are keyed by its name, since a pool may replace its manager. */
export type Owner = object & { readonly tenant?: string };

interface KeptText {
  readonly text: string;
  /** The `PurgeFence` of the manager that stored the text, if a pool opened that manager. */
  readonly fence: PurgeFence | undefined;
  readonly stopWatching: (() => void) | undefined;
}

const MAX_CHARS_PER_OWNER = 32 * 1024 * 1024;
/** The limit for all tenants together. The texts of a manager without a tenant are freed with it. */
const MAX_TENANT_CHARS = 4 * MAX_CHARS_PER_OWNER;

/** A map that drops its least recently set entries when their total size is too large. The latest always stays. */
class BoundedMap<Value> {
  readonly #entries = new Map<string, { value: Value; size: number }>();
  size = 0;

  constructor(
    private readonly limit: number,
    private readonly onDrop: (value: Value) => void,
  ) {}

  get(key: string): Value | undefined {
    return this.#entries.get(key)?.value;
  }

  set(key: string, value: Value, size: number): void {
    if (this.get(key) === value) this.#take(key);
    else this.delete(key);
    this.size += size;
    for (const oldest of this.#entries.keys()) {
      if (this.size <= this.limit) break;
      this.delete(oldest);
    }
    this.#entries.set(key, { value, size });
  }

  delete(key: string): void {
    const value = this.#take(key);
    if (value !== undefined) this.onDrop(value);
  }

  clear(): void {
    for (const key of this.#entries.keys()) this.delete(key);
  }

  #take(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    this.size -= entry?.size ?? 0;
    this.#entries.delete(key);
    return entry?.value;
  }
}

const fences = new WeakMap<object, PurgeFence>();
const byManager = new WeakMap<object, BoundedMap<KeptText>>();
const byTenant = new BoundedMap<BoundedMap<KeptText>>(MAX_TENANT_CHARS, (texts) => texts.clear());

/** The same object for a manager and its toolsets, which so have one limit and one fence. */
const managerOf = (owner: Owner): object => internalsOf(owner)?.host ?? owner;

/** A text that a toolset kept can be read only through an equal one. */
const keyOf = (owner: Owner, id: string): string => hashOf([internalsOf(owner)?.identity?.(), id]);

const textsOf = (owner: Owner): BoundedMap<KeptText> | undefined =>
  owner.tenant === undefined ? byManager.get(managerOf(owner)) : byTenant.get(owner.tenant);

function markUsed(owner: Owner, key: string, kept: KeptText): void {
  const texts = textsOf(owner) ?? new BoundedMap<KeptText>(MAX_CHARS_PER_OWNER, (old) => old.stopWatching?.());
  texts.set(key, kept, kept.text.length);
  if (owner.tenant === undefined) byManager.set(managerOf(owner), texts);
  else byTenant.set(owner.tenant, texts, texts.size);
}

/** Makes a purge on any replica delete the texts that this manager keeps, even after it has closed. */
export function fenceTexts(manager: Owner, fence: PurgeFence): void {
  fences.set(managerOf(manager), fence);
}

export const fenceOf = (owner: Owner): PurgeFence | undefined => fences.get(managerOf(owner));

/** Rejects if the store cannot say whether the tenant was purged. */
export async function keptText(owner: Owner, id: string): Promise<string | undefined> {
  const key = keyOf(owner, id);
  await textsOf(owner)?.get(key)?.fence?.check();
  const kept = textsOf(owner)?.get(key);
  if (kept) markUsed(owner, key, kept);
  return kept?.text;
}

export function keepText(owner: Owner, id: string, text: string): void {
  const fence = fenceOf(owner);
  if (fence?.isPurged) return;
  const key = keyOf(owner, id);
  // The listener must not reference the manager, which a pool may close long before the text is dropped.
  const { tenant = '' } = owner;
  const stopWatching = fence?.onPurge(() => byTenant.get(tenant)?.delete(key));
  markUsed(owner, key, { text, fence, stopWatching });
}

export function forgetTexts(tenant: string): void {
  byTenant.delete(tenant);
}
