import { unescape } from 'node:querystring';
import type { Secrets } from '../contracts/transport.js';
import { isRecord, jsonEscape } from './json.js';

/** Shorter values, such as `1` or `debug`, would blot out ordinary text. */
const SHORTEST_SECRET = 6;
/** Tokens are replaced for as long as a connection lives, so only the newest are remembered. */
const MOST_ADDED_FORMS = 256;
const SECRET_WORD = /token|secret|passw|credential|auth(?!or)|authoriz|api[-_]?key|private[-_]?key|access[-_]?key/i;

export const REDACTED = '[redacted]';

/** The secrets of one server: those in its config, and any that are added later. */
export class SecretSet implements Secrets {
  /** The spellings of the config's secrets, longest first. */
  readonly configured: readonly string[];
  readonly #added = new Set<string>();
  #pattern: RegExp | undefined;

  constructor(config: object = {}) {
    this.configured = longestFirst(new Set(secretsIn(config).flatMap(spellingsOf)));
  }

  get isEmpty(): boolean {
    return this.configured.length === 0 && this.#added.size === 0;
  }

  add(value: string): void {
    if (this.#added.has(value)) return;
    for (const spelling of spellingsOf(value)) this.#added.add(spelling);
    for (const oldest of this.#added) if (this.#added.size > MOST_ADDED_FORMS) this.#added.delete(oldest);
    this.#pattern = undefined;
  }

  redact(text: string, replace: (secret: string) => string = () => REDACTED): string {
    if (this.isEmpty) return text;
    this.#pattern ??= new RegExp(
      longestFirst([...this.configured, ...this.#added])
        .map((secret) => secret.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'))
        .join('|'),
      'g',
    );
    return text.replace(this.#pattern, replace);
  }

  /** A JSON value with no secret in any of its strings or keys. */
  redactWithin<T>(value: T): T {
    if (this.isEmpty) return value;
    if (typeof value === 'string') return this.redact(value) as T;
    if (Array.isArray(value)) return value.map((item: unknown) => this.redactWithin(item)) as T;
    return isRecord(value) ? (Object.fromEntries(this.redactWithin(Object.entries(value))) as T) : value;
  }
}

const longestFirst = (texts: Iterable<string>): string[] =>
  [...texts].sort((a, b) => b.length - a.length || (a < b ? -1 : 1));

/** The ways in which a server is likely to print a value. */
function spellingsOf(value: string): string[] {
  const parts = [
    value,
    value.replace(/^(Bearer|Basic|Token|DPoP) +/i, ''),
    ...value.split(/\r?\n/),
    ...inUrl(value, false),
  ];
  return parts.filter((part) => part.length >= SHORTEST_SECRET).flatMap(encodingsOf);
}

function encodingsOf(text: string): string[] {
  const inJson = (value: string): string => JSON.stringify(value).slice(1, -1);
  const bytes = Buffer.from(text);
  const json = inJson(text);
  const ascii = json.replace(/[\u0080-\uffff]/g, jsonEscape);
  return [
    text,
    json,
    inJson(json),
    // As Python and PHP write JSON.
    ascii,
    ascii.replaceAll('/', '\\/'),
    // From the bytes, since these throw on half a surrogate pair.
    ...[encodeURIComponent, encodeURI].map((encode) => encode(bytes.toString())),
    new URLSearchParams({ _: text }).toString().slice(2),
    bytes.toString('base64').replace(/=+$/, ''),
  ];
}

/** A URL's user and password, and the values in its query: all of them, or those with a telling name. */
function inUrl(text: string, wholeQuery: boolean): string[] {
  const url = URL.parse(text);
  if (!url) return [];
  const [user = '', password = ''] = [url.username, url.password].map((part) => unescape(part));
  const basic = user || password ? [Buffer.from(`${user}:${password}`).toString('base64')] : [];
  const query = [...url.searchParams].filter(([name]) => wholeQuery || SECRET_WORD.test(name));
  return [password ? url.password : url.username, password || user, ...basic, ...query.map(([, value]) => value)];
}

function secretsIn(config: object): string[] {
  return Object.entries(config).flatMap(([key, value]: [string, unknown]) => {
    if (typeof value === 'string') return SECRET_WORD.test(key) ? [value] : inUrl(value, true);
    if (key === 'args' && Array.isArray(value)) return secretsInArguments(value.map(String));
    if (!isRecord(value)) return [];
    if (key === 'env' || key === 'headers') return Object.values(value).filter((entry) => typeof entry === 'string');
    return key === 'oauth' ? secretsIn(value) : [];
  });
}

/** Finds `--token VALUE`, `--api-key=VALUE`, `Authorization: VALUE` and credentials in a URL. */
function secretsInArguments(args: string[]): string[] {
  return args.flatMap((argument, index) => {
    const flag = args[index - 1] ?? '';
    if (/^--[\w-]+$/.test(flag) && SECRET_WORD.test(flag) && !argument.startsWith('-')) return [argument];
    const [, name = '', value = ''] = /^([\w-]+)[=:] *(.+)$/s.exec(argument) ?? [];
    return SECRET_WORD.test(name) ? [value] : [...inUrl(argument, false), ...inUrl(value, false)];
  });
}
