import { sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { canonicalJson, isRecord, isString, jsonOrNothing } from '../json/json.js';
import { isContainer } from '../json/map-leaves.js';
import { REDACTED, type SecretSet, withoutScheme } from '../secrets/secrets.js';
import { decodeText } from '../text/decode.js';
import { escapeRegExp, unusedName } from '../text/text.js';
import { inJson, pathsOf, separatorIn, spellingsOfPath } from './local-paths.js';

export const PLACEHOLDER = /⟦[^⟦⟧]*⟧/;
const AROUND_PLACEHOLDERS = new RegExp(`(${PLACEHOLDER.source})`);
/** A name in a path. What follows a local path is stored with forward slashes, so that a file suits every system. */
const NAME = /[^\\/\s"'<>|*?:,;()⟦]+/.source;
const WITH_SCHEME = new RegExp(`(file://)?(${PLACEHOLDER.source})((?:/${NAME})*)`, 'g');
/** Values of settings that are no secret, and that are as likely to be ordinary text. */
const COMMON_SETTING =
  /^(production|development|staging|testing|default|(en|dis)abled|warning|verbose|application\/json)$/i;
/** The forms in which a secret is restored, by what follows its name in the placeholder. */
const FORMS: Record<string, (secret: string) => string> = {
  '': (secret) => secret,
  ' without scheme': withoutScheme,
  ' in JSON': inJson,
  ' in URL': (secret) => encodeURI(Buffer.from(secret).toString()),
  ' in query': (secret) => encodeURIComponent(Buffer.from(secret).toString()),
};
const AS_NUMBER = ' as number⟧';

export interface LocalSource {
  /** The server's config, with only a script's own arguments in `args`. */
  readonly config: Readonly<Record<string, unknown>>;
  readonly secrets: SecretSet;
  /** Begins the names of this server's placeholders. */
  readonly prefix?: string;
}

/**
 * The secrets and paths of servers' configs on this machine. A file for a repository holds a placeholder for each, such
 * as `⟦API_KEY⟧` or `⟦cwd⟧`, which another machine fills in from its own config.
 */
export class LocalValues {
  readonly #values = new Map<string, string>();
  /** By each spelling. Of two names for one value, the first is written. */
  readonly #placeholders = new Map<string, string>();
  readonly #pathUrls = new Map<string, string>();
  readonly #pathPattern: RegExp;

  /** `credentials` leaves plain settings alone, as a definition needs. `all` covers each value of `env` and `headers`. */
  constructor(
    private readonly sources: readonly LocalSource[],
    private readonly scope: 'credentials' | 'all',
  ) {
    for (const { secrets, prefix = '' } of sources) {
      for (const [name, secret] of secrets.named(scope)) {
        for (const [form, spell] of Object.entries(FORMS)) this.#add(prefix + name + form, spell(secret));
      }
    }
    const paths = sources.flatMap(({ config, prefix = '' }) =>
      pathsOf(config).flatMap(([name, path]) => {
        const spellings = spellingsOfPath(path);
        this.#pathUrls.set(this.#add(prefix + name, path, spellings), pathToFileURL(path).href);
        return spellings;
      }),
    );
    const longestFirst = [...new Set(paths)].sort((a, b) => b.length - a.length).map(escapeRegExp);
    // A path must be whole: `/home/al` is not in `/home/alice`, nor `/app` in `https://example.com/app`.
    this.#pathPattern = new RegExp(
      `(?<![\\w.-])(${longestFirst.join('|') || '(?!)'})(?![\\w-]|\\.\\w)((?:\\\\+${NAME})*)`,
      'g',
    );
  }

  /** Equal for two sets that have the same placeholders and values. */
  get identity(): string {
    return JSON.stringify([...this.#values]);
  }

  /** A secret from a login or a function, or one in a rare encoding, has no placeholder and cannot be restored. */
  hide<T>(value: T): T {
    return mapJson(value, (leaf) => {
      if (isString(leaf)) return this.#mask(leaf, (found) => this.#placeholders.get(found) ?? REDACTED);
      return this.#placeholders.get(String(leaf))?.replace('⟧', AS_NUMBER) ?? leaf;
    });
  }

  /** A placeholder that has no value here stays. */
  restore<T>(value: T): T {
    return mapJson(value, (leaf) => {
      if (!isString(leaf)) return leaf;
      const digits = leaf.endsWith(AS_NUMBER) ? this.#values.get(leaf.replace(AS_NUMBER, '⟧')) : undefined;
      if (digits === undefined || !/^\d+$/.test(digits)) return digits ?? this.#restore(leaf);
      return Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);
    });
  }

  /**
   * A form that is equal for definitions that differ only by machine, or in the order of `required`. All secrets look
   * alike in it, since a listing has redacted those in its prose already.
   */
  comparable<T>(value: T): T {
    return mapJson(
      this.restore(value),
      (leaf) => (isString(leaf) ? this.#mask(leaf, () => REDACTED) : leaf),
      (list, key) => (key === 'required' && list.every(isString) ? list.sort() : list),
    );
  }

  areAlike(one: unknown, other: unknown): boolean {
    return canonicalJson([this.comparable(one)]) === canonicalJson([this.comparable(other)]);
  }

  #add(name: string, value: string, spellings: readonly string[] = [value]): string {
    const placeholder = `⟦${unusedName(name, (taken) => this.#values.has(`⟦${taken}⟧`))}⟧`;
    this.#values.set(placeholder, value);
    for (const spelling of spellings)
      if (!this.#placeholders.has(spelling)) this.#placeholders.set(spelling, placeholder);
    return placeholder;
  }

  #restore(text: string): string {
    let isJson: boolean | undefined;
    return text.replace(
      WITH_SCHEME,
      (found, scheme: string | undefined, placeholder: string, below: string, at: number) => {
        const [value, url] = [this.#values.get(placeholder), this.#pathUrls.get(placeholder)];
        if (value === undefined) return found;
        if (url === undefined) return (scheme ?? '') + value + below;
        if (scheme) return url + below;
        const path = value + below.replaceAll('/', sep);
        if (inJson(path) === path) return path;
        // The text may be JSON, or quote a part of some.
        isJson ??= isContainer(jsonOrNothing(text));
        return isJson || /": ?"$/.test(text.slice(Math.max(0, at - 4), at)) ? inJson(path) : path;
      },
    );
  }

  #mask(text: string, replaceSecret: (found: string) => string): string {
    const replaceSetting = (found: string): string => (COMMON_SETTING.test(found) ? found : replaceSecret(found));
    const masks = [
      ...this.sources.flatMap(({ secrets }) => [
        ...(this.scope === 'all' ? [(part: string) => secrets.redact(part, replaceSetting)] : []),
        (part: string) => secrets.redactDefinition(part, replaceSecret),
      ]),
      (part: string) =>
        part.replace(
          this.#pathPattern,
          (_, found: string, below: string) =>
            this.#placeholders.get(found)! + below.replaceAll(separatorIn(found), '/'),
        ),
    ];
    // Each mask skips the placeholders of those before it, since a server's name may be another server's setting.
    const apply = (masked: string, mask: (part: string) => string): string =>
      masked
        .split(AROUND_PLACEHOLDERS)
        .map((part) => (this.#values.has(part) ? part : mask(part)))
        .join('');
    return masks.reduce(apply, text);
  }
}

/** Whether any string or key of a JSON value may have one. */
export function hasPlaceholder(value: unknown): boolean {
  if (!isContainer(value)) return isString(value) && value.includes('⟦');
  for (const key in value) if (key.includes('⟦') || hasPlaceholder(value[key])) return true;
  return false;
}

const isBase64 = (holder: Record<string, unknown>, key: string): boolean =>
  key === 'blob' ? isString(holder.uri) : key === 'data' && (holder.type === 'image' || holder.type === 'audio');

/** A copy in which each key, string and number is changed. MCP's binary content is changed only if it is text. */
function mapJson<T>(
  value: T,
  change: (leaf: string | number | bigint) => unknown,
  order = (list: unknown[], _key: string): unknown[] => list,
): T {
  const changeEncoded = (base64: string): string => {
    const text = decodeText(Buffer.from(base64, 'base64'), true);
    const changed = text && String(change(text));
    return changed === text ? base64 : Buffer.from(changed!).toString('base64');
  };
  const map = (part: unknown, key: string): unknown => {
    if (isString(part) || typeof part === 'number' || typeof part === 'bigint') return change(part);
    if (Array.isArray(part))
      return order(
        part.map((item) => map(item, '')),
        key,
      );
    if (!isRecord(part)) return part;
    const members = Object.entries(part).map(([name, member]) => [
      change(name),
      isString(member) && isBase64(part, name) ? changeEncoded(member) : map(member, name),
    ]);
    return Object.fromEntries(members);
  };
  return map(value, '') as T;
}
