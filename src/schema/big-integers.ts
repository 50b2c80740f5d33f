/** The value that each rounded copy was made from. */
const originals = new WeakMap<object, object>();

/** A JSON value with the nearest number for each `bigint`, a type that Ajv does not know. The rest is not copied. */
export function roundBigIntegers<T>(value: T): T {
  if (typeof value === 'bigint') return Number(value) as T;
  if (typeof value !== 'object' || value === null) return value;
  let copy: (T & object) | undefined;
  for (const key of (Array.isArray(value) ? value.keys() : Object.keys(value)) as Iterable<keyof T>) {
    const member = roundBigIntegers(value[key]);
    if (member === value[key]) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as T & object;
    (copy as T)[key] = member;
  }
  if (copy) originals.set(copy, value);
  return copy ?? value;
}

/** A part of a rounded value, as it was before. */
export function unrounded<T extends object>(part: T): T {
  return (originals.get(part) as T | undefined) ?? part;
}
