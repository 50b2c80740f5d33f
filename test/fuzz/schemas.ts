import fc from 'fast-check';

// JSON schemas as servers write them, and as they should not: each keyword mostly has a value of its own kind.

export const names = fc.constantFrom('a', 'b', 'c', 'id', '$ref', '$id', '__proto__', 'constructor', '', 'a/b', 'é');

const junk = fc.constantFrom<unknown>(
  null,
  true,
  false,
  0,
  -1,
  1.5,
  1e308,
  '',
  'a',
  [],
  [1],
  [null],
  [[]],
  {},
  { a: null },
);
const TYPES = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];
const PATTERNS = ['^a', '^(a+)+$', '\\d+', '\\p{L}', '(', '\\-', '(?P<a>b)', '^(?=(a+)+$)', '(a)\\1', '[a-z]{1,900}'];
const IDS = [
  'urn:x:a',
  'urn:a',
  'https://x.invalid/a',
  'https://x.invalid/',
  'a',
  'b/a',
  '#a',
  '#',
  '',
  '%',
  '../a',
  '/a',
];
const POINTERS = [
  '',
  '/',
  '/$defs/a',
  '/$defs/b',
  '/definitions/a',
  '/properties/a',
  '/properties',
  '/items',
  '/allOf/0',
  '/x',
  '/enum/0',
  '/$defs/%',
  'a',
];
const DRAFTS = [
  'http://json-schema.org/draft-04/schema#',
  'http://json-schema.org/draft-07/schema#',
  'https://json-schema.org/draft/2020-12/schema',
];

const mostly = (usual: fc.Arbitrary<unknown>): fc.Arbitrary<unknown> =>
  fc.oneof({ arbitrary: usual, weight: 12 }, { arbitrary: junk, weight: 1 });

const entries = (keywords: string, value: fc.Arbitrary<unknown>): fc.Arbitrary<[string, unknown]> =>
  fc.tuple(fc.constantFrom(...keywords.split(' ')), mostly(value));

const mapOf = (keys: fc.Arbitrary<string>, value: fc.Arbitrary<unknown>): fc.Arbitrary<unknown> =>
  fc.array(fc.tuple(keys, value), { maxLength: 3 }).map((pairs) => Object.fromEntries(pairs));

const references = fc
  .tuple(fc.oneof({ arbitrary: fc.constant(''), weight: 4 }, fc.constantFrom(...IDS)), fc.constantFrom(...POINTERS))
  .map(([uri, pointer]) => (uri && !pointer ? uri : `${uri}#${pointer}`));

const plainKeywords = [
  entries('type', fc.oneof(fc.constantFrom(...TYPES), fc.subarray(TYPES))),
  entries(
    'minimum maximum exclusiveMinimum multipleOf minLength maxItems minProperties',
    fc.integer({ min: -1, max: 5 }),
  ),
  entries('required', fc.array(names, { maxLength: 3 })),
  entries('enum const default examples', fc.array(junk, { maxLength: 3 })),
  entries('pattern', fc.constantFrom(...PATTERNS)),
  entries('uniqueItems nullable', fc.boolean()),
  entries('$ref $ref $ref $dynamicRef', references),
  entries('$id $id id', fc.constantFrom(...IDS)),
  entries(
    '$anchor $dynamicAnchor format formatMaximum title x-mcp-header $async $comment',
    fc.constantFrom('a', 'date', '1'),
  ),
  entries('$schema', fc.constantFrom(...DRAFTS)),
];

function schemasOfDepth(depth: number): fc.Arbitrary<Record<string, unknown>> {
  const keywords = [...plainKeywords];
  if (depth > 0) {
    const part = mostly(schemasOfDepth(depth - 1));
    const members = entries(
      'properties properties $defs $defs definitions dependencies dependentSchemas',
      mapOf(names, part),
    );
    keywords.push(
      members,
      members,
      members,
      entries('patternProperties', mapOf(fc.constantFrom(...PATTERNS), part)),
      entries(
        'items additionalItems additionalProperties unevaluatedProperties contains propertyNames not if then x',
        part,
      ),
      entries('allOf anyOf oneOf prefixItems items', fc.array(part, { maxLength: 3 })),
    );
  }
  return fc.array(fc.oneof(...keywords), { maxLength: 4 }).map((pairs) => Object.fromEntries(pairs));
}

export const schemas = schemasOfDepth(3);
