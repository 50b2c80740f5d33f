import { tryOrNothing } from '../contracts/errors.js';
import { StepLimit, spend } from '../support/async/step-limit.js';
import { isRecord } from '../support/json/json.js';
import { dialectsFor } from './dialects.js';
import { countUnicodeProperties } from './patterns/compile-cost.js';
import { holdsSchemasByName, JSON_TYPES, jsonTypeOf, listOf, type Schema } from './reading.js';
import { MAX_URI_LENGTH, RefResolver } from './references.js';

// Tells by reading a schema whether Ajv's default class compiles it, as the official 1.x client needs. Compiling takes a
// millisecond for a small schema, and time that is quadratic in the size of one whose references Ajv writes out.

const MAX_STEPS = 1_000_000;
const SUBSCHEMA_STEPS = 30;
const UNICODE_PROPERTY_STEPS = 5000;
/** Ajv recurses through subschemas and references, and overflows the stack at a few hundred levels. */
const MAX_DEPTH = 200;
/** Ajv needs tens of seconds and most of a heap for this many subschemas. */
const MAX_WRITTEN_OUT = 100_000;

const ONE_SCHEMA = [
  'additionalItems',
  'contains',
  'propertyNames',
  'additionalProperties',
  'not',
  'if',
  'then',
  'else',
];
const LISTS = ['allOf', 'anyOf', 'oneOf'];
const MAPS = ['properties', 'patternProperties', 'dependencies'];
const APPLICATORS = new Set([...ONE_SCHEMA, ...LISTS, ...MAPS, 'items']);
const SEARCHED_MAPS = new Set([...MAPS, '$defs', 'definitions']);
const DATA = new Set(['const', 'enum', 'default']);
const NUMBER_KEYWORD = /^((m|exclusiveM)(in|ax)imum|(min|max)(Length|Items|Properties)|multipleOf)$/;
const ANCHOR = /^[a-z_][-a-z0-9._]*$/i;
/** What Ajv's URI library is sure to read as `URL` does. A pointer's keys may have any character. */
const PLAIN_URI = /^(https?:\/\/[a-z0-9.-]+\/|urn:[a-z0-9]+:[\w:.-]+(?=#|$))?[\w./-]*(#|$)/;

const typed = (keywords: readonly string[], ...types: string[]) => keywords.map((keyword) => [keyword, types] as const);
const TYPES_OF_KEYWORD = new Map([
  ...typed(ONE_SCHEMA, 'object', 'boolean'),
  ...typed([...LISTS, 'required', 'enum'], 'array'),
  ...typed(MAPS, 'object'),
  ...typed(['items'], 'object', 'array', 'boolean'),
  ...typed(['$id', '$ref', 'pattern', 'format'], 'string'),
  ...typed(['uniqueItems', 'nullable'], 'boolean'),
]);

/** It is `false` when in doubt, and for a schema that is too large to read quickly or for a client to compile. */
export function isCompilable(root: Schema): boolean {
  return new StepLimit(MAX_STEPS).run(
    () => hasSoundIds(root) && writtenOutSize(root) <= MAX_WRITTEN_OUT,
    () => false,
  );
}

/** The number of subschemas for which Ajv writes code, or `Infinity` if it would throw. */
function writtenOutSize(root: Schema): number {
  const resolver = new RefResolver(root, { ...dialectsFor('draft-07')[0], ignoresSiblingsOfRef: false });
  const patterns = new Set<string>();
  const targets = new Map<Schema, number>([[root, 0]]);
  let references = 0;

  const sizeOfTarget = (schema: Schema, depth: number): number => {
    references++;
    const target = isPlainUri(schema.$ref) ? resolver.strictTargetOf(schema) : undefined;
    if (target === undefined || resolver.walk([target], []).includes(schema)) return Infinity;
    if (typeof target === 'boolean') return 0;
    // Ajv does not find an anchor on the root.
    if (target === root && /#[^/]/.test(String(schema.$ref))) return Infinity;
    const known = targets.get(target);
    if (known !== undefined) return known;
    targets.set(target, 0);
    const referencesBefore = references;
    const size = sizeOf(target, depth + 1);
    // A target with no references of its own is written out at each use. Any other is compiled once.
    if (references === referencesBefore) targets.set(target, size);
    return size;
  };

  const sizeOf = (schema: unknown, depth: number): number => {
    if (!isRecord(schema)) return typeof schema === 'boolean' ? 1 : Infinity;
    spend(SUBSCHEMA_STEPS);
    if (depth > MAX_DEPTH) return Infinity;
    let size = 1;
    for (const [keyword, value] of Object.entries(schema)) {
      if (!isSound(keyword, value, schema, patterns)) return Infinity;
      if (keyword === '$ref') size += sizeOfTarget(schema, depth);
      if (!APPLICATORS.has(keyword)) continue;
      for (const part of holdsSchemasByName(keyword) ? Object.values(value as Schema) : listOf(value))
        size += keyword === 'dependencies' && isTextList(part) ? part.length : sizeOf(part, depth + 1);
    }
    return size;
  };
  return sizeOf(root, 0);
}

function isSound(keyword: string, value: unknown, schema: Schema, patterns: Set<string>): boolean {
  if (value === undefined) return true;
  const types = TYPES_OF_KEYWORD.get(keyword) ?? (NUMBER_KEYWORD.test(keyword) ? ['number'] : undefined);
  if (types && !types.includes(jsonTypeOf(value))) return false;
  switch (keyword) {
    case 'id':
    case '$async':
      return false;
    case 'type':
      return listOf(value).every((type) => JSON_TYPES.has(type));
    case 'nullable':
      return listOf(schema.type).length > 0 && (value === true || !listOf(schema.type).includes('null'));
    case 'enum':
      return (value as unknown[]).length > 0;
    case 'required':
      return isTextList(value);
    case 'pattern':
      return isPattern(value as string, patterns);
    case 'patternProperties':
      return Object.keys(value as Schema).every((source) => isPattern(source, patterns));
    default:
      // The client adds the keywords of ajv-formats, which need a format that has an order.
      if (!/^format(Exclusive)?M(in|ax)imum$/.test(keyword)) return true;
      return typeof value === 'string' && /^(date|time|date-time)$/.test(String(schema.format));
  }
}

function isPattern(source: string, known: Set<string>): boolean {
  if (known.has(source)) return true;
  spend(50 + 10 * source.length + UNICODE_PROPERTY_STEPS * countUnicodeProperties(source));
  if (!tryOrNothing(() => new RegExp(source, 'u'))) return false;
  known.add(source);
  return true;
}

/** Ajv collects ids and anchors under nearly any keyword, and throws if one is malformed or names two schemas. */
function hasSoundIds(root: Schema): boolean {
  const names = new Set<string>();
  // Ajv does not look in a list that it does not know, such as `prefixItems`. The parts of one have no base here.
  const parts: [part: unknown, base: string | undefined][] = [[root, 'schema://document/']];
  let hasHiddenName = false;
  let refersByName = false;
  for (const [part, outerBase] of parts) {
    spend(5);
    if (Array.isArray(part)) for (const item of part) parts.push([item, outerBase]);
    if (!isRecord(part)) continue;
    refersByName ||= typeof part.$ref === 'string' && !/^#(\/|$)/.test(part.$ref);
    hasHiddenName ||= outerBase === undefined && (part.$id ?? part.$anchor ?? part.$dynamicAnchor) !== undefined;
    const base = outerBase && addNames(part, outerBase, names);
    if (base === false) return false;
    for (const [keyword, value] of Object.entries(part)) {
      if (typeof value !== 'object' || DATA.has(keyword)) continue;
      // Ajv takes a keyword such as `constructor` for one of its own.
      if (keyword in Object.prototype) return false;
      if (Array.isArray(value)) parts.push([value, APPLICATORS.has(keyword) ? base : undefined]);
      else parts.push([SEARCHED_MAPS.has(keyword) ? Object.values(value ?? {}) : value, base]);
    }
  }
  return !(hasHiddenName && refersByName);
}

/** Adds the URIs that name a subschema, and gives its base URI. It gives `false` if one is malformed or taken. */
function addNames({ $id, $anchor, $dynamicAnchor }: Schema, outerBase: string, names: Set<string>): string | false {
  const anchors = [$anchor, $dynamicAnchor].filter((anchor) => anchor !== undefined);
  if (!isTextList(anchors) || !anchors.every((anchor) => ANCHOR.test(anchor))) return false;
  if ($id !== undefined && !isPlainUri($id)) return false;
  const id =
    $id === undefined ? outerBase : /^(#|$)/.test($id) ? outerBase + $id : (URL.parse($id, outerBase)?.href ?? $id);
  const [base = ''] = id.split('#');
  const isRoot = names.size === 0;
  for (const uri of [...($id !== undefined || isRoot ? [id] : []), ...anchors.map((anchor) => `${base}#${anchor}`)]) {
    const name = uri.replace(/#\/?$/, '');
    spend(100 + name.length);
    if (names.has(name) || name.length > MAX_URI_LENGTH) return false;
    names.add(name);
  }
  return base;
}

const isTextList = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === 'string');

const isPlainUri = (uri: unknown): uri is string =>
  typeof uri === 'string' &&
  PLAIN_URI.test(uri) &&
  tryOrNothing(() => encodeURI(decodeURIComponent(uri))) !== undefined;
