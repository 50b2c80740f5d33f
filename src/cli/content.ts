import { isRecord } from '../support/json.js';
import { oneLine, printable } from '../support/text.js';
import type { Terminal } from './terminal.js';

export function describeBinary(mimeType: unknown, base64: unknown): string {
  const type = typeof mimeType === 'string' ? oneLine(mimeType) : 'binary data';
  return `[${type}, ${typeof base64 === 'string' ? Buffer.byteLength(base64, 'base64') : 0} bytes]`;
}

/** A block's text, or a line that says what the block is. */
export function textOfBlock(block: unknown): string {
  const { type, text, data, mimeType, uri, resource } = isRecord(block) ? block : {};
  if (typeof text === 'string') return text;
  if (type === 'image' || type === 'audio') return describeBinary(mimeType, data);
  if (type === 'resource_link' && typeof uri === 'string') return `[resource ${oneLine(uri)}]`;
  if (!isRecord(resource)) return JSON.stringify(block ?? null);
  return typeof resource.text === 'string' ? resource.text : describeBinary(resource.mimeType, resource.blob);
}

/** A program gets the text as the server sent it, and a terminal gets it without escape codes. */
export function printText(terminal: Terminal, text: string): void {
  terminal.write(terminal.isInteractive ? printable(text) : text);
  if (!text.endsWith('\n')) terminal.write('\n');
}
