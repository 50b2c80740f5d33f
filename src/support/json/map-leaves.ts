// A leaf is a part of a JSON value that is neither an object nor an array. These functions accept any depth.

export type Key = string | number;
type Container = Record<Key, unknown>;

/** Recursion is safe to this depth. Only deeper values are checked for cycles. */
const SHALLOW_DEPTH = 64;

interface Visit {
  readonly source: Container;
  /** `undefined` for an array. */
  readonly keys: readonly string[] | undefined;
  readonly length: number;
  /** The nearest object key above `source`. */
  readonly field: string;
  index: number;
  copy: Container | undefined;
  /** The keys of the leaves that were replaced. */
  replaced: Key[] | undefined;
}

export const isContainer = (value: unknown): value is Container => typeof value === 'object' && value !== null;

/** A fast test of whether `mapLeaves` is needed. It is `true` for any very deep value. */
export function mayHaveLeaf(
  value: unknown,
  matches: (leaf: unknown, holder: object | undefined) => boolean,
  holder?: object,
  depth = 0,
): boolean {
  if (!isContainer(value)) return matches(value, holder);
  if (depth === SHALLOW_DEPTH) return true;
  if (Array.isArray(value)) {
    for (const item of value) if (mayHaveLeaf(item, matches, value, depth + 1)) return true;
  } else {
    for (const key in value) if (mayHaveLeaf(value[key], matches, value, depth + 1)) return true;
  }
  return false;
}

/**
 * Replaces each leaf. Only the objects and arrays in which something changes are copied, and each copy is passed to
 * `onCopy`. `field` is the nearest object key above the leaf.
 */
export function mapLeaves<T>(
  value: T,
  replace: (leaf: unknown, holder: object, key: Key, field: string) => unknown,
  onCopy?: (copy: object, source: object, replaced: readonly Key[] | undefined) => void,
): T {
  const root = visitOf([value] as unknown as Container, '');
  const visits = [root];
  const deepAncestors = new Set<object>();
  while (root.index === 0) {
    const visit = visits.at(-1)!;
    const { source, copy } = visit;
    if (visit.index === visit.length) {
      visits.pop();
      if (visits.length > SHALLOW_DEPTH) deepAncestors.delete(source);
      if (copy) onCopy?.(copy, source, visit.replaced);
      advance(visits.at(-1)!, copy ?? source);
      continue;
    }
    const key = keyOf(visit);
    const part = source[key];
    const field = typeof key === 'string' ? key : visit.field;
    if (isContainer(part)) {
      if (visits.length > SHALLOW_DEPTH) {
        if (deepAncestors.has(part)) throw new TypeError('the value contains itself');
        deepAncestors.add(part);
      }
      visits.push(visitOf(part, field));
    } else if (advance(visit, replace(part, source, key, field))) (visit.replaced ??= []).push(key);
  }
  return (root.copy ?? root.source)[0] as T;
}

function visitOf(source: Container, field: string): Visit {
  const keys = Array.isArray(source) ? undefined : Object.keys(source);
  const length = keys?.length ?? (source.length as number);
  return { source, keys, length, field, index: 0, copy: undefined, replaced: undefined };
}

const keyOf = ({ keys, index }: Visit): Key => keys?.[index] ?? index;

/** Puts `part` in the current place, moves to the next, and says whether that changed anything. */
function advance(visit: Visit, part: unknown): boolean {
  const { source } = visit;
  const key = keyOf(visit);
  visit.index++;
  if (Object.is(part, source[key])) return false;
  visit.copy ??= (Array.isArray(source) ? [...source] : { ...source }) as Container;
  visit.copy[key] = part;
  return true;
}
