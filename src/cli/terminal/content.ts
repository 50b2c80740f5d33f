import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { oneLine, printable, quoted } from '../../support/text/text.js';
import { terminal } from './terminal.js';

const MAX_NAMES_SHOWN = 10;

export function someNames(names: readonly string[]): string {
  const more = names.length > MAX_NAMES_SHOWN ? ` and ${names.length - MAX_NAMES_SHOWN} more` : '';
  return `${names.slice(0, MAX_NAMES_SHOWN).map(quoted).join(', ')}${more}`;
}

export function describeBinary(mimeType: unknown, base64: unknown): string {
  const type = typeof mimeType === 'string' ? oneLine(mimeType) : 'binary data';
  return `[${type}, ${typeof base64 === 'string' ? Buffer.byteLength(base64, 'base64') : 0} bytes]`;
}

/** A block's text, the path at which it was saved, or a line that says what the block is. */
export function textOfBlock(block: unknown): string {
  const { type, text, data, mimeType, uri, resource, savedTo } = isRecord(block) ? block : {};
  if (typeof text === 'string') return text;
  if (typeof savedTo === 'string') return savedTo;
  if (type === 'image' || type === 'audio') return describeBinary(mimeType, data);
  if (type === 'resource_link' && typeof uri === 'string') return `[resource ${oneLine(uri)}]`;
  if (!isRecord(resource)) return stringifyExactly(block ?? null);
  const shown = resource.text ?? resource.savedTo;
  return typeof shown === 'string' ? shown : describeBinary(resource.mimeType, resource.blob);
}

/** Prints a server's text: unchanged into a pipe, and with control characters escaped on a terminal. */
export function printText(text: string): void {
  terminal.write(terminal.isInteractive ? printable(text) : text);
  if (!text.endsWith('\n')) terminal.write('\n');
}
