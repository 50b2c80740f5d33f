import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import type { Pages } from './pages.js';

const MOST_MEDIA = 20;
export const PDF = 'application/pdf';

export type TextPart = { type: 'text'; text: string };
export type MediaPart = { type: 'media'; mimeType: string /** Base64. */; data: string };
export type Part = TextPart | MediaPart;

/** A result as a model is shown it. It has at least one part, and an error has only text. */
export interface Reply {
  readonly parts: readonly Part[];
  readonly isError: boolean;
}

export interface Budget {
  readonly maxResultChars: number;
  readonly maxMediaBytes: number;
  /** What the provider takes in a tool result. Anything else would fail the whole request. */
  readonly mediaTypes: readonly string[];
}

export const isText = (part: Part): part is TextPart => part.type === 'text';
export const isMedia = (part: Part): part is MediaPart => part.type === 'media';
export const dataUrl = ({ mimeType, data }: MediaPart): string => `data:${mimeType};base64,${data}`;
const text = (value: string): TextPart => ({ type: 'text', text: value });

export function textOf(parts: readonly Part[]): string {
  return parts
    .filter(isText)
    .map((part) => part.text)
    .join('\n');
}

export function replyTo(result: CallToolResult, budget: Budget, pages: Pages): Reply {
  const isError = result.isError === true;
  const { content, structuredContent } = result;
  const given = content.flatMap(partsOf).filter((part) => isMedia(part) || /\S/.test(part.text));
  // A server should repeat its structured content as text, and not all do.
  if (structuredContent !== undefined && !content.some((block) => block.type === 'text' && /\S/.test(block.text))) {
    given.unshift(text(JSON.stringify(structuredContent)));
  }
  if (given.length === 0) given.push(text(isError ? '[The tool failed, and gave no reason.]' : '[No output.]'));

  const parts = withMediaBounded(given, isError ? { ...budget, mediaTypes: [] } : budget);
  const whole = textOf(parts);
  if (whole.length <= budget.maxResultChars) return { parts, isError };
  return { parts: [text(pages.add(whole)), ...parts.filter(isMedia)], isError };
}

function partsOf(block: ContentBlock): Part[] {
  switch (block.type) {
    case 'text':
      return [text(block.text)];
    case 'image':
    case 'audio':
      return [media(block.mimeType, block.data)];
    case 'resource_link':
      return [text(`[Resource link: ${labelOf(block)}] ${[block.name, block.description].filter(Boolean).join(': ')}`)];
    case 'resource': {
      const { resource } = block;
      const label = `[Resource: ${labelOf(resource)}]`;
      if ('text' in resource) return [text(`${label}\n${resource.text}`)];
      const { blob, mimeType = 'application/octet-stream' } = resource;
      const isReadable = /^text\/|[/+](json|xml)\b/.test(mimeType);
      return isReadable
        ? [text(`${label}\n${Buffer.from(blob, 'base64').toString()}`)]
        : [text(label), media(mimeType, blob)];
    }
    default:
      return [text(JSON.stringify(block))];
  }
}

const labelOf = ({ uri, mimeType }: { uri: string; mimeType?: string }): string =>
  mimeType ? `${uri} (${mimeType})` : uri;

function media(mimeType: string, data: string): MediaPart {
  return { type: 'media', mimeType: mimeType.toLowerCase().replace('image/jpg', 'image/jpeg'), data };
}

/** What cannot be sent leaves a note in its place. */
function withMediaBounded(parts: readonly Part[], { maxMediaBytes, mediaTypes }: Budget): Part[] {
  let bytesLeft = maxMediaBytes;
  let count = 0;
  return parts.map((part) => {
    if (isText(part)) return part;
    const bytes = Buffer.byteLength(part.data, 'base64');
    const omitted = (why: string): Part => text(`[Left out: ${part.mimeType}, ${bytes} bytes, ${why}.]`);
    if (bytes === 0 || !mediaTypes.includes(part.mimeType)) return omitted('which cannot be sent in this result');
    if (bytes > bytesLeft || count === MOST_MEDIA) return omitted('which is over the limit for one result');
    bytesLeft -= bytes;
    count++;
    return part;
  });
}
