import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { isCompilable } from '../../src/schema/compilable.js';
import { schemas } from '../fuzz/schemas.js';

function compiles(schema: object): boolean {
  try {
    new AjvJsonSchemaValidator().getValidator(schema);
    return true;
  } catch {
    return false;
  }
}

test('the 1.x client compiles every schema that is taken to be compilable', () => {
  // Ajv warns of each unknown format.
  vi.spyOn(console, 'warn').mockImplementation(() => {});
  const taken = fc.sample(schemas, { seed: 24, numRuns: Number(process.env.RUNS ?? 2000) }).filter(isCompilable);
  expect(taken.length).toBeGreaterThan(300);
  expect(taken.filter((schema) => !compiles(schema)).map((schema) => JSON.stringify(schema))).toEqual([]);
});

const tree: z.ZodType = z.object({ id: z.uuid(), mail: z.email().nullable(), children: z.lazy(() => z.array(tree)) });
const item = { type: 'object', properties: { id: { type: 'integer' }, $id: { type: 'string' } } };

test.each([
  z.toJSONSchema(tree),
  z.toJSONSchema(z.object({ a: tree, b: tree, c: z.tuple([z.emoji(), z.iso.datetime()]) }), { reused: 'ref' }),
  {
    $id: 'https://example.com/a.json',
    properties: { a: { $ref: 'b.json' } },
    $defs: { b: { $id: 'b.json', ...item } },
  },
  { $id: 'urn:example:a', properties: { a: { $ref: '#item' } }, $defs: { b: { $anchor: 'item', ...item } } },
  {
    properties: { a: { $ref: '#/$defs/Page%5BItem%5D' }, b: { $ref: '#/$defs/Page[Item]' } },
    $defs: { 'Page[Item]': item },
  },
  {
    properties: { a: { $ref: '#/components/schemas/a', nullable: true, type: 'object' } },
    components: { schemas: { a: item } },
  },
])('ordinary schema %# is compilable', (schema) => {
  expect([compiles(schema), isCompilable(schema)]).toEqual([true, true]);
});
