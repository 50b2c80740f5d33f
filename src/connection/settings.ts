import type { ServerConfig, TransportConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { PROTOCOL_CHOICES } from '../contracts/protocol.js';
import { isRecord } from '../support/json.js';
import { quoted } from '../support/text.js';
import { identifyScript, scriptCommand } from './script.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_TOTAL_TIMEOUT_MS = 60 * 60_000;
const DEFAULT_CONNECT_TIMEOUT_MS = 30_000;
const DEFAULT_LAZY_IDLE_TIMEOUT_MS = 5 * 60_000;

/** A checked config, with its defaults filled in. */
export interface ServerSettings {
  readonly config: TransportConfig;
  /** The script's real path or URL. */
  readonly script: string | undefined;
  readonly timeout: number;
  readonly maxTotalTimeout: number;
  readonly connectTimeout: number;
  readonly idleTimeout: number;
}

type Rule = readonly [expected: string, isValid: (value: unknown) => boolean];

const isText = (value: unknown): value is string => typeof value === 'string';
const isTextMap = (value: unknown): boolean =>
  isRecord(value) && Object.values(value).every((entry) => entry === undefined || isText(entry));
const url = (...schemes: string[]): Rule => [
  `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`,
  (value) => isText(value) && schemes.includes(URL.parse(value)?.protocol.slice(0, -1) ?? ''),
];

const TEXT: Rule = ['text', isText];
const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
const TEXT_LIST: Rule = ['a list of strings', (value) => Array.isArray(value) && value.every(isText)];
const DURATION: Rule = ['a positive number of milliseconds', (value) => typeof value === 'number' && value > 0];
const HEADERS: Rule = ['a map of strings, or a function', (value) => typeof value === 'function' || isTextMap(value)];

const COMMON_RULES: Record<string, Rule> = {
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
};

/** The first rule of each type is for its required field. */
const RULES_BY_TYPE = new Map<string, Record<string, Rule>>([
  [
    'stdio',
    {
      command: ['the name or path of a program', (value) => isText(value) && value !== ''],
      args: TEXT_LIST,
      env: ['a map of strings', isTextMap],
      cwd: TEXT,
    },
  ],
  ['http', { url: url('http', 'https'), headers: HEADERS }],
  ['sse', { url: url('http', 'https'), headers: HEADERS }],
  ['websocket', { url: url('ws', 'wss', 'http', 'https'), headers: HEADERS }],
]);

/** Throws `INVALID_CONFIG`, naming the field but never its value, which may be a secret. */
export function settingsFor(given: ServerConfig, knownTypes: readonly string[]): ServerSettings {
  const invalid = (problem: string): PatchbayError => new PatchbayError('INVALID_CONFIG', `Its config ${problem}.`);
  if (!isRecord(given)) throw invalid('must be an object, such as { command, args } or { url }');

  const { script, fields } = withScriptResolved(given, invalid);
  const type = fields.type ?? inferType(fields);
  if (type === undefined) throw invalid('needs a "command", a "url", a "script" or a plugin\'s "type"');
  if (!isText(type) || !knownTypes.includes(type)) {
    const unknown = quoted(isText(type) ? type : JSON.stringify(type));
    throw invalid(`has the unknown type ${unknown}. Use one of ${knownTypes.join(', ')}, or add a transport plugin`);
  }

  const rules = RULES_BY_TYPE.get(type) ?? {};
  const [required] = Object.keys(rules);
  if (required === 'url') fields.url ??= fields.baseUrl;
  for (const [field, [expected, isValid]] of Object.entries({ ...rules, ...COMMON_RULES })) {
    const isChecked = fields[field] !== undefined || field === required;
    if (isChecked && !isValid(fields[field])) throw invalid(`needs "${field}" to be ${expected}`);
  }
  return withDefaults({ ...fields, type }, script);
}

export function withDefaults(config: TransportConfig, script?: string): ServerSettings {
  const { timeout = DEFAULT_TIMEOUT_MS, connectTimeout = DEFAULT_CONNECT_TIMEOUT_MS } = config;
  const { maxTotalTimeout = Math.max(timeout, DEFAULT_MAX_TOTAL_TIMEOUT_MS) } = config;
  const { idleTimeout = config.lazy ? DEFAULT_LAZY_IDLE_TIMEOUT_MS : Infinity } = config;
  return { config, script, timeout, maxTotalTimeout, connectTimeout, idleTimeout };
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

function withScriptResolved(
  given: Record<string, unknown>,
  invalid: (problem: string) => PatchbayError,
): { script?: string; fields: Record<string, unknown> } {
  const fields = copyOf(given);
  const isPlugins = fields.type !== undefined && !RULES_BY_TYPE.has(fields.type as string);
  if (fields.script === undefined || isPlugins) return { fields };
  const { script: path, args = [], ...rest } = fields;
  if (!isText(path)) throw invalid('needs "script" to be a path or a URL');
  if (!Array.isArray(args)) throw invalid('needs "args" to be a list of strings');
  const { id: script } = identifyScript(path);
  if (/^https?:\/\//i.test(script)) return { script, fields: { ...rest, url: script } };
  const launcher = scriptCommand(script);
  return { script, fields: { ...rest, command: launcher.command, args: [...launcher.args, ...(args as unknown[])] } };
}

function inferType({ command, url, baseUrl }: Record<string, unknown>): string | undefined {
  if (command !== undefined) return 'stdio';
  const address = url ?? baseUrl;
  if (address === undefined) return undefined;
  return isText(address) && /^wss?:/i.test(address) ? 'websocket' : 'http';
}
