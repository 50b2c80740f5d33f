import type { ServerConfig, TransportConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import type { TransportPlugin } from '../contracts/transport.js';
import { isRecord, isString } from '../support/json/json.js';
import { SERVER_RULES } from '../support/options/tables.js';
import { findWrongValue, sentence } from '../support/options/check.js';
import { misspeltName } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { identifyScript, scriptCommand } from '../support/process/script.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_TOTAL_TIMEOUT_MS = 60 * 60_000;
const DEFAULT_CONNECT_TIMEOUT_MS = 30_000;
const DEFAULT_LAZY_IDLE_TIMEOUT_MS = 5 * 60_000;

export interface ServerSettings {
  readonly config: TransportConfig;
  /** The script's real path or URL. */
  readonly script: string | undefined;
  readonly identity: Record<string, unknown>;
  /** In a test, the declared config that this one stands in for. */
  readonly replaces?: ServerConfig;
  readonly timeout: number;
  readonly maxTotalTimeout: number;
  readonly connectTimeout: number;
  readonly idleTimeout: number;
}

/** These fields switch something off, so a misspelling of one must never be ignored. */
const RESTRICTIONS = ['includeTools', 'excludeTools', 'disabled'];

const invalid = (problem: string): PatchbayError =>
  new PatchbayError('INVALID_CONFIG', sentence('Its config', problem));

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
    const unknown = quoted(isString(type) ? type : JSON.stringify(type));
    const known = [...plugins.keys()].join(', ');
    throw invalid(`has the unknown type ${unknown}. Use one of ${known}, or add a transport plugin`);
  }

  const config = { ...fields, type: plugin.type };
  const problem =
    plugin.checkConfig?.(config) || findWrongValue(config, SERVER_RULES)?.text || misspeltRestriction(config);
  if (problem) throw invalid(problem);
  return withDefaults(config, script, plugin.identify?.(config));
}

/** The core does not know a plugin's fields, so it refuses only near misses of the restrictions. */
function misspeltRestriction(config: TransportConfig): string | undefined {
  for (const [field, value] of Object.entries(config)) {
    const meant = value === undefined ? undefined : misspeltName(field, RESTRICTIONS);
    if (meant) return `has no option ${quoted(field)}. Did you mean ${quoted(meant)}?`;
  }
  return undefined;
}

export function withDefaults(config: TransportConfig, script?: string, identity = {}): ServerSettings {
  const { timeout = DEFAULT_TIMEOUT_MS, connectTimeout = DEFAULT_CONNECT_TIMEOUT_MS } = config;
  const { maxTotalTimeout = Math.max(timeout, DEFAULT_MAX_TOTAL_TIMEOUT_MS) } = config;
  const { idleTimeout = config.lazy ? DEFAULT_LAZY_IDLE_TIMEOUT_MS : Infinity } = config;
  return { config, script, identity, timeout, maxTotalTimeout, connectTimeout, idleTimeout };
}

/** A copy, so that a later change to the user's object has no effect. */
function copyOf(config: Record<string, unknown>): Record<string, unknown> {
  const copy = { ...config };
  for (const field of ['args', 'env', 'headers', 'oauth', 'includeTools', 'excludeTools', 'retryTools']) {
    const value = copy[field];
    if (Array.isArray(value)) copy[field] = [...(value as unknown[])];
    else if (isRecord(value) && Object.getPrototypeOf(value) === Object.prototype) copy[field] = { ...value };
  }
  return copy;
}

/** Turns a `script` into a command or a URL, and a `baseUrl` into a `url`. */
function withoutShorthands(fields: Record<string, unknown>): { script?: string; fields: Record<string, unknown> } {
  if (fields.baseUrl !== undefined) fields.url ??= fields.baseUrl;
  if ((fields.baseUrl ?? fields.url) !== fields.url) throw invalid('has both "url" and "baseUrl". Keep one');
  const addresses = ['script', 'command', 'url'].filter((field) => fields[field] !== undefined);
  // A `type` decides between a command and a URL, but not between either of them and a script.
  if (addresses.length > 1 && (fields.script !== undefined || fields.type === undefined)) {
    throw invalid(`has both "${addresses[0]}" and "${addresses[1]}". Keep one`);
  }
  if (fields.script === undefined) return { fields };
  const { script: path, args = [], ...rest } = fields;
  if (!isString(path)) throw invalid('needs "script" to be a path or a URL');
  if (!Array.isArray(args)) throw invalid('needs "args" to be a list of strings');
  const { id: script } = identifyScript(path);
  if (/^https?:\/\//i.test(script)) {
    if (args.length > 0) throw invalid('has "args" for a "script" that is a URL, which takes none');
    return { script, fields: { ...rest, url: script } };
  }
  const launcher = scriptCommand(script, stringsIn(rest.env));
  return { script, fields: { ...rest, command: launcher.command, args: [...launcher.args, ...(args as unknown[])] } };
}

/** The config has not been checked yet. */
const stringsIn = (env: unknown): Record<string, string> =>
  Object.fromEntries(
    Object.entries(isRecord(env) ? env : {}).filter((pair): pair is [string, string] => isString(pair[1])),
  );

function inferType({ command, script, url, baseUrl }: Record<string, unknown>): string | undefined {
  if (command !== undefined || (isString(script) && !/^https?:/i.test(script))) return 'stdio';
  const address = url ?? baseUrl ?? script;
  if (address === undefined) return undefined;
  return isString(address) && /^wss?:/i.test(address) ? 'websocket' : 'http';
}
