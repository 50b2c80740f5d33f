import { isRecord, jsonOrNothing } from '../../src/plugin/index.js';

export interface RecordMetadata {
  readonly key: string;
  readonly expiresAt?: number;
}

export interface StoredRecord {
  readonly value: string;
  /** Absent if only release 0.1.0 has used the record. */
  readonly metadata: RecordMetadata | undefined;
}

const HEADER = /^\{"\$store":(\{"version":1,"key":"(?:[^"\\]|\\.)*"(?:,"expiresAt":[^}]+)?\})(,|\}\n)/;

export function metadataText({ key, expiresAt }: RecordMetadata): string {
  return JSON.stringify({ version: 1, key, expiresAt: expiresAt === Infinity ? undefined : expiresAt });
}

/** Damaged metadata is treated as missing, so the record stays readable. */
function parseMetadata(text: string | undefined): RecordMetadata | undefined {
  const stored = text === undefined ? undefined : jsonOrNothing(text);
  if (!isRecord(stored) || typeof stored.key !== 'string') return undefined;
  return { key: stored.key, expiresAt: typeof stored.expiresAt === 'number' ? stored.expiresAt : undefined };
}

/** The metadata becomes a JSON object's first member, which release 0.1.0 ignores. Other text gets a header line. */
export function recordFileText(value: string, metadata: RecordMetadata): string {
  const header = `{"$store":${metadataText(metadata)}`;
  return value.startsWith('{"') && value.endsWith('}') ? `${header},${value.slice(1)}` : `${header}}\n${value}`;
}

/** A file of release 0.1.0 holds only the value. `amended` is the record's metadata file, which overrides its header. */
export function parseRecord(text: string, amended: string | undefined): StoredRecord {
  const [header = '', metadata, separator] = HEADER.exec(text) ?? [];
  const value = (separator === ',' ? '{' : '') + text.slice(header.length);
  return { value, metadata: parseMetadata(amended) ?? parseMetadata(metadata) };
}
