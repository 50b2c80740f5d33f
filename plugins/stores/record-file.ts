import { isRecord, jsonOrNothing } from '../../src/plugin/index.js';

/** What the file store must know of a record besides its value. */
export interface Metadata {
  readonly key: string;
  readonly expiresAt?: number;
}

const HEADER = /^\{"\$store":(\{"version":1,"key":"(?:[^"\\]|\\.)*"(?:,"expiresAt":[^}]+)?\})(,|\}\n)/;

export function metadataText({ key, expiresAt }: Metadata): string {
  return JSON.stringify({ version: 1, key, expiresAt });
}

/** Damaged metadata counts as none, which costs no record. */
export function parseMetadata(text: string | undefined): Metadata | undefined {
  const stored = text === undefined ? undefined : jsonOrNothing(text);
  if (!isRecord(stored) || typeof stored.key !== 'string') return undefined;
  return { key: stored.key, expiresAt: typeof stored.expiresAt === 'number' ? stored.expiresAt : undefined };
}

/** In a JSON object the metadata is the first member, which release 0.1.0 ignores. Other text gets a line before it. */
export function recordFileText(value: string, metadata: Metadata): string {
  const header = `{"$store":${metadataText(metadata)}`;
  return value.startsWith('{"') && value.endsWith('}') ? `${header},${value.slice(1)}` : `${header}}\n${value}`;
}

/** A file of release 0.1.0 is its value and no more. */
export function parseRecordFile(text: string): { value: string; metadata: Metadata | undefined } {
  const [header = '', metadata, separator] = HEADER.exec(text) ?? [];
  return { value: (separator === ',' ? '{' : '') + text.slice(header.length), metadata: parseMetadata(metadata) };
}
