import { createContext, Script } from 'node:vm';

/** From this many on, references can make a check take exponential time even with no cycle. */
const MANY_REFERENCES = 12;

/** Both are JSON pointers that end with a slash. */
interface Reference {
  readonly from: string;
  readonly to: string;
}

/** Whether a check against a server's schema could take far longer than reading the value. */
export function mayRunAway(schema: object): boolean {
  if (/"pattern":"|"patternProperties":|"uniqueItems":true/.test(JSON.stringify(schema))) return true;
  const references = referencesIn(schema, '#/');
  return references.length >= MANY_REFERENCES || hasCycle(references);
}

function referencesIn(schema: object, from: string): Reference[] {
  return Object.entries(schema).flatMap(([key, value]: [string, unknown]) => {
    if (typeof value === 'object' && value !== null) return referencesIn(value, `${from}${key}/`);
    if (typeof value !== 'string' || !/^\$(?:r|dynamicR|recursiveR)ef$/.test(key)) return [];
    // Any but a plain pointer may lead anywhere, and so is taken to lead to the root.
    return { from, to: /^#\/[^~%]+$/.test(value) ? `${value}/` : '#/' };
  });
}

/** Takes away the references that lead to no other, for as long as there are any. */
function hasCycle(references: readonly Reference[]): boolean {
  const leadingOn = references.filter(({ to }) => references.some(({ from }) => from.startsWith(to)));
  return leadingOn.length > 0 && (leadingOn.length === references.length || hasCycle(leadingOn));
}

let sandbox: { script: Script; context: { work?: () => unknown } } | undefined;

/** A server's pattern could backtrack for hours and freeze the host. Only `vm` can interrupt one. */
export function withinTimeLimit<T>(work: () => T, timeout: number): T {
  sandbox ??= { script: new Script('work()'), context: createContext({}) };
  const { script, context } = sandbox;
  context.work = work;
  try {
    return script.runInContext(context, { timeout }) as T;
  } finally {
    context.work = undefined;
  }
}
