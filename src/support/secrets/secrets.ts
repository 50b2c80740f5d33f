import { unescape } from 'node:querystring';
import type { Secrets } from '../../contracts/context.js';
import { isRecord, jsonEscape } from '../json/json.js';
import { SubstringIndex } from '../text/substring-index.js';
import { escapeRegExp } from '../text/text.js';
import { isCredential, isIssuedKey } from './secret-rules.js';

/** Redacting shorter values, such as `1` or `debug`, would damage ordinary text. */
const MIN_SECRET_LENGTH = 6;
/** Tokens are renewed for as long as a connection lives, so only the newest are kept. */
const MAX_ADDED_SPELLINGS = 256;
/** How many held values are still redacted after their release, since a server may quote one later. */
const KEPT_RELEASED = 64;
const SECRET_WORD = /token|secret|passw|credential|auth(?!or)|authoriz|api[-_]?key|private[-_]?key|access[-_]?key/i;

export const REDACTED = '[redacted]';

/** A value that may be secret, with the name of its variable, header or parameter. */
export type NamedValue = readonly [name: string, value: string];

interface HeldValue {
  readonly name: string;
  readonly value: string;
  holders: number;
  /** Set once its encodings are indexed. That is deferred until there is text to redact, which most requests lack. */
  removers?: (() => void)[];
  isCredential?: boolean;
}

type Replacer = (secret: string) => string;

/** Removes secrets from text: those in a config's `env`, `headers`, `args`, `oauth` and URLs, and any added later. */
export class SecretSet implements Secrets {
  readonly #values: readonly NamedValue[];
  #configured: readonly string[] | undefined;
  /** The configured secrets that are credentials, by their name or shape. */
  readonly #credentials: readonly string[];
  readonly #added = new Set<string>();
  readonly #held = new Map<string, HeldValue>();
  readonly #unindexed = new Set<HeldValue>();
  readonly #heldSpellings = new SubstringIndex<HeldValue>();
  /** The values in `#held` that nothing holds any more, oldest first. */
  readonly #released = new Set<string>();
  /** The compiled patterns for `configured` and `#credentials`, each including the added values. */
  readonly #patterns = new Map<readonly string[], RegExp>();

  constructor(config: object = {}, others: readonly string[] = []) {
    this.#values = [...secretsIn(config), ...others.map(asSecret)].filter(([, value]) => isLongEnough(value));
    this.#credentials = allSpellings(this.named('credentials'));
  }

