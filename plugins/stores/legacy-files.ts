// Release 0.1.0 did not store a record's key. Its file name keeps 32 characters of the key, without case or punctuation.
import { hashOf, isRecord, jsonOrNothing } from '../../src/support/json.js';
import { fileNameOf, hintOf } from './file-system.js';

const KINDS = ['catalogue', 'approval', 'vectors', 'oauth-tokens', 'oauth-server', 'oauth-client'];
const ID_LENGTH = 64;

export interface RecordFile {
  readonly name: string;
  readonly text: string;
  /** Absent if only release 0.1.0 has used the file. */
  readonly key: string | undefined;
}

/** Matches the names that release 0.1.0 could give to records under `prefix`. */
export function legacyNamePattern(prefix: string): RegExp {
  const starts = KINDS.flatMap((kind) => [`${prefix}${kind}/`, `${prefix}damaged/${kind}/`]);
  const hints = starts.map((start) => {
    const idDigits = hintOf(start + '0'.repeat(ID_LENGTH)).length - hintOf(start).length;
    return `${hintOf(start)}[\\da-f]{${idDigits}}`;
  });
  return new RegExp(`^(?:${hints.join('|')})_[\\da-f]{40}$`);
}

/**
 * Sorts the keyless files among those that match `legacyNamePattern(prefix)`. They count as the prefix's own, unless
 * the files show that another prefix gives the same names, as those of the tenants "Acme" and "acme" do.
 */
export function attributeFiles(prefix: string, files: readonly RecordFile[]): { own: string[]; unclear: string[] } {
  const own: string[] = [];
  const unproven: RecordFile[] = [];
  let hasLookalike = false;
  for (const file of files) {
    const isOwn = file.key?.startsWith(prefix) ?? holdsTokensOf(prefix, file);
    if (isOwn === undefined) unproven.push(file);
    else if (isOwn) own.push(file.name);
    else hasLookalike = true;
  }
  const approvals = unproven.filter(({ text }) => 'definition' in valueOf(text)).map(({ text }) => text);
  // One tenant seldom approves the very same tool twice.
  hasLookalike ||= new Set(approvals).size < approvals.length;
  const names = unproven.map(({ name }) => name);
  return hasLookalike ? { own, unclear: names } : { own: [...own, ...names], unclear: [] };
}

/** The tokens of a registered client hold all that their id was made from. For other records it is `undefined`. */
function holdsTokensOf(prefix: string, { name, text }: RecordFile): boolean | undefined {
  const { authority, client } = valueOf(text);
  if (!isRecord(authority) || authority.resource === undefined) return undefined;
  const id = hashOf([authority.issuer, authority.resource, '', true]);
  if (name === fileNameOf(`${prefix}oauth-tokens/${id}`)) return true;
  // The id of other tokens includes a client id from the config, which is not stored.
  return client === undefined ? undefined : false;
}

function valueOf(text: string): Record<string, unknown> {
  const record = jsonOrNothing(text);
  return isRecord(record) && isRecord(record.value) ? record.value : {};
}
