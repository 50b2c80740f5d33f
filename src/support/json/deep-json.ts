// `JSON.parse` takes any depth of nesting, while `JSON.stringify`, `structuredClone` and recursive code overflow the
// stack at a few thousand levels. Nothing here recurses.

/** Far below the depth at which a recursive function fails. */
const MAX_SAFE_DEPTH = 256;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

/** Whether a value is nested too deeply to hand to recursive code. */
export function isDeeplyNested(value: unknown): boolean {
  let level = new Set([value].filter(isObject));
  for (let depth = 0; level.size > 0; depth++) {
    if (depth === MAX_SAFE_DEPTH) return true;
    const parents = level;
    level = new Set();
    for (const parent of parents) for (const part of Object.values(parent)) if (isObject(part)) level.add(part);
  }
  return false;
}

/** Plain data as JSON, at any depth. A `bigint`, `NaN`, an infinity and a list's `undefined` are shown as they are. */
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
    if (!isObject(value) || typeof value.toJSON === 'function') {
      text += prefix + (typeof value === 'string' || isObject(value) ? JSON.stringify(value) : String(value));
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

/** One value of a tree: its parent's place in the list, its key there, and itself, emptied if it has members. */
export type FlatNode = readonly [parent: number, key: string, value: unknown];

/** A tree as a list, in which the root comes first and each parent before its members. */
export function flatten(root: unknown): FlatNode[] {
  const emptied = (value: unknown): unknown => (Array.isArray(value) ? [] : isObject(value) ? {} : value);
  const values = [root];
  const seen = new Set<unknown>();
  const nodes: FlatNode[] = [[0, '', emptied(root)]];
  for (const [parent, value] of values.entries()) {
    if (!isObject(value)) continue;
    if (seen.has(value)) throw new TypeError('The value is not a tree.');
    seen.add(value);
    for (const [key, part] of Object.entries(value)) {
      values.push(part);
      nodes.push([parent, key, emptied(part)]);
    }
  }
  return nodes;
}
