// `JSON.parse` accepts any depth of nesting, while `JSON.stringify`, `structuredClone` and recursive code overflow the
// stack at a few thousand levels. These functions are safe at any depth.
import { stringifyExactly } from './exact-json.js';
import { isContainer } from './map-leaves.js';

/** Far below the depth at which a recursive function fails. */
const MAX_SAFE_DEPTH = 256;

/**
 * Whether a value has more than `levels` levels of objects and arrays: by default, too many for recursive code.
 * A member for which `isTransparent` is true does not count as a level, though its own members do.
 */
export function isDeeplyNested(
  value: unknown,
  levels = MAX_SAFE_DEPTH,
  isTransparent?: (key: string, member: object) => boolean,
): boolean {
  if (!isContainer(value)) return false;
  if (levels === 0) return true;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const member = value[key];
    if (!isContainer(member)) continue;
    const isTooDeep = isTransparent?.(String(key), member)
      ? Object.values(member).some((child) => isDeeplyNested(child, levels - 1, isTransparent))
      : isDeeplyNested(member, levels - 1, isTransparent);
    if (isTooDeep) return true;
  }
  return false;
}

/** Whether a value has more than `max` members, at all depths together. It stops counting there. */
export function hasMoreValuesThan(value: unknown, max: number): boolean {
  const containers = isContainer(value) ? [value] : [];
  let count = 0;
  for (const container of containers) {
    // `Object.values` takes several times as long on a large object.
    const keys = Array.isArray(container) ? undefined : Object.keys(container);
    const length = keys?.length ?? (container.length as number);
    if ((count += length) > max) return true;
    for (let index = 0; index < length; index++) {
      const member = container[keys?.[index] ?? index];
      if (isContainer(member)) containers.push(member);
    }
  }
  return false;
}

/** `stringifyExactly` for a value that was parsed from JSON, however deep it is. */
export function stringifyAtAnyDepth(value: unknown): string {
  try {
    return stringifyExactly(value);
  } catch {
    return printData(value);
  }
}

/** Prints data like JSON at any depth, for display. A `bigint`, `NaN` and a list's `undefined` stay as they are. */
export function printData(root: unknown): string {
  let text = '';
  const open = new Set<object>();
  const steps: ({ prefix: string; value: unknown } | { closes: object })[] = [{ prefix: '', value: root }];
  for (let step = steps.pop(); step; step = steps.pop()) {
    if ('closes' in step) {
      open.delete(step.closes);
      text += Array.isArray(step.closes) ? ']' : '}';
      continue;
    }
    const { prefix, value } = step;
    if (!isContainer(value) || typeof value.toJSON === 'function') {
      text += prefix + (typeof value === 'string' || isContainer(value) ? JSON.stringify(value) : String(value));
      continue;
    }
    if (open.has(value)) throw new TypeError('The value contains itself.');
    open.add(value);
    text += prefix + (Array.isArray(value) ? '[' : '{');
    steps.push({ closes: value });
    for (const member of membersOf(value).reverse()) steps.push(member);
  }
  return text;
}

function membersOf(parent: object): { prefix: string; value: unknown }[] {
  if (Array.isArray(parent)) return Array.from(parent, (value, index) => ({ prefix: index > 0 ? ',' : '', value }));
  return Object.entries(parent)
    .filter(([, value]) => value !== undefined)
    .map(([key, value], index) => ({ prefix: `${index > 0 ? ',' : ''}${JSON.stringify(key)}:`, value }));
}
