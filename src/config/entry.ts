import { parseEnv } from 'node:util';
import type { ServerConfig } from '../contracts/config.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { PROTOCOL_CHOICES } from '../contracts/protocol.js';
import { splitCommand } from '../support/command-line.js';
import { isRecord } from '../support/json.js';
import type { Fields } from './fields.js';

export interface EntryContext {
  /** Zed gives `timeout` in seconds. */
  readonly isZed: boolean;
  readFile(path: string): Promise<string>;
  /** Reports a doubt that does not stop the server from loading. */
  warn(problem: string): void;
}

type Options = Record<string, unknown>;

export const URL_FIELDS = ['httpUrl', 'url', 'serverUrl', 'baseUrl'];
const CLINE_FIELDS = ['autoApprove', 'alwaysAllow', 'transportType'];
const EXCLUDE_FIELDS = ['excludeTools', 'disabled_tools', 'disabledTools'];
const OAUTH_TEXTS = ['issuer', 'grant', 'privateKey', 'algorithm', 'assertion'];
/** By a host's spelling, in lower case and without separators. */
const TYPES = new Map([
  ['stdio', 'stdio'],
  ['local', 'stdio'],
  ['http', 'http'],
  ['streamablehttp', 'http'],
  ['sse', 'sse'],
  ['ws', 'websocket'],
  ['websocket', 'websocket'],
]);

export function isDisabled(entry: Fields): boolean {
  return entry.flag('disabled') === true || entry.flag('enabled') === false;
}

/** One host's entry as a `ServerConfig`. A bad one throws `INVALID_CONFIG`. */
export async function readEntry(entry: Fields, context: EntryContext): Promise<ServerConfig> {
  const written = entry.text('type', 'transportType', ...(isRecord(entry.raw('transport')) ? [] : ['transport']));
  const type = written ? TYPES.get(written.toLowerCase().replace(/[-_ ]/g, '')) : undefined;
  const isLocal = type ? type === 'stdio' : entry.find('command', 'script') !== undefined;

  let options: Options;
  if (written && !type) options = { ...entry.expanded(), type: written };
  else if (isLocal || entry.find('script')) options = { type, ...(await localOptions(entry, context)) };
  else options = remoteOptions(entry, type);
  return withoutGaps({ ...options, ...commonOptions(entry, context) }) as ServerConfig;
}

function withoutGaps(options: Options): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}

function commonOptions(entry: Fields, context: EntryContext): Options {
  const protocol = entry.text('protocol');
  if (protocol !== undefined && !PROTOCOL_CHOICES.includes(protocol)) {
    entry.fail('protocol', `must be one of ${PROTOCOL_CHOICES.join(', ')}`);
  }
  const inSeconds = (field: string): number | undefined => toMilliseconds(entry.positiveNumber(field));
  // An entry that has passed through several hosts may have several lists, and each hides its tools.
  const excluded = EXCLUDE_FIELDS.map((field) => entry.list(field)).filter((list) => list !== undefined);
  return {
    description: entry.text('description'),
    lazy: entry.flag('lazy'),
    protocol,
    includeTools: entry.list('includeTools', 'enabled_tools'),
    excludeTools: excluded.length > 0 ? excluded.flat() : undefined,
    retryTools: entry.list('retryTools'),
    timeout: inSeconds('tool_timeout_sec') ?? timeoutOf(entry, context),
    connectTimeout: inSeconds('startup_timeout_sec') ?? entry.positiveNumber('connectTimeout', 'startup_timeout_ms'),
    maxTotalTimeout: entry.positiveNumber('maxTotalTimeout'),
    idleTimeout: entry.positiveNumber('idleTimeout'),
  };
}

const toMilliseconds = (seconds: number | undefined): number | undefined => seconds && Math.ceil(seconds * 1000);

function timeoutOf(entry: Fields, context: EntryContext): number | undefined {
  const timeout = entry.positiveNumber('timeout');
  const isCline = entry.find(...CLINE_FIELDS) !== undefined || entry.text('type')?.toLowerCase() === 'streamablehttp';
  if (timeout === undefined || context.isZed || isCline) return toMilliseconds(timeout);
  if (timeout >= 1000) return timeout;
  context.warn(`"timeout" is in milliseconds, but ${timeout} is read as seconds. Write ${toMilliseconds(timeout)}.`);
  return toMilliseconds(timeout);
}

