import { randomUUID } from 'node:crypto';
import type {
  ClientCapabilities,
  CreateMessageRequest,
  ElicitRequest,
  SamplingMessage,
} from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ClientFeatures, HandlerContext } from '../contracts/handlers.js';
import {
  INVALID_PARAMS,
  MAX_OPEN_INPUT_REQUESTS,
  METHOD_NOT_FOUND,
  MISSING_CAPABILITY,
} from '../contracts/protocol.js';
import { RpcError } from '../rpc/rpc-error.js';
import { untilAborted } from '../support/async/waiting.js';
import { inWantedForm, isIntegerDigits, withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { type Caller, type Params, runAs } from './request.js';
import { checkElicitation, checkResult, checkSampling } from './request-shapes.js';
import type { SessionContext } from './session.js';

/** The manager's handlers, and the server on whose behalf they are called. */
export type HandlerScope = Pick<SessionContext, 'transport' | 'features'>;

/** A server's request, sent as a message or under `key` in a result's `inputRequests`. */
export interface ServerRequest {
  readonly method?: unknown;
  readonly params?: unknown;
  readonly key?: string;
}

/** The client capabilities to declare. By default, only those that have a handler. */
export function capabilitiesOf(features: ClientFeatures, options: RequestOptions = {}): ClientCapabilities {
  const { onElicitation, onSampling, samplingTools, roots, extensions } = features;
  return (
    options.capabilities ??
    features.capabilities ?? {
      ...((options.onElicitation ?? onElicitation) && { elicitation: { form: { applyDefaults: true }, url: {} } }),
      ...((options.onSampling ?? onSampling) && { sampling: samplingTools ? { tools: {} } : {} }),
      ...((options.roots ?? roots) && { roots: { listChanged: true } }),
      ...(extensions && { extensions }),
    }
  );
}

/** Whether these capabilities allow elicitation in this mode. An `elicitation` that names no mode allows forms. */
export function canElicit({ elicitation }: ClientCapabilities, mode: 'form' | 'url'): boolean {
  return Boolean(elicitation && (elicitation[mode] ?? (mode === 'form' && !elicitation.url)));
}

/** The requests that a 2026-07-28 server puts in a result or a task, by their keys. */
export function inputRequestsIn({ inputRequests }: Params): Map<string, ServerRequest> {
  const entries = Object.entries(isRecord(inputRequests) ? inputRequests : {});
  if (entries.length > MAX_OPEN_INPUT_REQUESTS) {
    throw new PatchbayError('TOO_LARGE', `It has more than ${MAX_OPEN_INPUT_REQUESTS} input requests at once.`);
  }
  return new Map(entries.map(([key, request]) => [key, { ...(request as Params), key }]));
}

/** Answers a server's request with the owner's handler, or else the manager's. A refusal is an `RpcError`. */
export async function answer(
  { method, params: given, key }: ServerRequest,
  owner: Caller | undefined,
  { features, transport }: HandlerScope,
  signal: AbortSignal,
): Promise<Params> {
  const params = isRecord(given) ? inWantedForm(given, owner?.wantsBigIntegers) : {};
  const options = owner?.options ?? {};
  const capabilities = capabilitiesOf(features, options);
  const tenant = owner?.tenant ?? transport.tenant;
  const host = owner?.host ?? (transport.isShared ? undefined : transport.host);
  const known = Object.entries({ tenant, host, context: options.context, key }).filter(
    ([, value]) => value !== undefined,
  );
  const context: HandlerContext = { server: transport.name, signal, ...Object.fromEntries(known) };
  const turn = { caller: { tenant }, signal };
  const ask = async <T>(handle: () => T | Promise<T>): Promise<T> => {
    signal.throwIfAborted();
    return untilAborted(Promise.resolve(runAs(owner, handle)), signal);
  };

  if (method === 'roots/list') {
    const roots = options.roots ?? features.roots;
    if (!roots || !capabilities.roots) throw missingCapability({ roots: {} });
    return { roots: [...(typeof roots === 'function' ? await ask(() => roots(context)) : roots)] };
  }
  if (method === 'elicitation/create') {
    const handler = options.onElicitation ?? features.onElicitation;
    const mode = params.mode === 'url' ? 'url' : 'form';
    if (!handler || !canElicit(capabilities, mode)) throw missingCapability({ elicitation: { [mode]: {} } });
    // Handlers see the same fields in both eras, though 2026-07-28 has no use for the id.
    const elicitation = { mode, ...(mode === 'url' && { elicitationId: randomUUID() }), ...params };
    await checkElicitation(elicitation, turn);
    // Handlers open the URL, and another scheme could run a script or a local program.
    if (mode === 'url' && !/^https?:\/\//i.test(String(params.url))) {
      throw new RpcError(INVALID_PARAMS, 'Invalid elicitation request: its URL must start with https:// or http://');
    }
    const filled = await ask(() => handler(elicitation as ElicitRequest['params'], context));
    const answered = withoutCleared(filled);
    await checkResult('ElicitResultSchema', answered, 'elicitation result', turn);
    const result = mode === 'form' ? withIntegers(answered, params.requestedSchema) : answered;
    // A caller that gives `capabilities` relays for another client, which applies defaults itself.
    const isRelayed = (options.capabilities ?? features.capabilities) !== undefined;
    const takesDefaults = mode === 'form' && result.action === 'accept' && !isRelayed;
    return takesDefaults ? withDefaults(result, withBigInts(params.requestedSchema), filled.content) : result;
  }
  if (method === 'sampling/createMessage') {
    const handler = options.onSampling ?? features.onSampling;
    const hasTools = params.tools !== undefined || params.toolChoice !== undefined;
    if (!handler || !capabilities.sampling || (hasTools && !capabilities.sampling.tools)) {
      throw missingCapability({ sampling: hasTools ? { tools: {} } : {} });
    }
    await checkSampling(params, turn);
    const request = params as CreateMessageRequest['params'];
    checkToolResults(request.messages);
    const result = await ask<Params>(() => handler(request, context));
    const schema = hasTools ? 'CreateMessageResultWithToolsSchema' : 'CreateMessageResultSchema';
    await checkResult(schema, result, 'sampling result', turn);
    return result;
  }
  throw new RpcError(METHOD_NOT_FOUND, `This client does not answer ${quoted(String(method))}.`);
}

function missingCapability(requiredCapabilities: Params): RpcError {
  const message = `The client does not declare the required capability ${JSON.stringify(requiredCapabilities)}.`;
  return new RpcError(MISSING_CAPABILITY, message, { requiredCapabilities });
}

/** A handler gets a large integer as a string of its digits, and may answer a numeric field with that. */
function withIntegers(result: Params, schema: unknown): Params {
  const { properties } = schema as { properties: Record<string, Params | undefined> };
  const given = Object.entries(result.content ?? {});
  if (!given.some(([, value]) => isIntegerDigits(value))) return result;
  const exact = given.map(([name, value]) => {
    const isNumeric = properties[name]?.type === 'integer' || properties[name]?.type === 'number';
    return [name, isNumeric && isIntegerDigits(value) ? BigInt(value) : value];
  });
  return { ...result, content: Object.fromEntries(exact) };
}

/** A field that is `null` has been cleared. The protocol has no such value, so it is left out. */
function withoutCleared(answer: Params): Params {
  const fields = Object.entries(answer?.content ?? {});
  const kept = fields.filter(([, value]) => value !== null);
  return kept.length === fields.length ? answer : { ...answer, content: Object.fromEntries(kept) };
}

/** Adds the form's defaults for the fields that an answer leaves out, except those that are `null` in `filled`. */
function withDefaults(result: Params, schema: unknown, filled: Params | undefined): Params {
  const fields = Object.entries((schema as { properties: Record<string, Params> }).properties);
  const given = Object.entries(result.content ?? {}).filter(([, value]) => value !== undefined);
  const defaults = fields.flatMap(([name, field]) =>
    'default' in field && filled?.[name] !== null ? [[name, field.default]] : [],
  );
  return defaults.length === 0 ? result : { ...result, content: Object.fromEntries([...given, ...defaults, ...given]) };
}

/** Model providers require that each tool use is answered by the next message, which holds nothing else. */
function checkToolResults(messages: readonly SamplingMessage[]): void {
  const invalid = (problem: string): RpcError => new RpcError(INVALID_PARAMS, `Invalid sampling request: ${problem}`);
  let uses: string[] = [];
  for (const blocks of [...messages.map(({ content }) => [content].flat()), []]) {
    const results = blocks.flatMap((block) => (block.type === 'tool_result' ? block.toolUseId : []));
    if (results.length > 0 && results.length < blocks.length)
      throw invalid('tool results are mixed with other content');
    const answered = new Set(results);
    const unanswered = uses.find((id) => !answered.has(id));
    if (unanswered !== undefined) throw invalid(`the tool use ${quoted(unanswered)} has no result`);
    uses = blocks.flatMap((block) => (block.type === 'tool_use' ? block.id : []));
  }
}
