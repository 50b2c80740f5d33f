type Tenant = string | undefined;

/** Entries by tenant and key, so that no tenant can reach or crowd out another's. */
export class TenantTable<Value, Key = string> {
  readonly #byTenant = new Map<Tenant, Map<Key, Value>>();

  get(tenant: Tenant, key: Key): Value | undefined {
    return this.#byTenant.get(tenant)?.get(key);
  }

  set(tenant: Tenant, key: Key, value: Value): void {
    this.#byTenant.set(tenant, (this.#byTenant.get(tenant) ?? new Map<Key, Value>()).set(key, value));
  }

  delete(tenant: Tenant, key: Key): void {
    const entries = this.#byTenant.get(tenant);
    if (entries?.delete(key) && entries.size === 0) this.#byTenant.delete(tenant);
  }

  count(tenant: Tenant): number {
    return this.#byTenant.get(tenant)?.size ?? 0;
  }

  /** The oldest comes first. */
  of(tenant: Tenant): Iterable<Value> {
    return this.#byTenant.get(tenant)?.values() ?? [];
  }

  all(): Value[] {
    return [...this.#byTenant.values()].flatMap((entries) => [...entries.values()]);
  }
}