async function localOptions(entry: Fields, context: EntryContext): Promise<Options> {
  // Zed's earlier form has the program's path, arguments and variables inside `command`.
  const nested = isRecord(entry.raw('command')) ? entry.object('command') : undefined;
  const env = await environmentOf(nested ?? entry, context);
  const program = (nested ?? entry).deferring(Object.keys(env ?? {}));
  const options = { args: program.list('args'), env, cwd: entry.path('cwd') };
  if (!entry.find('command') && entry.find('script')) {
    const script = entry.text('script') ?? '';
    return { script: /^https?:\/\//i.test(script) ? script : entry.path('script'), ...options };
  }

  const field = nested ? 'path' : 'command';
  const [command = '', ...args] = options.args?.length ? [program.text(field)] : wordsOf(program, field);
  if (command.trim() === '') program.fail(field, 'must name a program');
  return { command: command.trim(), ...options, ...(args.length > 0 && { args }) };
}

/** Cursor takes a whole command line as `command`. A path with a space in it is still one word. */
function wordsOf(program: Fields, field: string): (string | undefined)[] {
  const written = program.raw(field);
  if (typeof written !== 'string' || !/^[\w.-]+ /.test(written)) return [program.text(field)];
  let words: string[];
  try {
    words = splitCommand(written);
  } catch {
    program.fail(field, 'has a quote that is not closed');
  }
  return words.map((word) => program.textOf(word, field));
}

async function environmentOf(entry: Fields, context: EntryContext): Promise<Options | undefined> {
  if (!entry.find('env', 'envFile', 'env_vars')) return undefined;
  const path = entry.path('envFile');
  const unreadable = (error: unknown): never => entry.fail('envFile', `is of no use: ${messageOf(error).slice(0, -1)}`);
  const fromFile = path === undefined ? {} : variablesIn(await context.readFile(path).catch(unreadable));
  const passedOn = entry.list('env_vars')?.map((name) => [name, entry.variable('env_vars', name)]) ?? [];
  return { ...fromFile, ...Object.fromEntries(passedOn), ...entry.map('env') };
}

/** `parseEnv` takes indentation, an indented comment or a line with no `=` into the next variable's name. */
function variablesIn(dotenv: string): Options {
  const quotedValueOrNoise = /(=[ \t]*(["'`]).*?\2)|^[ \t]*#[^\n]*|^[^=\n]*$|^[ \t]+/gms;
  return parseEnv(`${dotenv.replace(quotedValueOrNoise, '$1')}\n`) as Options;
}

function remoteOptions(entry: Fields, type: string | undefined): Options {
  const field = entry.find(...URL_FIELDS);
  if (field === undefined) {
    if (type) entry.fail('url', `is needed for the type ${type}`);
    throw new PatchbayError('INVALID_CONFIG', 'It needs a "command", a "url" or a "script".');
  }
  const url = entry.text(field)?.trim() ?? '';
  const schemes = type === 'http' || type === 'sse' ? /^https?:$/ : /^(http|ws)s?:$/;
  if (!schemes.test(URL.parse(url)?.protocol ?? '')) {
    entry.fail(
      field,
      `must be a URL that starts with ${type === 'websocket' ? 'ws:// or wss://' : 'http:// or https://'}`,
    );
  }
  return {
    type: type ?? (field === 'httpUrl' ? 'http' : undefined),
    url,
    headers: headersOf(entry),
    oauth: oauthOf(entry),
  };
}

function headersOf(entry: Fields): Options | undefined {
  const headers = Object.entries(withoutGaps(entry.map('headers', 'http_headers') ?? {}));
  for (const [header, name = ''] of Object.entries(entry.map('env_http_headers') ?? {})) {
    headers.push([header, entry.variable(`env_http_headers.${header}`, name)]);
  }
  const name = entry.text('bearer_token_env_var');
  if (name !== undefined) headers.push(['Authorization', `Bearer ${entry.variable('bearer_token_env_var', name)}`]);
  const trimmed = headers.map(([header, value]) => [header, String(value).trim()] as const);
  for (const [header, value] of trimmed) {
    if (/[^\t -~]/.test(value)) {
      entry.fail(
        `headers.${header}`,
        'holds a line break, a no-break space or another character that is not plain ASCII',
      );
    }
  }
  return headers.length > 0 ? Object.fromEntries(trimmed) : undefined;
}

function oauthOf(entry: Fields): Options | false | undefined {
  if (entry.raw('oauth') === false) return false;
  const field = ['oauth', 'auth'].find((name) => isRecord(entry.raw(name)));
  const oauth = field === undefined ? undefined : entry.object(field);
  if (!oauth) return undefined;
  if (oauth.flag('enabled') === false) return false;
  const port = oauth.positiveNumber('callbackPort');
  return withoutGaps({
    ...Object.fromEntries(OAUTH_TEXTS.map((name) => [name, oauth.text(name)])),
    clientId: oauth.text('clientId', 'client_id', 'CLIENT_ID'),
    clientSecret: oauth.text('clientSecret', 'client_secret', 'CLIENT_SECRET'),
    scope: Array.isArray(oauth.raw('scopes')) ? oauth.list('scopes')?.join(' ') : oauth.text('scope', 'scopes'),
    redirectUri: oauth.text('redirectUri') ?? (port && `http://localhost:${port}/callback`),
    dpop: oauth.flag('dpop'),
  });
}
