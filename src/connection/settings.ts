import type { ServerConfig, TransportConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { LOG_LEVELS, PROTOCOL_CHOICES } from '../contracts/protocol.js';
import type { TransportPlugin } from '../contracts/transport.js';
import { isRecord } from '../support/json.js';
import { quoted } from '../support/text.js';
import { identifyScript, scriptCommand } from '../support/script.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_TOTAL_TIMEOUT_MS = 60 * 60_000;
const DEFAULT_CONNECT_TIMEOUT_MS = 30_000;
const DEFAULT_LAZY_IDLE_TIMEOUT_MS = 5 * 60_000;

/** A checked config, with its defaults filled in. */
export interface ServerSettings {
  readonly config: TransportConfig;
  /** The script's real path or URL. */
  readonly script: string | undefined;
  /** What the transport plugin says decides the server, beyond the config. */
  readonly identity: Record<string, unknown>;
  readonly timeout: number;
  readonly maxTotalTimeout: number;
  readonly connectTimeout: number;
  readonly idleTimeout: number;
}

type Rule = readonly [expected: string, isValid: (value: unknown) => boolean];

const isText = (value: unknown): value is string => typeof value === 'string';

const TEXT: Rule = ['text', isText];
const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
const TEXT_LIST: Rule = ['a list of strings', (value) => Array.isArray(value) && value.every(isText)];
const DURATION: Rule = ['a positive number of milliseconds', (value) => typeof value === 'number' && value > 0];

/** For what any config may say. A plugin checks its own fields. */
const RULES: Record<string, Rule> = {
  description: TEXT,
  disabled: FLAG,
  lazy: FLAG,
  includeTools: TEXT_LIST,
  excludeTools: TEXT_LIST,
  retryTools: TEXT_LIST,
  protocol: ['"auto", "legacy" or "2026-07-28"', (value) => PROTOCOL_CHOICES.includes(value as string)],
  timeout: DURATION,
  maxTotalTimeout: DURATION,
  connectTimeout: DURATION,
  idleTimeout: DURATION,
  maxConcurrent: [
    'a whole number above 0',
    (value) => value === Infinity || (Number.isInteger(value) && (value as number) > 0),
  ],
  logLevel: [`one of ${LOG_LEVELS.join(', ')}`, (value) => LOG_LEVELS.includes(value as string)],
};

const invalid = (problem: string): PatchbayError => new PatchbayError('INVALID_CONFIG', `Its config ${problem}.`);

/** Throws `INVALID_CONFIG`, naming the field but never its value, which may be a secret. */
export function settingsFor(given: ServerConfig, plugins: ReadonlyMap<string, TransportPlugin>): ServerSettings {
  if (!isRecord(given)) throw invalid('must be an object, such as { command, args } or { url }');
  // A plugin that does not check its configs may have a meaning of its own for `script` or `baseUrl`.
  const takesShorthands =
    given.type === undefined || given.type === inferType(given) || plugins.get(given.type)?.checkConfig !== undefined;
  const { script, fields } = takesShorthands ? withoutShorthands(copyOf(given)) : { fields: copyOf(given) };
  const type = fields.type ?? inferType(fields);
  if (type === undefined) throw invalid('needs a "command", a "url", a "script" or a plugin\'s "type"');
  const plugin = plugins.get(type as string);
  if (!plugin) {
    const unknown = quoted(isText(type) ? type : JSON.stringify(type));
    throw invalid(
      `has the unknown type ${unknown}. Use one of ${[...plugins.keys()].join(', ')}, or add a transport plugin`,
    );
  }

  const config = { ...fields, type: plugin.type };
  const problem = plugin.checkConfig?.(config);
  if (problem) throw invalid(problem);
  for (const [field, [expected, isValid]] of Object.entries(RULES)) {
    if (fields[field] !== undefined && !isValid(fields[field])) throw invalid(`needs "${field}" to be ${expected}`);
  }
  return withDefaults(config, script, plugin.identify?.(config));
}

export function withDefaults(config: TransportConfig, script?: string, identity = {}): ServerSettings {
  const { timeout = DEFAULT_TIMEOUT_MS, connectTimeout = DEFAULT_CONNECT_TIMEOUT_MS } = config;
  const { maxTotalTimeout = Math.max(timeout, DEFAULT_MAX_TOTAL_TIMEOUT_MS) } = config;
  const { idleTimeout = config.lazy ? DEFAULT_LAZY_IDLE_TIMEOUT_MS : Infinity } = config;
  return { config, script, identity, timeout, maxTotalTimeout, connectTimeout, idleTimeout };
}

/** A copy, so that a caller who later edits the config changes nothing behind the manager's back. */
function copyOf(config: Record<string, unknown>): Record<string, unknown> {
  const copy = { ...config };
  for (const field of ['args', 'env', 'headers', 'includeTools', 'excludeTools', 'retryTools']) {
    const value = copy[field];
    if (Array.isArray(value)) copy[field] = [...(value as unknown[])];
    else if (isRecord(value) && Object.getPrototypeOf(value) === Object.prototype) copy[field] = { ...value };
  }
  return copy;
}

/** Turns a `script` into a command or a URL, and a `baseUrl` into a `url`. */
function withoutShorthands(fields: Record<string, unknown>): { script?: string; fields: Record<string, unknown> } {
  if (fields.baseUrl !== undefined) fields.url ??= fields.baseUrl;
  const addresses = ['script', 'command', 'url'].filter((field) => fields[field] !== undefined);
  // A `type` decides between a command and a URL, but nothing says whether a script is meant.
  if (addresses.length > 1 && (fields.script !== undefined || fields.type === undefined)) {
    throw invalid(`has both "${addresses[0]}" and "${addresses[1]}". Keep one`);
  }
  if (fields.script === undefined) return { fields };
  const { script: path, args = [], ...rest } = fields;
  if (!isText(path)) throw invalid('needs "script" to be a path or a URL');
  if (!Array.isArray(args)) throw invalid('needs "args" to be a list of strings');
  const { id: script } = identifyScript(path);
  if (/^https?:\/\//i.test(script)) return { script, fields: { ...rest, url: script } };
  const launcher = scriptCommand(script);
  return { script, fields: { ...rest, command: launcher.command, args: [...launcher.args, ...(args as unknown[])] } };
}

function inferType({ command, script, url, baseUrl }: Record<string, unknown>): string | undefined {
  if (command !== undefined || (isText(script) && !/^https?:/i.test(script))) return 'stdio';
  const address = url ?? baseUrl ?? script;
  if (address === undefined) return undefined;
  return isText(address) && /^wss?:/i.test(address) ? 'websocket' : 'http';
}
