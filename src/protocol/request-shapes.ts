import type * as Sdk from '@modelcontextprotocol/sdk/types.js';
import type { ZodType } from 'zod';
import { INVALID_PARAMS } from '../contracts/protocol.js';
import { RpcError } from '../rpc/rpc-error.js';
import { inTurn, type WorkOwner } from '../support/async/turns.js';
import { hasMoreValuesThan } from '../support/json/deep-json.js';
import { stringifyExactly, withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import type { Params } from './request.js';

// Checks elicitation and sampling against the SDK's schemas. Those take tens of microseconds for each value under a
// union, so a request is checked part by part, in its tenant's turns.

/** For one field of a form, one message or tool, the rest of a request, or an answer. */
const MAX_PART_VALUES = 10_000;

type ResultSchema = 'ElicitResultSchema' | 'CreateMessageResultSchema' | 'CreateMessageResultWithToolsSchema';
type Part = readonly [schema: ZodType, value: unknown, ...path: (string | number)[]];

/** Imported on first use, since most servers send no requests and the SDK is slow to load. */
const schemas = (): Promise<typeof Sdk> => import('@modelcontextprotocol/sdk/types.js');

export async function checkElicitation(given: Params, owner: WorkOwner): Promise<void> {
  const { ElicitRequestSchema, PrimitiveSchemaDefinitionSchema } = await schemas();
  const params = withBigInts(given);
  const form = params.mode !== 'url' && isRecord(params.requestedSchema) ? params.requestedSchema : {};
  const fields = isRecord(form.properties) ? form.properties : undefined;
  const rest = fields ? { ...params, requestedSchema: { ...form, properties: {} } } : params;
  await check([ElicitRequestSchema, { method: 'elicitation/create', params: rest }], 'elicitation request', owner);
  for (const name of Object.keys(fields ?? {})) {
    const path = ['params', 'requestedSchema', 'properties', name];
    await check([PrimitiveSchemaDefinitionSchema, fields?.[name], ...path], 'elicitation request', owner);
  }
}

export async function checkSampling(given: Params, owner: WorkOwner): Promise<void> {
  const { CreateMessageRequestSchema, SamplingMessageSchema, ToolSchema } = await schemas();
  const params = withBigInts(given);
  const lists = Object.entries({ messages: SamplingMessageSchema, tools: ToolSchema }).filter(([name]) =>
    Array.isArray(params[name]),
  );
  const rest = { ...params, ...Object.fromEntries(lists.map(([name]) => [name, []])) };
  await check(
    [CreateMessageRequestSchema, { method: 'sampling/createMessage', params: rest }],
    'sampling request',
    owner,
  );
  for (const [name, schema] of lists) {
    for (const [index, item] of (params[name] as unknown[]).entries())
      await check([schema, item, 'params', name, index], 'sampling request', owner);
  }
}

export async function checkResult(
  schema: ResultSchema,
  result: unknown,
  what: string,
  owner: WorkOwner,
): Promise<void> {
  await check([(await schemas())[schema], result], what, owner);
}

/** Only validates. The parsed value is not used, since it lacks the members that the SDK does not know. */
function check([schema, value, ...path]: Part, what: string, owner: WorkOwner): void | Promise<void> {
  const invalid = (...problem: PropertyKey[]): RpcError =>
    new RpcError(INVALID_PARAMS, `Invalid ${what}: ${[...path, ...problem].join(': ')}`);
  return inTurn(owner, () => {
    if (hasMoreValuesThan(value, MAX_PART_VALUES)) throw invalid(`it has more than ${MAX_PART_VALUES} JSON values`);
    const [issue] = schema.safeParse(JSON.parse(stringifyExactly(value ?? null))).error?.issues ?? [];
    if (issue) throw invalid(...issue.path, issue.message);
  });
}
