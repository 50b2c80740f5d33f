// Long results by id. They are kept apart from any adapter, since a conversation may make a new one for each turn.

/** A tenant's name, since a pool may replace its manager at any time; or else the manager itself. */
export type Owner = string | object;

const MOST_CHARS_PER_OWNER = 32 * 1024 * 1024;
/** Of all tenants together. A manager's own texts go when it does. */
const MOST_TENANT_CHARS = 4 * MOST_CHARS_PER_OWNER;

/** A map that drops its least recently set entries when they are too large together, but never the latest. */
class BoundedMap<Value> {
  readonly #entries = new Map<string, { value: Value; size: number }>();
  readonly #limit: number;
  size = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get(key: string): Value | undefined {
    return this.#entries.get(key)?.value;
  }

  set(key: string, value: Value, size: number): void {
    this.delete(key);
    this.size += size;
    for (const oldest of this.#entries.keys()) {
      if (this.size <= this.#limit) break;
      this.delete(oldest);
    }
    this.#entries.set(key, { value, size });
  }

  delete(key: string): void {
    this.size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }
}

const byManager = new WeakMap<object, BoundedMap<string>>();
const byTenant = new BoundedMap<BoundedMap<string>>(MOST_TENANT_CHARS);

const keyOf = (owner: Owner): Owner => (owner as { tenant?: string }).tenant ?? owner;

function textsOf(owner: Owner): BoundedMap<string> | undefined {
  const key = keyOf(owner);
  return typeof key === 'string' ? byTenant.get(key) : byManager.get(key);
}

export function keptText(owner: Owner, id: string): string | undefined {
  return textsOf(owner)?.get(id);
}

export function keepText(owner: Owner, id: string, text: string): void {
  const texts = textsOf(owner) ?? new BoundedMap<string>(MOST_CHARS_PER_OWNER);
  texts.set(id, text, text.length);
  const key = keyOf(owner);
  if (typeof key === 'string') byTenant.set(key, texts, texts.size);
  else byManager.set(key, texts);
}

export function forgetTexts(tenant: string): void {
  byTenant.delete(tenant);
}
