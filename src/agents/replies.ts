import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { stringifyExactly } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { type MediaAllowance, omissionNote } from './media/allowance.js';
import { decodeMedia, inspectMedia } from './media/inspect.js';
import type { ResultPages } from './result-pages.js';
import { unrepeatedJson } from './structured-content.js';

const MAX_MEDIA = 20;
/** Bounds the work for a result that holds many files which cannot be sent. */
const MAX_INSPECTIONS = 2 * MAX_MEDIA;
const UNKNOWN_TYPE = 'application/octet-stream';

type TextPart = { type: 'text'; text: string };
export type MediaPart = { type: 'media'; mimeType: string /** Base64. */; data: string };
export type ReplyPart = TextPart | MediaPart;

/** A tool result in the form that a model is shown. It has at least one part, and an error has only text. */
export interface ModelReply {
  readonly parts: readonly ReplyPart[];
  readonly isError: boolean;
}

interface ReplyLimits {
  readonly pages: ResultPages;
  readonly maxMediaBytes: number;
  /** The results of one turn share it. */
  readonly allowance: MediaAllowance;
}

export const isText = (part: ReplyPart): part is TextPart => part.type === 'text';
export const isMedia = (part: ReplyPart): part is MediaPart => part.type === 'media';
export const dataUrl = ({ mimeType, data }: MediaPart): string => `data:${mimeType};base64,${data}`;
/** Replaces lone surrogates, which a server leaves when it truncates text, and which fail a whole model request. */
export const wellFormed = (value: string): string => Buffer.from(value).toString();
const text = (value: string): TextPart => ({ type: 'text', text: wellFormed(value) });

export const textOf = (parts: readonly ReplyPart[]): string =>
  parts.flatMap((part) => (isText(part) ? part.text : [])).join('\n');

export function replyTo(result: CallToolResult, limits: ReplyLimits, salt?: string): ModelReply {
  const { pages } = limits;
  const isError = result.isError === true;
  const content: unknown[] = [result.content ?? []].flat();
  const given = content.flatMap(partsOf).filter((part) => isMedia(part) || /\S/.test(part.text));
  const json = unrepeatedJson(result.structuredContent, given.length > 0 ? content : []);
  if (json !== undefined) given.push(text(json));
  if (given.length === 0) given.push(text(isError ? '[The tool failed, and gave no reason.]' : '[No output.]'));

  const parts = withMediaBounded(given, limits, isError);
  const whole = textOf(parts);
  if (whole.length <= pages.maxChars) return { parts, isError };
  return { parts: [text(pages.add(whole, salt)), ...parts.filter(isMedia)], isError };
}

/** An `isError` result is not validated, so a block may be anything. A malformed one is shown as JSON. */
function partsOf(block: unknown): ReplyPart[] {
  if (typeof block === 'string') return [text(block)];
  return (isRecord(block) && knownPartsOf(block)) || [text(stringifyExactly(block ?? null))];
}

function knownPartsOf(block: Record<string, unknown>): ReplyPart[] | undefined {
  const { type, text: body, data, mimeType = UNKNOWN_TYPE, name, description } = stringsIn(block);
  if (type === 'text' && body !== undefined) return [text(body)];
  if ((type === 'image' || type === 'audio') && data !== undefined) return [media(mimeType, data)];
  if (type === 'resource' && isRecord(block.resource)) return resourceParts(block.resource);
  if (type !== 'resource_link') return undefined;
  return [text(`[Resource link: ${labelOf(block)}] ${[name, description].filter(Boolean).join(': ')}`)];
}

function resourceParts(resource: Record<string, unknown>): ReplyPart[] | undefined {
  const { text: body, blob, mimeType = UNKNOWN_TYPE } = stringsIn(resource);
  const label = `[Resource: ${labelOf(resource)}]`;
  if (body !== undefined) return [text(`${label}\n${body}`)];
  if (blob === undefined) return undefined;
  if (!/^text\/|[/+](json|xml)\b/.test(mimeType)) return [text(label), media(mimeType, blob)];
  return [text(`${label}\n${Buffer.from(blob, 'base64').toString()}`)];
}

/** Only the string fields. Some servers write `null` for a field that is absent. */
const stringsIn = (fields: Record<string, unknown>): Partial<Record<string, string>> =>
  Object.fromEntries(Object.entries(fields).filter((field): field is [string, string] => typeof field[1] === 'string'));

function labelOf(fields: Record<string, unknown>): string {
  const { uri = '', mimeType } = stringsIn(fields);
  return mimeType ? `${uri} (${mimeType})` : uri;
}

const media = (mimeType: string, data: string): MediaPart => ({ type: 'media', mimeType, data });

/** Gives each media part as plain base64 with its real type, or a note in its place if it cannot be sent. */
function withMediaBounded(parts: readonly ReplyPart[], limits: ReplyLimits, isError: boolean): ReplyPart[] {
  let bytesLeft = limits.maxMediaBytes;
  let count = 0;
  let inspections = 0;
  return parts.map((part) => {
    if (isText(part)) return part;
    const file = decodeMedia(part.data);
    const omitted = (why: string): ReplyPart =>
      text(omissionNote({ mimeType: part.mimeType, bytes: file.length }, why));
    if (isError) return omitted('which cannot be sent in this result');
    if (file.length > bytesLeft || count === MAX_MEDIA || inspections === MAX_INSPECTIONS) {
      return omitted('which is over the limit for one result');
    }
    inspections++;
    const info = inspectMedia(file, part.mimeType);
    const reason = limits.allowance.admit(info);
    if (reason !== undefined) return text(omissionNote(info, reason));
    bytesLeft -= file.length;
    count++;
    return media(info.mimeType, file.toString('base64'));
  });
}
