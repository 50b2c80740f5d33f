import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { tryOrNothing } from '../contracts/errors.js';
import { countValues } from '../support/json/count-values.js';
import { stringifyAtAnyDepth } from '../support/json/deep-json.js';
import { parseInWantedForm, withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { OUTPUT_MISMATCH_KEY } from '../support/mcp/output-mismatch.js';

const textsOf = ({ content }: CallToolResult): string[] =>
  content.flatMap((block) => (block.type === 'text' ? block.text : []));

/** The JSON object or list that a result has as text. If it has several, nothing says which is the tool's output. */
export function jsonInText(result: CallToolResult, maxValues: number, wantsBigIntegers?: boolean): unknown {
  const [text, another] = textsOf(result).filter((each) => /^\s*[[{]/.test(each));
  if (text === undefined || another !== undefined) return undefined;
  if (maxValues < text.length && countValues(text, maxValues) > maxValues) return undefined;
  return tryOrNothing(() => parseInWantedForm(text, wantsBigIntegers));
}

/**
 * A result that does not fit its tool's `outputSchema`, with its data as text only. It is no error, since a model would
 * then run the tool again.
 */
export function withMismatch(result: CallToolResult, mismatch: string): CallToolResult {
  const { structuredContent: data, content, _meta, ...rest } = result;
  const json = (data ?? null) === null ? undefined : stringifyAtAnyDepth(withBigInts(data));
  const compact = (text: string): string => text.replace(/\s+/g, '');
  const isMissing = json !== undefined && !textsOf(result).map(compact).includes(compact(json));
  const added = [...(isMissing ? [json] : []), `[${mismatch} Do not repeat the call for that.]`];
  return {
    ...rest,
    content: [...content, ...added.map((text) => ({ type: 'text' as const, text }))],
    _meta: { ...(isRecord(_meta) && _meta), [OUTPUT_MISMATCH_KEY]: mismatch },
  };
}
