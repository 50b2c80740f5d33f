import { unescape } from 'node:querystring';
import { isRecord } from '../../support/json.js';
import { quoted } from '../../support/text.js';
import { holdsSchemas, mapSubschemas, merged, type Schema, withNote } from './subschemas.js';

/** How many characters of JSON inlining may add. A few definitions that each use the next twice would add billions. */
const MOST_GROWTH = 32_000;
/** How many references may be open at once: each is tried in turn until the schema fits. */
const REFERENCE_DEPTHS = [16, 8, 4, 3, 2, 1];
/** A recursive definition shows once inside itself. */
const MOST_REPEATS = 2;
const MOST_LEVELS = 32;
const CUT_NOTE = '(Nested fields are not shown.)';

class TooLarge extends Error {}

/** A schema with no `$ref`. What a cycle or the size limit cuts off keeps its type alone. */
export function inlineReferences(root: Schema): Schema {
  const resolve = resolverFor(root);
  const budget = JSON.stringify(root).length + MOST_GROWTH;
  for (const depth of REFERENCE_DEPTHS) {
    try {
      return inlineWithin(root, resolve, depth, budget);
    } catch (error) {
      if (!(error instanceof TooLarge)) throw error;
    }
  }
  throw new Error(`its schema grows by more than ${MOST_GROWTH} characters when its $refs are inlined`);
}

function inlineWithin(root: Schema, resolve: (ref: string) => Schema, mostOpen: number, budget: number): Schema {
  const inline = (schema: Schema, open: readonly Schema[], level: number): Schema => {
    const { $ref, $defs: _, definitions: __, ...own } = schema;
    budget -= ownSize(own);
    if (budget < 0) throw new TooLarge();
    const inlined = mapSubschemas(own, (part) => inline(part, open, level + 1));
    if (typeof $ref !== 'string') return inlined;

    const target = resolve($ref);
    const repeats = open.filter((other) => other === target).length + Number(target === root);
    if (repeats < MOST_REPEATS && open.length < mostOpen && level < MOST_LEVELS) {
      return merged([inline(target, [...open, target], level), inlined]);
    }
    const stub = inline({ type: target.type, description: CUT_NOTE }, open, level);
    return withNote({ type: stub.type, ...inlined }, CUT_NOTE);
  };
  return inline(root, [], 0);
}

/** The length of a schema's JSON, without the schemas inside it. */
function ownSize(schema: Schema): number {
  const own = Object.entries(schema).map(([keyword, value]) => {
    if (!holdsSchemas(keyword)) return [keyword, value];
    return [keyword, /properties$|Schemas$/i.test(keyword) && isRecord(value) ? Object.keys(value).join() : 0];
  });
  return JSON.stringify(Object.fromEntries(own)).length;
}

/** Follows JSON pointers, anchors and `$id`s within one schema. Nothing is ever fetched. */
function resolverFor(root: Schema): (ref: string) => Schema {
  let named: Map<string, unknown> | undefined;
  const byName = (name: string): unknown => (named ??= namedParts(root, new Map())).get(name);
  return (ref) => {
    const [base = '', fragment = ''] = ref.split('#');
    let target = base === '' ? root : byName(base);
    if (fragment !== '' && !fragment.startsWith('/')) target &&= byName(`#${fragment}`);
    for (const step of unescape(fragment).split('/').slice(1)) {
      const key = step.replaceAll('~1', '/').replaceAll('~0', '~');
      target = target && Object.hasOwn(target, key) ? (target as Schema)[key] : undefined;
    }
    if (typeof target === 'boolean') return target ? {} : { not: {} };
    if (isRecord(target)) return target;
    throw new Error(`its schema refers to ${quoted(ref)}, which is not a part of it`);
  };
}

function namedParts(value: unknown, found: Map<string, unknown>): Map<string, unknown> {
  if (typeof value !== 'object' || value === null) return found;
  const { $id, $anchor } = value as Schema;
  if (typeof $id === 'string') found.set($id.replace(/#$/, ''), value);
  if (typeof $anchor === 'string') found.set(`#${$anchor}`, value);
  for (const part of Object.values(value)) namedParts(part, found);
  return found;
}
