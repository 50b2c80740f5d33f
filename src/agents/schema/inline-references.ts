import { RefResolver } from '../../schema/references.js';
import { holdsSchemasByName, type Schema } from '../../schema/reading.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import { CUT_NOTE, holdsSchemas, mapSubschemas, merged, withNote } from './transforms.js';

/** How many characters of JSON inlining may add. A few definitions that each use the next twice would add billions. */
const MAX_GROWTH = 32_000;
/** Limits on the nesting of inlined references. Each is tried in turn until the schema fits. */
const REFERENCE_DEPTHS = [16, 8, 4, 3, 2, 1];
/** A recursive definition is inlined once inside itself. */
const MAX_REPEATS = 2;
const MAX_LEVELS = 32;

class SchemaTooLarge extends Error {}

/** A schema with every `$ref` inlined. Where a cycle or the size limit stops that, only the target's type is kept. */
export function inlineReferences(root: Schema): Schema {
  const resolver = new RefResolver(root);
  const budget = stringifyExactly(root).length + MAX_GROWTH;
  for (const depth of REFERENCE_DEPTHS) {
    try {
      return inlineWithin(root, resolver, depth, budget);
    } catch (error) {
      if (!(error instanceof SchemaTooLarge)) throw error;
    }
  }
  throw new Error(`its schema grows by more than ${MAX_GROWTH} characters when its $refs are inlined`);
}

function inlineWithin(root: Schema, resolver: RefResolver, maxOpen: number, budget: number): Schema {
  const inline = (schema: Schema, open: readonly Schema[], level: number): Schema => {
    const { $ref, $defs: _, definitions: __, ...own } = schema;
    budget -= ownSize(own);
    if (budget < 0) throw new SchemaTooLarge();
    const inlined = mapSubschemas(own, (part) => inline(part, open, level + 1));
    if (typeof $ref !== 'string') return inlined;

    const found = resolver.targetOf(schema);
    if (found === undefined) throw new Error(`its schema refers to ${quoted($ref)}, which is not a part of it`);
    const target: Schema = typeof found === 'object' ? found : found ? {} : { not: {} };
    const repeats = open.filter((other) => other === target).length + Number(target === root);
    if (repeats < MAX_REPEATS && open.length < maxOpen && level < MAX_LEVELS) {
      return merged([inline(target, [...open, target], level), inlined]);
    }
    const stub = inline({ type: target.type, description: CUT_NOTE }, open, level);
    return withNote({ type: stub.type, ...inlined }, CUT_NOTE);
  };
  return inline(root, [], 0);
}

function ownSize(schema: Schema): number {
  const own = Object.entries(schema).map(([keyword, value]) => {
    if (!holdsSchemas(keyword)) return [keyword, value];
    return [keyword, holdsSchemasByName(keyword) && isRecord(value) ? Object.keys(value).join() : 0];
  });
  return stringifyExactly(Object.fromEntries(own)).length;
}
