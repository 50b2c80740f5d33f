import type { ServerConfig } from '../contracts/config.js';
import { LOG_LEVELS, PROTOCOL_CHOICES } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { matchesAny } from '../support/text/glob.js';
import { plainSpelling } from '../support/text/suggest.js';
import { type EntryFields, type ServerOptions, withoutUndefined } from './fields.js';
import { COMMAND_FIELDS, type LocalContext, localOptions } from './local-entry.js';
import { EXCLUDE_FIELDS, INCLUDE_FIELDS, refuseMisspeltFields } from './misspelt-fields.js';
import { type RemoteContext, remoteOptions } from './remote-entry.js';
import { timeoutsOf } from './timeouts.js';

interface EntryContext extends LocalContext, RemoteContext {
  readonly warn: (problem: string) => void;
}

/** Our transport type for each host's spelling, as `plainSpelling` gives it. `remote` may be Streamable HTTP or SSE. */
const TYPES = new Map([
  ['stdio', 'stdio'],
  ['local', 'stdio'],
  ['remote', 'remote'],
  ['http', 'http'],
  ['streamablehttp', 'http'],
  ['sse', 'sse'],
  ['ws', 'websocket'],
  ['websocket', 'websocket'],
]);

export function isDisabled(entry: EntryFields): boolean {
  return entry.flag('disabled') === true || entry.flag('enabled') === false;
}

/** One host's entry as a `ServerConfig`. A bad one throws `INVALID_CONFIG`. */
export async function readEntry(given: EntryFields, context: EntryContext): Promise<ServerConfig> {
  const isNested = isRecord(given.raw('transport')) && !given.find('type');
  const entry = isNested ? given.with(given.raw('transport') as ServerOptions) : given;
  const written = entry.text('type', 'transportType', ...(isRecord(entry.raw('transport')) ? [] : ['transport']));
  const type = TYPES.get(plainSpelling(written?.normalize('NFKC') ?? ''));
  refuseMisspeltFields(entry, Boolean(written && !type));
  if (written && !type) {
    return withoutUndefined({ ...entry.expanded(), type: written, ...commonOptions(entry, context) }) as ServerConfig;
  }

  entry.refuse('uses', "names a block that only Continue can fetch. Write the server's own entry");
  entry.refuse('sandboxEnabled', 'asks for a sandbox that only VS Code can provide');
  entry.refuse('oidc', 'asks for a token that only Copilot can provide');
  for (const field of ['environment_id', 'experimental_environment']) {
    entry.refuse(field, 'asks for an environment that only Codex can provide', 'local');
  }
  const options = await addressOptions(entry, context, type === 'sse' && entry.profile?.sseTriesHttp ? 'http' : type);
  return withoutUndefined({ ...options, ...commonOptions(entry, context) }) as ServerConfig;
}

async function addressOptions(entry: EntryFields, context: EntryContext, type?: string): Promise<ServerOptions> {
  const script = entry.find(...COMMAND_FIELDS) ? undefined : entry.text('script');
  if (script !== undefined && /^https?:\/\//i.test(script)) {
    const { url, ...options } = remoteOptions(entry, context, type, 'script');
    return { script: url, ...options };
  }
  const isLocal = script !== undefined || (type ? type === 'stdio' : entry.find(...COMMAND_FIELDS));
  return isLocal
    ? { type: type && 'stdio', ...(await localOptions(entry, context)) }
    : remoteOptions(entry, context, type);
}

function commonOptions(entry: EntryFields, context: EntryContext): ServerOptions {
  // An entry that was copied between hosts may have several exclude lists, and all of them apply.
  const excluded = EXCLUDE_FIELDS.map((field) => entry.list(field)).filter((list) => list !== undefined);
  const maxConcurrent = entry.positiveNumber('maxConcurrent');
  if (maxConcurrent && !Number.isInteger(maxConcurrent)) entry.fail('maxConcurrent', 'must be a whole number');
  return {
    description: entry.at('prose').text('description'),
    lazy: entry.flag('lazy'),
    protocol: entry.choice('protocol', PROTOCOL_CHOICES),
    logLevel: entry.choice('logLevel', LOG_LEVELS),
    maxConcurrent,
    includeTools: includedTools(entry),
    excludeTools: excluded.length > 0 ? excluded.flat() : undefined,
    retryTools: entry.list('retryTools'),
    ...timeoutsOf(entry, context.warn),
    maxTotalTimeout: entry.positiveNumber('maxTotalTimeout'),
    idleTimeout: entry.positiveNumber('idleTimeout') ?? entry.objectIfAny('lifecycle')?.positiveNumber('idleTimeoutMs'),
  };
}

function includedTools(entry: EntryFields): readonly string[] | undefined {
  // Copilot's `tools` is a list or "*". Codex keeps a table of approval settings under the same name.
  const tools = entry.raw('tools');
  const copilotTools =
    typeof tools === 'string' ? tools.split(/\s*,\s*/) : isRecord(tools) ? undefined : entry.list('tools');
  const lists = INCLUDE_FIELDS.map((field) => entry.list(field)).filter(
    (list) => list?.length !== 0 || !entry.profile?.emptyListAllowsAll,
  );
  if (!copilotTools?.includes('*')) lists.push(copilotTools);
  // Gemini CLI allows "name(arguments)" in place of a name.
  return toolsOnAll(lists.map((list) => list?.map((tool) => tool.replace(/\(.*/s, ''))));
}

/** The intersection of several include lists: the names and globs that every list matches. */
export function toolsOnAll(given: (readonly string[] | undefined)[]): readonly string[] | undefined {
  const lists = given.filter((list) => list !== undefined);
  if (lists.length <= 1) return lists[0];
  return [...new Set(lists.flat())].filter((tool) => lists.every((list) => matchesAny(tool, list)));
}
