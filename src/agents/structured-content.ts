import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { isDeeplyNested, printData } from '../support/json/deep-json.js';
import { parsedOrText, stringifyExactly, withDigits } from '../support/json/exact-json.js';
import { isRecord, mapStrings } from '../support/json/json.js';

/** The shortest text that is searched for. A shorter one may occur inside another by chance. */
const LONG_CHARS = 64;
/** Each search scans the whole text, so their number is bounded. */
const MAX_SCANS = 20;
const REPEATED = '[as above]';

/**
 * The JSON of a result's structured content, or `undefined` if the content blocks already contain all of it. A server
 * should repeat it as text, but many give only a summary. A long string that the blocks do contain, such as an image's
 * data, is replaced with a marker.
 */
export function unrepeatedJson(structured: unknown, blocks: readonly unknown[]): string | undefined {
  if ((structured ?? null) === null) return undefined;
  const strings = new Set<string>();
  mapStrings(blocks, (text) => (strings.add(text), text));
  const texts = blocks.flatMap((block) => (isRecord(block) && typeof block.text === 'string' ? block.text : []));
  const whole = texts.join('\n');

  // Server SDKs wrap a result that is not an object as `{ result }` or `{ content }`.
  const members = isRecord(structured) ? Object.values(structured) : [];
  const values = [structured, ...(members.length === 1 ? members : [])].map(withDigits);
  const parsed = texts.map((text) => withDigits(valueOf(text)));
  const said = [...parsed, parsed, ...texts, texts, whole, blocks];
  if (values.some((value) => said.some((other) => isDeepStrictEqual(value, other)))) return undefined;
  const json = stringifyExactly(structured);
  const compact = (text: string): string => text.replace(/\s+/g, '');
  if (blocks.length > 0 && (json === '{}' || (isRecord(structured) && compact(whole).includes(compact(json))))) {
    return undefined;
  }

  let scans = 0;
  const isRepeated = (text: string): boolean =>
    text.length >= LONG_CHARS && (strings.has(text) || (scans++ < MAX_SCANS && whole.includes(text)));
  const rest = mapStrings(structured, (text) => (isRepeated(text) ? REPEATED : text));
  return rest === structured ? json : stringifyExactly(rest);
}

function valueOf(text: string): unknown {
  const value = parsedOrText(text);
  return isDeeplyNested(value) ? text : value;
}

/** Replaces deeply nested parts of a result with JSON text, since a framework would overflow its stack on them. */
export function withoutDeepParts(result: CallToolResult): CallToolResult {
  if (!isDeeplyNested(result)) return result;
  const asText = (part: unknown): unknown => ({ type: 'text', text: printData(part) });
  const { content, ...members } = result;
  const blocks = [content ?? []].flat().map((block) => (isDeeplyNested(block) ? asText(block) : block));
  if (isDeeplyNested(members.structuredContent)) blocks.push(asText(members.structuredContent));
  const shallow = Object.entries(members).filter(([, part]) => !isDeeplyNested(part));
  return { ...Object.fromEntries(shallow), content: blocks as CallToolResult['content'] };
}
