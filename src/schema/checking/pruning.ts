import type { default as AjvCore } from 'ajv/dist/core.js';
import { isRecord } from '../../support/json/json.js';
import { Pattern } from '../patterns/pattern.js';
import { requiredOf, resolverFor, type Schema } from '../reading.js';
import { namedSubschemasAt, pointerKeys, subschemasAt } from '../subschemas.js';

// Ways to make a schema smaller, in place, so that it compiles. None makes it refuse a value that it allowed.

const APPLICATORS = [
  ...['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'propertyNames', 'additionalProperties', 'contains'],
  ...['items', 'prefixItems', 'additionalItems', 'unevaluatedProperties', 'unevaluatedItems'],
];
const NAMED_APPLICATORS = ['properties', 'patternProperties', 'dependentSchemas', 'dependencies'];
const TYPES = new Set<unknown>(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);
const IDENTIFIERS = ['$id', 'id', '$anchor', '$dynamicAnchor', '$recursiveAnchor'];
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef', '$defs', 'definitions'];
/** Without a `type`, only these can refuse `null`. */
const NULL_REFUSERS = ['$ref', 'allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'enum', 'const'];
/** Keywords that cover whatever another leaves, and so would refuse more without it. */
const REMAINDERS = new Map([
  ['properties', 'additionalProperties'],
  ['patternProperties', 'additionalProperties'],
  ['prefixItems', 'items'],
]);

/** Drops the keywords that Ajv cannot compile, such as a remote `$ref` or a pattern of another language. */
export function dropUnusableParts(root: Schema, ajv: AjvCore.default, dropsReferences: boolean): void {
  /** The parts that allow more than they did. */
  const widened = new Set<Schema>();
  const drop = (part: Schema, keyword: string | undefined): void => {
    if (keyword === undefined || !(keyword in part)) return;
    delete part[keyword];
    widened.add(part);
  };
  // Each change can leave a pointer without its target, so it goes on until nothing changes.
  for (let before = '', now = outline(root, widened); now !== before; [before, now] = [now, outline(root, widened)]) {
    const targetOf = targetFinder(root);
    for (const part of partsOf(root, targetOf).toReversed()) {
      if (part.nullable === true && part.type === undefined) spellOutNullable(part);
      for (const keyword of Object.keys(part)) {
        if (dropsReferences && IDENTIFIERS.includes(keyword)) delete part[keyword];
        else if ((dropsReferences && REFERENCES.includes(keyword)) || !isUsable(part, keyword, ajv, targetOf)) {
          drop(part, keyword);
          drop(part, REMAINDERS.get(keyword));
        }
      }
      if (childrenOf(part, targetOf).some((child) => widened.has(child))) widened.add(part);
      if (widened.has(part)) dropWhatWouldNarrow(part, widened);
    }
  }
}

/** Drops the schemas of the properties that a value has nowhere. */
export function narrowTo(root: Schema, value: unknown): void {
  const needed = new Set<string>();
  const containers = new Set([value]);
  for (const container of containers) {
    if (isRecord(container)) for (const name of Object.keys(container)) needed.add(name);
    for (const member of Object.values(container ?? {})) if (typeof member === 'object') containers.add(member);
  }
  const parts = partsOf(root, targetFinder(root));
  for (const part of parts) {
    // A required property's schema may hold its default, and a pointer may lead through any.
    const steps = typeof part.$ref === 'string' ? pointerKeys(part.$ref) : [];
    for (const name of [...requiredOf(part), ...steps]) needed.add(name);
  }
  for (const part of parts) {
    if (!isRecord(part.properties)) continue;
    part.properties = Object.fromEntries(Object.entries(part.properties).filter(([name]) => needed.has(name)));
  }
}

type TargetFinder = (part: Schema) => Schema | undefined;

function targetFinder(root: Schema): TargetFinder {
  const resolve = resolverFor(root);
  return ({ $ref }) => (typeof $ref === 'string' ? orNothing(() => resolve($ref)) : undefined);
}

function childrenOf(part: Schema, targetOf: TargetFinder): Schema[] {
  return [targetOf(part) ?? [], subschemasAt(part, APPLICATORS), namedSubschemasAt(part, NAMED_APPLICATORS)].flat();
}

/** The schemas that can apply to a value or to something in it, the outer ones first. */
function partsOf(root: Schema, targetOf: TargetFinder): Schema[] {
  const parts = new Set([root]);
  for (const part of parts) for (const child of childrenOf(part, targetOf)) parts.add(child);
  return [...parts];
}

/** A text that differs after any change. */
function outline(root: Schema, widened: ReadonlySet<Schema>): string {
  return partsOf(root, targetFinder(root))
    .map((part) => `${widened.has(part)} ${Object.keys(part).join()}`)
    .join('\n');
}

function isUsable(part: Schema, keyword: string, ajv: AjvCore.default, targetOf: TargetFinder): boolean {
  const value = part[keyword];
  const definition = Object.hasOwn(ajv.RULES.all, keyword) && ajv.getKeyword(keyword);
  const kinds: readonly string[] = typeof definition === 'object' ? definition.schemaType : [];
  if (kinds.length > 0 && !kinds.includes(kindOf(value))) return false;
  switch (keyword) {
    case 'type':
      return [value].flat().every((type) => TYPES.has(type));
    case 'nullable':
      return value === true && part.type !== undefined;
    case 'enum':
      return (value as unknown[]).length > 0;
    case 'pattern':
      return isPattern(value as string);
    case 'patternProperties':
      return Object.keys(value as object).every(isPattern);
    case '$ref':
      return leadsSomewhere(part, targetOf);
    default:
      return true;
  }
}

function kindOf(value: unknown): string {
  if (typeof value === 'bigint') return 'number';
  return Array.isArray(value) ? 'array' : value === null ? 'null' : typeof value;
}

const isPattern = (source: string): boolean => orNothing(() => new Pattern(source)) !== undefined;

/** Whether a `$ref` has a target, and is no link in a ring of references. */
function leadsSomewhere(part: Schema, targetOf: TargetFinder): boolean {
  const chain = new Set<Schema | undefined>([targetOf(part)]);
  for (const link of chain) if (link?.$ref !== undefined) chain.add(targetOf(link) ?? {});
  return !chain.has(undefined) && !chain.has(part);
}

/** OpenAPI writes `nullable` beside a reference, and Ajv takes it only beside a `type`. */
function spellOutNullable(part: Schema): void {
  const moved = Object.entries(part).filter(([keyword]) => NULL_REFUSERS.includes(keyword));
  for (const [keyword] of moved) delete part[keyword];
  delete part.nullable;
  part.anyOf = [{ type: 'null' }, Object.fromEntries(moved)];
}

/** Where a subschema that allows more would make its parent allow less. */
function dropWhatWouldNarrow(part: Schema, widened: ReadonlySet<Schema>): void {
  const isWidened = (keyword: string): boolean => subschemasAt(part, [keyword]).some((child) => widened.has(child));
  const dropped = [
    ...['unevaluatedProperties', 'unevaluatedItems'],
    ...(isWidened('not') ? ['not'] : []),
    ...(isWidened('if') ? ['if', 'then', 'else'] : []),
    ...(isWidened('contains') ? ['maxContains'] : []),
  ];
  if (isWidened('oneOf')) {
    part.allOf = [...(Array.isArray(part.allOf) ? part.allOf : []), { anyOf: part.oneOf }];
    dropped.push('oneOf');
  }
  for (const keyword of dropped) delete part[keyword];
}

function orNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
