/** A copy that any JSON library can carry. A `bigint` becomes a string of its digits, since a browser would round it. */
export function asPlainJson(value: object): unknown {
  return JSON.parse(JSON.stringify(value, (_, part: unknown) => (typeof part === 'bigint' ? String(part) : part)));
}

/** Whether a value is plain JSON data at every depth. A request object or a database handle must not reach a page. */
export function isJsonData(value: unknown, parents: readonly object[] = []): boolean {
  if (value === null || ['string', 'boolean', 'bigint'].includes(typeof value) || Number.isFinite(value)) return true;
  if (typeof value !== 'object' || parents.includes(value)) return false;
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  const path = [...parents, value];
  return isPlain && Object.values(value).every((part) => part === undefined || isJsonData(part, path));
}
