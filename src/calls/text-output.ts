import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { tryOrNothing } from '../contracts/errors.js';
import { countValues } from '../support/json/count-values.js';
import { stringifyAtAnyDepth } from '../support/json/deep-json.js';
import { parseInWantedForm, withBigInts } from '../support/json/exact-json.js';

const textsOf = ({ content }: CallToolResult): string[] =>
  content.flatMap((block) => (block.type === 'text' ? block.text : []));

/** The JSON object or list that a result has as text. If it has several, nothing says which is the tool's output. */
export function jsonInText(result: CallToolResult, maxValues: number, wantsBigIntegers?: boolean): unknown {
  const [text, another] = textsOf(result).filter((each) => /^\s*[[{]/.test(each));
  if (text === undefined || another !== undefined) return undefined;
  if (maxValues < text.length && countValues(text, maxValues) > maxValues) return undefined;
  return tryOrNothing(() => parseInWantedForm(text, wantsBigIntegers));
}

/** A result's texts, and its structured content as JSON unless one of them has it. */
export function outputAsText(result: CallToolResult): string[] {
  const { structuredContent: data } = result;
  const texts = textsOf(result);
  if ((data ?? null) === null) return texts;
  const json = stringifyAtAnyDepth(withBigInts(data));
  const compact = (text: string): string => text.replace(/\s+/g, '');
  return texts.map(compact).includes(compact(json)) ? texts : [...texts, json];
}