  /** The config's secrets, such as each value of `env` and `headers`, in each encoding, longest first. */
  get configured(): readonly string[] {
    return (this.#configured ??= allSpellings(this.#values));
  }

  /** @internal The config's secrets as it spells them, each with the name of its variable, header or option. */
  named(scope: 'credentials' | 'all'): readonly NamedValue[] {
    return this.#values.filter(([name, value]) => scope === 'all' || isCredential(name, value));
  }

  /** @internal */
  get isEmpty(): boolean {
    return this.#values.length === 0 && this.#added.size === 0 && this.#held.size === 0;
  }

  /** @internal `false` if `redactDefinition` changes no text. */
  get mayHaveCredentials(): boolean {
    return this.#credentials.length > 0 || this.#added.size > 0 || this.#held.size > 0;
  }

  add(value: string): void {
    if (this.#added.has(value)) return;
    for (const spelling of spellingsOf(value)) this.#added.add(spelling);
    for (const oldest of this.#added) if (this.#added.size > MAX_ADDED_SPELLINGS) this.#added.delete(oldest);
    this.#patterns.clear();
  }

  /** A value is kept for at least one more turn of the event loop, in which its request's response is redacted. */
  hold(value: string, name = 'secret'): () => void {
    const held = this.#held.get(value) ?? { name, value, holders: 0 };
    if (held.holders++ === 0) {
      this.#held.set(value, held);
      this.#released.delete(value);
      if (!held.removers) this.#unindexed.add(held);
    }
    let isReleased = false;
    return () => {
      if (!isReleased && --held.holders === 0) this.#release(value);
      isReleased = true;
    };
  }

  /** For logs, errors and events: removes all that may be secret. */
  redact(text: string, replace?: Replacer): string {
    return this.isEmpty ? text : this.#replace(text, this.configured, replace);
  }

  /** @internal For what a model must be able to read, such as a tool's description: removes only credentials. */
  redactDefinition(text: string, replace?: Replacer): string {
    return this.isEmpty ? text : this.#replace(text, this.#credentials, replace);
  }

  /** @internal A JSON value with no secret in any of its strings or keys. */
  redactWithin<T>(value: T, redact = (text: string): string => this.redact(text)): T {
    if (this.isEmpty) return value;
    if (typeof value === 'string') return redact(value) as T;
    if (Array.isArray(value)) return value.map((item: unknown) => this.redactWithin(item, redact)) as T;
    return isRecord(value) ? (Object.fromEntries(this.redactWithin(Object.entries(value), redact)) as T) : value;
  }

  #replace(text: string, fixed: readonly string[], replace: Replacer = () => REDACTED): string {
    if (text.length < MIN_SECRET_LENGTH) return text;
    // Held values change with each request, so they are not part of the cached pattern.
    const held = this.#heldIn(text, fixed === this.#credentials);
    if (held.length > 0) return text.replace(patternOf([...fixed, ...this.#added, ...held]), replace);
    const pattern = this.#patterns.get(fixed) ?? patternOf([...fixed, ...this.#added]);
    this.#patterns.set(fixed, pattern);
    return text.replace(pattern, replace);
  }

  #heldIn(text: string, onlyCredentials: boolean): string[] {
    for (const held of this.#unindexed) {
      held.removers = [...new Set(spellingsOf(held.value))].map((spelling) => this.#heldSpellings.add(spelling, held));
      this.#unindexed.delete(held);
    }
    return this.#heldSpellings
      .findIn(text)
      .filter(({ value: held }) => !onlyCredentials || (held.isCredential ??= isCredential(held.name, held.value)))
      .map((found) => found.text);
  }

  #release(value: string): void {
    if (this.#released.add(value).size < 2 * KEPT_RELEASED) return;
    const oldest = [...this.#released].slice(0, KEPT_RELEASED);
    for (const old of oldest) this.#released.delete(old);
    setImmediate(() => {
      for (const old of oldest) {
        const held = this.#held.get(old);
        if (held?.holders !== 0 || this.#released.has(old)) continue;
        this.#held.delete(old);
        this.#unindexed.delete(held);
        for (const remove of held.removers ?? []) remove();
      }
    });
  }
}

function patternOf(secrets: string[]): RegExp {
  return new RegExp(longestFirst(secrets).map(escapeRegExp).join('|') || '(?!)', 'g');
}

const longestFirst = (texts: Iterable<string>): string[] =>
  [...texts].sort((a, b) => b.length - a.length || (a < b ? -1 : 1));

const isLongEnough = (value: string): boolean => value.length >= MIN_SECRET_LENGTH;

const allSpellings = (secrets: readonly NamedValue[]): string[] =>
  longestFirst(new Set(secrets.flatMap(([, value]) => spellingsOf(value))));

export const withoutScheme = (value: string): string => value.replace(/^(Bearer|Basic|Token|DPoP) +/i, '');

/** The encodings in which a server is likely to print a value. */
function spellingsOf(value: string): string[] {
  const parts = [
    value,
    withoutScheme(value),
    ...value.split(/\r?\n/),
    ...secretsInUrl(value, false).map(([, part]) => part),
  ];
  return [...new Set(parts)].filter(isLongEnough).flatMap(encodingsOf);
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
    // Encoded from the bytes, since these functions throw on a lone surrogate.
    ...[encodeURIComponent, encodeURI].map((encode) => encode(bytes.toString())),
    new URLSearchParams({ _: text }).toString().slice(2),
    bytes.toString('base64').replace(/=+$/, ''),
  ];
}

const asSecret = (value: string): NamedValue => ['secret', value];

/** A URL's user and password, and its query's values: all of them, or only those whose name suggests a secret. */
function secretsInUrl(text: string, wholeQuery: boolean): NamedValue[] {
  const url = URL.parse(text);
  if (!url) return [];
  const [user = '', password = ''] = [url.username, url.password].map((part) => unescape(part));
  const basic = user || password ? [Buffer.from(`${user}:${password}`).toString('base64')] : [];
  const query = [...url.searchParams].filter(([name]) => wholeQuery || SECRET_WORD.test(name));
  return [...[password ? url.password : url.username, password || user, ...basic].map(asSecret), ...query];
}

function secretsIn(config: object): NamedValue[] {
  return Object.entries(config).flatMap(([key, value]: [string, unknown]): NamedValue[] => {
    if (typeof value === 'string') return SECRET_WORD.test(key) ? [[key, value]] : secretsInUrl(value, true);
    if (key === 'args' && Array.isArray(value)) return secretsInArguments(value.map(String));
    if (!isRecord(value)) return [];
    if (key === 'oauth') return secretsIn(value);
    const entries = key === 'env' || key === 'headers' ? Object.entries(value) : [];
    return entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string');
  });
}

/** Finds `--token VALUE`, `--api-key=VALUE`, `Authorization: VALUE`, a key of a known shape, and credentials in a URL. */
function secretsInArguments(args: string[]): NamedValue[] {
  return args.flatMap((argument, index): NamedValue[] => {
    const flag = args[index - 1] ?? '';
    if (/^--[\w-]+$/.test(flag) && SECRET_WORD.test(flag) && !argument.startsWith('-')) return [[flag, argument]];
    const [, name = '', value = ''] = /^([\w-]+)[=:] *(.+)$/s.exec(argument) ?? [];
    if (isIssuedKey(value || argument)) return [SECRET_WORD.test(name) ? [name, value] : asSecret(value || argument)];
    return SECRET_WORD.test(name) ? [[name, value]] : [...secretsInUrl(argument, false), ...secretsInUrl(value, false)];
  });
}
