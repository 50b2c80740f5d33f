import { homedir } from 'node:os';
import { dirname, isAbsolute, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { isRecord, isString } from '../json/json.js';
import { isContainer } from '../json/map-leaves.js';
import { withHome } from '../process/paths.js';
import { realPathOf } from '../process/real-paths.js';
import { type NamedValue, REDACTED, type SecretSet } from '../secrets/secrets.js';
import { escapeRegExp, unusedName } from '../text/text.js';

const PLACEHOLDER = /(⟦[^⟦⟧]*⟧)/;
const SCRIPT = /\.([cm]?[jt]s|py)$/;
const LOOPBACK = /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/;

export interface LocalSource {
  /** The server's config, with only a script's own arguments in `args`. */
  readonly config: Readonly<Record<string, unknown>>;
  readonly secrets: SecretSet;
  /** Begins the names of this server's placeholders. */
  readonly prefix?: string;
}

/** Replaces values in a text. `placeholderOf` has the placeholder of each spelling that has one. */
type Mask = (text: string, replace: (found: string) => string) => string;

/**
 * The secrets and paths of servers' configs on this machine. A file for a repository holds a placeholder for each, such
 * as `⟦API_KEY⟧` or `⟦cwd⟧`, which another machine fills in from its own config.
 */
export class LocalValues {
  readonly #values = new Map<string, string>();
  readonly #placeholders = new Map<string, string>();
  readonly #masks: Mask[];

  /** `credentials` leaves plain settings alone, as a definition needs. `all` covers each value of `env` and `headers`. */
  constructor(sources: readonly LocalSource[], scope: 'credentials' | 'all') {
    for (const { secrets, prefix = '' } of sources) {
      for (const [name, value] of secrets.named(scope)) this.#add(prefix + name, value, []);
    }
    const paths = sources.flatMap(({ config, prefix = '' }) =>
      pathsOf(config).flatMap(([name, path]) => this.#add(prefix + name, path, otherSpellingsOf(path))),
    );
    const longestFirst = [...new Set(paths)].sort((a, b) => b.length - a.length).map(escapeRegExp);
    // A path must be whole: `/home/al` is not in `/home/alice`, nor `/app` in `https://example.com/app`.
    const pattern = new RegExp(`(?<![\\w.-])(?:${longestFirst.join('|') || '(?!)'})(?![\\w-]|\\.\\w)`, 'g');
    this.#masks = [
      ...sources.map(
        ({ secrets }): Mask =>
          (text, replace) =>
            secrets[scope === 'all' ? 'redact' : 'redactDefinition'](text, replace),
      ),
      (text, replace) => text.replace(pattern, replace),
    ];
  }

  /** A secret in another encoding than the config's, or one from a login, has no placeholder and cannot be restored. */
  hide<T>(value: T): T {
    return mapTexts(value, (text) => this.#mask(text, (found) => this.#placeholders.get(found) ?? REDACTED));
  }

  /** A placeholder that has no value here stays. */
  restore<T>(value: T): T {
    return mapTexts(value, (text) => this.#restore(text));
  }

  /** A form that is equal for definitions that differ only in local values, or in the order of `required`. */
  comparable<T>(value: T): T {
    const change = (text: string): string => this.#mask(this.#restore(text), () => REDACTED);
    return mapTexts(value, change, (list, key) => (key === 'required' && list.every(isString) ? list.sort() : list));
  }

  /** Returns all spellings. Of two names for one value, the first is written. */
  #add(name: string, value: string, others: readonly string[]): string[] {
    const placeholder = `⟦${unusedName(name, (taken) => this.#values.has(`⟦${taken}⟧`))}⟧`;
    const spellings = [value, ...others];
    this.#values.set(placeholder, value);
    for (const spelling of spellings)
      if (!this.#placeholders.has(spelling)) this.#placeholders.set(spelling, placeholder);
    return spellings;
  }

  #restore(text: string): string {
    return text.includes('⟦') ? this.#mapParts(text, (part) => this.#values.get(part) ?? part) : text;
  }

  /** Each mask skips the placeholders of those before it, since a server's name may be another server's setting. */
  #mask(text: string, replace: (found: string) => string): string {
    return this.#masks.reduce(
      (masked, mask) => this.#mapParts(masked, (part) => (this.#values.has(part) ? part : mask(part, replace))),
      text,
    );
  }

  #mapParts(text: string, change: (part: string) => string): string {
    return text.split(PLACEHOLDER).map(change).join('');
  }
}

/** Whether any string or key of a JSON value may have one. */
export function hasPlaceholder(value: unknown): boolean {
  if (!isContainer(value)) return isString(value) && value.includes('⟦');
  for (const key in value) if (key.includes('⟦') || hasPlaceholder(value[key])) return true;
  return false;
}

/** The paths that a server can know from its config, by where it has them. A server on another host knows none. */
function pathsOf({ url, script, command, args, env, cwd }: LocalSource['config']): NamedValue[] {
  const address = URL.parse(String(url ?? script));
  if (address?.hostname && !LOOPBACK.test(address.hostname)) return [];
  const folder = resolve(isString(cwd) ? withHome(cwd) : '.');
  const words = Array.isArray(args) ? args.map(String) : [];
  const given: (readonly [string, unknown])[] = [
    ...words.map((word, index): NamedValue => [`args.${index}`, word.replace(/^-[\w-]+=/, '')]),
    ...Object.entries(isRecord(env) ? env : {}),
    ['script', script],
    ['command', command],
  ];
  // Any other relative path is inside the working folder, and is written with that folder's placeholder.
  const outside = given.flatMap(([name, value]): NamedValue[] =>
    isString(value) && (isAbsolute(withHome(value)) || /^\.\.([\\/]|$)/.test(value))
      ? [[name, resolve(folder, withHome(value))]]
      : [],
  );
  const program = [script, ...words].find((word) => isString(word) && SCRIPT.test(word)) as string | undefined;
  const paths: NamedValue[] = [
    ...outside,
    ['cwd', folder],
    ['script folder', program ? dirname(resolve(folder, program)) : folder],
    ['host cwd', process.cwd()],
    ['home', homedir()],
  ];
  return paths.filter(([, path]) => dirname(path) !== path);
}

const otherSpellingsOf = (path: string): string[] =>
  [path, realPathOf(path)].flatMap((one) => [one, one.replaceAll('\\', '/'), pathToFileURL(one).pathname]);

/** A copy of a JSON value in which every string and key is changed. */
function mapTexts<T>(value: T, change: (text: string) => string, order = (list: unknown[], _key: string) => list): T {
  const map = (part: unknown, key: string): unknown => {
    if (isString(part)) return change(part);
    if (Array.isArray(part))
      return order(
        part.map((item) => map(item, '')),
        key,
      );
    if (!isRecord(part)) return part;
    return Object.fromEntries(Object.entries(part).map(([name, member]) => [change(name), map(member, name)]));
  };
  return map(value, '') as T;
}
