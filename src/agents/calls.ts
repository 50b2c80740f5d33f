import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { assertNotRounded, repairArguments } from '../schema/repair.js';
import type { Schema } from '../schema/reading.js';
import { parseExactly } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { checkOptions } from '../support/options/check.js';
import type { AdaptedSchema } from './schema/index.js';

export interface ModelCall {
  /** Empty where the provider gives a call no id. */
  readonly toolCallId: string;
  /** The name that the model called: `use_tool_from_server` for a call that goes through that tool. */
  readonly toolName: string;
}

export type CallOptionsSource =
  CallOptions | ((call: ModelCall) => CallOptions | undefined | Promise<CallOptions | undefined>);

/** The adapter's call options, overridden by those of one run. The signal of either aborts the call. */
export async function mergeCallOptions(
  source: CallOptionsSource | undefined,
  call: ModelCall,
  ofRun: CallOptions = {},
): Promise<CallOptions> {
  const ofAdapter = (typeof source === 'function' ? await source(call) : source) ?? {};
  checkOptions('"callOptions"', ofAdapter, REQUEST_RULES);
  const given = [ofAdapter, ofRun].flatMap((each) => Object.entries(each)).filter(([, value]) => value !== undefined);
  return {
    bigIntegers: true,
    ...Object.fromEntries(given),
    ...(ofAdapter.signal && ofRun.signal && { signal: AbortSignal.any([ofAdapter.signal, ofRun.signal]) }),
  };
}

/** A call's arguments, repaired and with aliases undone. `input` is the model's JSON text or an SDK's parse of it. */
export function argumentsFrom(input: unknown, adapted: AdaptedSchema, original: Schema): ToolArguments {
  let given = input ?? {};
  try {
    if (typeof given === 'string') given = parseExactly(given.trim() || '{}') as object;
  } catch (error) {
    throw new PatchbayError('INVALID_ARGUMENTS', `The arguments are not valid JSON: ${messageOf(error)}`);
  }
  if (!isRecord(given)) throw new PatchbayError('INVALID_ARGUMENTS', 'The arguments must be a JSON object.');
  const args = adapted.restore(given);
  if (typeof input !== 'string') assertNotRounded(args, original);
  return repairArguments(args, original);
}
