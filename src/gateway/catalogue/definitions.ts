import {
  PromptSchema,
  type Resource,
  ResourceSchema,
  type ResourceTemplate,
  ResourceTemplateSchema,
  type Tool,
  ToolSchema,
} from '@modelcontextprotocol/sdk/types.js';
import type { ZodType } from 'zod';
import type { RegisteredPrompt, RegisteredTool } from '../../contracts/events.js';
import { isCompilable } from '../../schema/compilable.js';
import { dialectsFor } from '../../schema/dialects.js';
import { APPLICATORS, type Schema } from '../../schema/reading.js';
import { RefResolver } from '../../schema/references.js';
import { withBigInts, withNearestNumbers } from '../../support/json/exact-json.js';
import { copyJson, isRecord } from '../../support/json/json.js';

// Definitions as a client is shown them. The official clients reject a whole list if one item fails their schema,
// which here would hide every server's tools, so the fields that would fail are left out.

/** Caches by identity, since an unchanged definition is the same object. `show` gets large integers as `bigint`. */
function memoized<Given extends object, Shown>(show: (given: Given) => Shown): (given: Given) => Shown {
  const shown = new WeakMap<Given, Shown>();
  return (given) => {
    if (!shown.has(given)) shown.set(given, show(withBigInts(given)));
    return shown.get(given) as Shown;
  };
}

const wrappers = new WeakMap<Schema, Tool['outputSchema']>();

export const shownTool = memoized((registered: RegisteredTool): Tool => {
  const {
    server: _server,
    originalName: _name,
    exampleQueries: _examples,
    inputSchema,
    outputSchema,
    ...rest
  } = registered;
  // The 1.x client compiles each output schema when it lists tools, and throws if one does not compile.
  const output = outputSchema && isCompilable(outputSchema) && withObjectProperties(outputSchema);
  // Made now, since this runs in slices and `forHandshakeEra` does not.
  if (output && output.type !== 'object') wrappers.set(output, wrapped(output));
  return {
    inputSchema: { type: 'object' },
    ...withoutFaults<object>(ToolSchema, { ...rest, inputSchema: withObjectProperties(inputSchema) }),
    ...(output && { outputSchema: output }),
  } as Tool;
});

/** Up to protocol 2025-11-25, structured content must be an object, so any other type is wrapped as `{ result }`. */
export function forHandshakeEra(tool: Tool): Tool {
  const { outputSchema } = tool;
  if (!outputSchema || !needsWrapping(outputSchema)) return tool;
  return { ...tool, outputSchema: wrappers.get(outputSchema) ?? wrapped(outputSchema) };
}

export function needsWrapping(outputSchema: Tool['outputSchema']): boolean {
  return outputSchema !== undefined && outputSchema.type !== 'object';
}

/** Nests a schema under `result`, and rewrites each `$ref` that would then point elsewhere. */
function wrapped({ $schema, ...given }: Schema): Tool['outputSchema'] {
  const result = copyJson(given);
  const wrapper = { $schema, type: 'object' as const, properties: { result }, required: ['result'] };
  // Ajv takes an `$id` as the base of references even beside a `$ref`, where draft-07 ignores it.
  if (typeof result.$id === 'string' && !result.$id.startsWith('#')) return wrapper;
  const [before, after] = [new RefResolver(result, dialectsFor($schema)[0]), new RefResolver(wrapper)];
  for (const schema of before.walk([result], [...APPLICATORS, '$defs', 'definitions'])) {
    if (before.targetOf(schema) !== after.targetOf(schema))
      schema.$ref = String(schema.$ref).replace(/^#?(\/$)?/, '#/properties/result');
  }
  return wrapper;
}

export const shownPrompt = memoized(({ server: _server, originalName: _name, ...prompt }: RegisteredPrompt) =>
  withoutFaults(PromptSchema, prompt),
);
export const shownResource = memoized((resource: Resource) => withoutFaults(ResourceSchema, resource));
export const shownTemplate = memoized((template: ResourceTemplate) => withoutFaults(ResourceTemplateSchema, template));

export function withoutFaults<Holder extends object>(schema: ZodType, fields: Holder): Holder {
  const faulty = new Set(schema.safeParse(withNearestNumbers(fields)).error?.issues.map(({ path }) => path[0]));
  return Object.fromEntries(Object.entries(fields).filter(([field]) => !faulty.has(field))) as Holder;
}

/** `true` and `false` are schemas, but the 1.x client takes only an object for a property. */
function withObjectProperties(schema: Schema): Schema {
  if (!isRecord(schema.properties)) return schema;
  const properties = Object.entries(schema.properties).map(([name, part]) => [
    name,
    isRecord(part) ? part : part === false ? { not: {} } : {},
  ]);
  return { ...schema, properties: Object.fromEntries(properties) };
}
