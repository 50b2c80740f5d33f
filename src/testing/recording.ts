// The file of `recordCalls` and `replayCalls`. It is stored, so do not rename its fields.
import type { InterceptedRequest } from '../contracts/calls.js';
import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { withBigInts } from '../support/json/exact-json.js';
import { canonicalJson, isRecord } from '../support/json/json.js';
import { JsonFile, PATH_RULE, pathOf } from '../support/lock-file/json-file.js';
import { LocalValues } from '../support/lock-file/local-values.js';
import { type RequestOrigin, requestOrigins } from '../support/lock-file/testing-hooks.js';
import { findProblem, type Rules, rules } from '../support/options/check.js';

export interface RecordedRequest {
  readonly tenant?: string;
  readonly server: string;
  readonly method: string;
  readonly params: Record<string, unknown>;
}

export interface RecordedError {
  readonly code: ErrorCode;
  readonly message: string;
  /** The server's JSON-RPC error. */
  readonly cause?: { readonly code: number; readonly message: string; readonly data?: unknown };
}

export interface RecordedCall extends RecordedRequest {
  /** How many equal requests began before this one, if any. The file has them in the order in which they ended. */
  readonly repeat?: number;
  readonly result?: Record<string, unknown>;
  readonly error?: RecordedError;
}

const CALL_RULES: Rules<RecordedCall> = {
  tenant: rules.text,
  server: rules.required(rules.text),
  method: rules.required(rules.text),
  params: rules.required(rules.object),
  repeat: rules.count,
  result: rules.object,
  error: rules.nested({ code: rules.required(rules.text), message: rules.required(rules.text), cause: rules.object }),
};

export function recordingAt(location: string | URL): JsonFile {
  if (!PATH_RULE.accepts(location))
    throw new PatchbayError('INVALID_CONFIG', `A recording is given by ${PATH_RULE.expected}.`);
  return new JsonFile(
    { noun: 'recording', version: 1, remedy: 'To make a new one, use recordCalls with a path that has no file.' },
    pathOf(location),
  );
}

export function readCalls(file: JsonFile): RecordedCall[] {
  const { calls } = file.read();
  if (!Array.isArray(calls) || !calls.every(isRecord)) throw file.damaged('it has no list of "calls"');
  for (const [index, call] of calls.entries()) {
    const problem =
      findProblem(call, CALL_RULES)?.text ?? ('result' in call === 'error' in call && 'needs a "result" or an "error"');
    if (problem) throw file.damaged(`call ${index + 1} ${problem}`);
  }
  return calls as unknown as RecordedCall[];
}

/** Without it the secrets are not known, and nothing may be written. */
export function requireOrigin(request: InterceptedRequest): RequestOrigin {
  const origin = request.signal && requestOrigins.get(request.signal);
  if (origin) return origin;
  throw new PatchbayError(
    'INVALID_CONFIG',
    'recordCalls and replayCalls take only the requests that a manager gives to its interceptors.',
  );
}

export const valuesOf = (origin: RequestOrigin): LocalValues => new LocalValues(origin.localSources(), 'all');

/** `_meta` is left out, since it holds what differs in each run, such as a trace's id. */
export function recordedForm(
  { tenant, server, method, params }: InterceptedRequest,
  values: LocalValues,
): RecordedRequest {
  const { _meta, ...rest } = withBigInts(params);
  return { tenant, server, method, params: values.hide(rest) };
}

export const keyOf = ({ tenant, server, method, params }: RecordedRequest): string =>
  canonicalJson({ tenant, server, method, params });
