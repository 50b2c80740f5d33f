import type { AnyObjectSchema } from '@modelcontextprotocol/sdk/server/zod-compat.js';
import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { ErrorObject } from 'ajv';
import type { $ZodRegistry, $ZodType, $ZodTypes } from 'zod/v4/core';
import { describe } from '../../schema/checking/problems.js';
import { isRecord } from '../../support/json/json.js';
import { isContainer } from '../../support/json/map-leaves.js';
import { snapshot } from '../../support/json/snapshot.js';

interface ZodIssue {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** What Zod 3, Zod 4 and Zod Mini have in common. The application's copy of Zod need not be this package's. */
export interface ZodSchema<Parsed = unknown> {
  safeParseAsync(
    value: unknown,
  ): Promise<{ success: true; data: Parsed } | { success: false; error: { issues: readonly ZodIssue[] } }>;
}

/** `type` is any string, since that is what TypeScript infers for a schema in a variable. */
export type ToolSchema = ZodSchema | { readonly type: string; readonly [keyword: string]: unknown };
type Side = 'input' | 'output';

const JSON_FORMS: Record<string, object> = {
  date: { type: 'string', format: 'date-time' },
  bigint: { type: 'integer' },
};

export const isZod = (schema: unknown): schema is ZodSchema =>
  isRecord(schema) && typeof schema.safeParseAsync === 'function';

/** In the words of the errors for a JSON schema, and as short. */
export function describeIssues(issues: readonly ZodIssue[]): string {
  const errors = issues.map(({ path, message }) => ({
    instancePath: path.map((key) => `/${String(key)}`).join(''),
    message,
    params: {},
  }));
  return describe(errors as ErrorObject[]) ?? 'they are invalid';
}

/** The JSON schema to list: of what a Zod schema accepts for `input`, and of what it gives for `output`. */
export async function listedSchema(schema: ToolSchema, side: Side): Promise<Tool['inputSchema']> {
  const converted = isZod(schema) ? await ('_zod' in schema ? fromZod4 : fromZod3)(schema, side) : schema;
  if (holdsZod(converted)) throw new Error(`Its ${side}Schema is JSON with a Zod schema in it. Use z.object().`);
  const listed = snapshot(converted, 'The members', `${side}Schema`);
  // A union or an intersection of objects has no `type`, which MCP requires.
  const parts = [listed.anyOf, listed.oneOf, listed.allOf].flat().filter(isRecord);
  if ([listed, ...parts].every(({ type = 'object' }) => type === 'object')) return { ...listed, type: 'object' };
  throw new Error(`Its ${side}Schema must describe an object.`);
}

const holdsZod = (value: unknown): boolean =>
  isZod(value) || (isContainer(value) && Object.values(value).some(holdsZod));

async function fromZod3(schema: ZodSchema, side: Side): Promise<object> {
  const { toJsonSchemaCompat } = await import('@modelcontextprotocol/sdk/server/zod-json-schema-compat.js');
  return toJsonSchemaCompat(schema as AnyObjectSchema, { pipeStrategy: side });
}

async function fromZod4(schema: ZodSchema, side: Side): Promise<object> {
  const { globalRegistry, toJSONSchema } = await import('zod/v4/core');
  const get = (part: $ZodType & { meta?(): { id?: string } }): object => {
    // An early copy of Zod 4 keeps descriptions in a registry of its own.
    const { id: _id, ...metadata } = part.meta?.() ?? globalRegistry.get(part) ?? {};
    // With its `id`, the whole schema would be listed as a `$ref`, and many hosts read only its `properties`.
    return metadata;
  };
  return toJSONSchema(schema as unknown as $ZodType, {
    io: side,
    metadata: { get } as $ZodRegistry<Record<string, unknown>>,
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => Object.assign(jsonSchema, jsonFormOf(zodSchema, side)),
  });
}

/** For a type that JSON Schema lacks. It throws if no JSON value could be of that type. */
function jsonFormOf({ _zod: { def } }: $ZodTypes, side: Side): object | undefined {
  const form = JSON_FORMS[def.type];
  if (form && (side === 'output' || ('coerce' in def && def.coerce))) return form;
  if (!form && !['map', 'set', 'symbol', 'function', 'nan'].includes(def.type)) return undefined;
  const advice = form ? ` Use z.coerce.${def.type}().` : '';
  throw new Error(`Its ${side}Schema has a z.${def.type}(), which JSON cannot carry.${advice}`);
}

/** Throws if a method's output does not fit a Zod schema. The manager checks it against any other. */
export async function parseOutput(value: unknown, schema: ToolSchema): Promise<unknown> {
  if (!isZod(schema)) return value;
  const outcome = await schema.safeParseAsync(value);
  if (outcome.success) return outcome.data;
  throw new Error(describeIssues(outcome.error.issues));
}
