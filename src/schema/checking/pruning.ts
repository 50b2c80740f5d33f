import { isRecord } from '../../support/json/json.js';
import type { Ajv, Dialect } from '../dialects.js';
import { APPLICATORS, JSON_TYPES, jsonTypeOf, listOf, requiredOf, type Schema, subschemasAt } from '../reading.js';
import { keysOfFragment, RefResolver } from '../references.js';

// Makes a schema smaller, in place, so that it compiles. The result never refuses a value that the original allows.

const IDENTIFIERS = ['$id', 'id', '$anchor', '$dynamicAnchor', '$recursiveAnchor'];
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef', '$defs', 'definitions'];
/** Without a `type`, only these can refuse `null`. */
const NULL_REFUSERS = ['$ref', 'allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'enum', 'const'];
/** In each pair the second keyword covers what the first does not match, so the first must not be dropped alone. */
const REMAINDERS = new Map([
  ['properties', 'additionalProperties'],
  ['patternProperties', 'additionalProperties'],
  ['prefixItems', 'items'],
]);

/** Drops the keywords that Ajv cannot compile, such as a remote `$ref` or a pattern of another language. */
export function dropUnusableParts(root: Schema, dialect: Dialect, ajv: Ajv, dropsReferences: boolean): void {
  /** The subschemas that allow more values than they did. */
  const widened = new Set<Schema>();
  // A change can remove the target of a pointer, so passes repeat until one changes nothing.
  for (let previous = ''; ; ) {
    const resolver = new RefResolver(root, dialect);
    const parts = resolver.walk([root], APPLICATORS);
    const outline = parts.map((part) => `${widened.has(part)} ${Object.keys(part).join()}`).join('\n');
    if (outline === previous) return;
    previous = outline;
    for (const part of parts.toReversed()) {
      if (part.nullable === true && part.type === undefined) spellOutNullable(part);
      for (const keyword of Object.keys(part)) {
        if (dropsReferences && IDENTIFIERS.includes(keyword)) delete part[keyword];
        else if ((dropsReferences && REFERENCES.includes(keyword)) || !isUsable(part, keyword, ajv, resolver)) {
          for (const dropped of [keyword, REMAINDERS.get(keyword) ?? keyword]) delete part[dropped];
          widened.add(part);
        }
      }
      if (resolver.childrenOf(part, APPLICATORS).some((child) => widened.has(child))) widened.add(part);
      if (widened.has(part)) dropWhatWouldNarrow(part, widened);
    }
  }
}

/** Drops the siblings of a `$ref` that Ajv applies despite `ignoreKeywordsWithRef`. Pointers may lead into the others. */
export function dropSiblingsOfRefs(root: Schema, dialect: Dialect): void {
  for (const part of new RefResolver(root, dialect).walk([root], [...APPLICATORS, '$defs', 'definitions'])) {
    if (typeof part.$ref !== 'string') continue;
    for (const keyword of ['type', 'nullable', ...(part === root ? [] : ['$id', 'id'])]) delete part[keyword];
  }
}

/** Drops the schemas of the properties whose names appear nowhere in a value. */
export function narrowTo(root: Schema, dialect: Dialect, value: unknown): void {
  const needed = new Set<string>();
  const containers = new Set([value]);
  for (const container of containers) {
    if (isRecord(container)) for (const name of Object.keys(container)) needed.add(name);
    for (const member of Object.values(container ?? {})) if (typeof member === 'object') containers.add(member);
  }
  const parts = new RefResolver(root, dialect).walk([root], APPLICATORS);
  for (const part of parts) {
    // A required property's schema may hold its default, and a pointer may lead through any.
    const steps = typeof part.$ref === 'string' ? keysOfFragment(part.$ref) : [];
    for (const name of [...requiredOf(part), ...steps]) needed.add(name);
  }
  for (const part of parts) {
    if (!isRecord(part.properties)) continue;
    part.properties = Object.fromEntries(Object.entries(part.properties).filter(([name]) => needed.has(name)));
  }
}

function isUsable(part: Schema, keyword: string, ajv: Ajv, resolver: RefResolver): boolean {
  const value = part[keyword];
  const definition = Object.hasOwn(ajv.RULES.all, keyword) && ajv.getKeyword(keyword);
  const kinds: readonly string[] = typeof definition === 'object' ? definition.schemaType : [];
  if (kinds.length > 0 && !kinds.includes(jsonTypeOf(value))) return false;
  switch (keyword) {
    case 'type':
      return listOf(value).every((type) => JSON_TYPES.has(type));
    case 'nullable':
      return value === true && part.type !== undefined;
    case 'enum':
      return (value as unknown[]).length > 0;
    case 'pattern':
      return arePatterns([value as string], ajv);
    case 'patternProperties':
      return arePatterns(Object.keys(value as object), ajv);
    case '$ref': {
      // It needs a target, and must not be part of a cycle that consists only of references.
      const target = resolver.targetOf(part);
      return target !== undefined && !resolver.walk([target], []).includes(part);
    }
    default:
      return true;
  }
}

function arePatterns(sources: readonly string[], ajv: Ajv): boolean {
  try {
    for (const source of sources) ajv.opts.code.regExp(source, 'u');
    return true;
  } catch {
    return false;
  }
}

/** Rewrites `nullable` as a union. OpenAPI writes it beside a `$ref`, but Ajv accepts it only beside a `type`. */
function spellOutNullable(part: Schema): void {
  const moved = Object.entries(part).filter(([keyword]) => NULL_REFUSERS.includes(keyword));
  for (const [keyword] of moved) delete part[keyword];
  delete part.nullable;
  part.anyOf = [{ type: 'null' }, Object.fromEntries(moved)];
}

/** Drops keywords such as `not`, under which a subschema that allows more would make its parent allow less. */
function dropWhatWouldNarrow(part: Schema, widened: ReadonlySet<Schema>): void {
  const isWidened = (keyword: string): boolean => subschemasAt(part, [keyword]).some((child) => widened.has(child));
  const dropped = ['unevaluatedProperties', 'unevaluatedItems'];
  if (isWidened('not')) dropped.push('not');
  if (isWidened('if')) dropped.push('if', 'then', 'else');
  if (isWidened('contains')) dropped.push('maxContains');
  if (isWidened('oneOf')) {
    part.allOf = [...(Array.isArray(part.allOf) ? part.allOf : []), { anyOf: part.oneOf }];
    dropped.push('oneOf');
  }
  for (const keyword of dropped) delete part[keyword];
}
