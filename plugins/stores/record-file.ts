import { isRecord, jsonOrNothing } from '../../src/plugin/index.js';

/** What the file store keeps about a record besides its value. */
export interface RecordMetadata {
  readonly key: string;
  readonly expiresAt?: number;
}

const HEADER = /^\{"\$store":(\{"version":1,"key":"(?:[^"\\]|\\.)*"(?:,"expiresAt":[^}]+)?\})(,|\}\n)/;

export function metadataText({ key, expiresAt }: RecordMetadata): string {
  return JSON.stringify({ version: 1, key, expiresAt });
}

/** Damaged metadata is treated as missing, so the record stays readable. */
export function parseMetadata(text: string | undefined): RecordMetadata | undefined {
  const stored = text === undefined ? undefined : jsonOrNothing(text);
  if (!isRecord(stored) || typeof stored.key !== 'string') return undefined;
  return { key: stored.key, expiresAt: typeof stored.expiresAt === 'number' ? stored.expiresAt : undefined };
}

/**
 * In a JSON object the metadata becomes the first member, which release 0.1.0 ignores. Other text gets a header line.
 */
export function recordFileText(value: string, metadata: RecordMetadata): string {
  const header = `{"$store":${metadataText(metadata)}`;
  return value.startsWith('{"') && value.endsWith('}') ? `${header},${value.slice(1)}` : `${header}}\n${value}`;
}

/** A file of release 0.1.0 holds only the value. */
export function parseRecordFile(text: string): { value: string; metadata: RecordMetadata | undefined } {
  const [header = '', metadata, separator] = HEADER.exec(text) ?? [];
  return { value: (separator === ',' ? '{' : '') + text.slice(header.length), metadata: parseMetadata(metadata) };
}
