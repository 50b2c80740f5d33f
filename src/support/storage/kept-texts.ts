// Long tool results by id, for paging. They are kept outside the adapters, since each turn may make a new adapter.
import { hashOf } from '../json/json.js';
import type { PurgeFence } from './purge-fence.js';

/** The member by which a toolset gives its `TextScope`. */
export const TEXT_SCOPE = Symbol('text scope');

/** A provider of tools. A tenant's texts are keyed by its name, since a pool may replace its manager. */
export type Owner = object & { readonly tenant?: string; readonly [TEXT_SCOPE]?: TextScope };

export interface TextScope {
  /** A manager's, which its toolsets share, so that they have one limit and one fence and may be dropped at any time. */
  readonly storage: { fence?: PurgeFence; texts?: BoundedMap<KeptText> };
  /** Data that describes a toolset. A text can be read only through an owner with equal data. */
  readonly identity?: unknown;
}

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

const scopes = new WeakMap<Owner, TextScope>();
const byTenant = new BoundedMap<BoundedMap<KeptText>>(MAX_TENANT_CHARS, (texts) => texts.clear());

export function textScopeOf(owner: Owner): TextScope {
  return owner[TEXT_SCOPE] ?? scopes.get(owner) ?? scopes.set(owner, { storage: {} }).get(owner)!;
}

const keyOf = (owner: Owner, id: string): string => hashOf([textScopeOf(owner).identity, id]);

const textsOf = (owner: Owner): BoundedMap<KeptText> | undefined =>
  owner.tenant === undefined ? textScopeOf(owner).storage.texts : byTenant.get(owner.tenant);

function markUsed(owner: Owner, key: string, kept: KeptText): void {
  const texts = textsOf(owner) ?? new BoundedMap<KeptText>(MAX_CHARS_PER_OWNER, (old) => old.stopWatching?.());
  texts.set(key, kept, kept.text.length);
  if (owner.tenant === undefined) textScopeOf(owner).storage.texts = texts;
  else byTenant.set(owner.tenant, texts, texts.size);
}

/** Makes a purge on any replica delete the texts that this manager keeps, even after it has closed. */
export function fenceTexts(manager: Owner, fence: PurgeFence): void {
  textScopeOf(manager).storage.fence = fence;
}

export const fenceOf = (owner: Owner): PurgeFence | undefined => textScopeOf(owner).storage.fence;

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
