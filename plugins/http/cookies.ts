import type { HeaderMap, HeldSecrets } from './address.js';
import { asHttp } from './redirects.js';

/** RFC 6265 requires a client to keep at least this many. */
const MAX_COOKIES = 50;
const MAX_COOKIE_LENGTH = 4096;
const MAX_OWNERS = 1000;
/** The cookies with which load balancers pin a client to a replica. They do not identify the user. */
const AFFINITY_COOKIE =
  /^(AWS[AE]LB(TG)?(CORS)?|ASLBSA(CORS)?|GCI?LB|GAESA|__cflb|INGRESSCOOKIE|SERVERID|route(id)?|BIGipServer.*)$|affinity|sticky/i;

interface Cookie {
  readonly origin: string;
  readonly path: string;
  readonly name: string;
  readonly value: string;
  /** In epoch milliseconds. */
  readonly expiresAt: number;
}

/** Keyed by origin, path and name. The most recently set cookie is last. */
type Jar = Map<string, Cookie>;

const cookiesByConnection = new WeakMap<object, Cookies>();

/**
 * The cookies of one connection, in memory. Each is sent only to the origin that set it, whatever its `Domain`, and
 * only with the credentials that received it. A request's `owner` identifies those credentials.
 */
export class Cookies {
  /** Keyed by owner. The most recently used jar is last. */
  readonly #jars = new Map<string, Jar>();
  readonly #affinity: Jar = new Map();

  /** The transports that one connection tries in turn share a context, and so reach the same replica. */
  static of(context: object): Cookies {
    const cookies = cookiesByConnection.get(context) ?? new Cookies();
    cookiesByConnection.set(context, cookies);
    return cookies;
  }

  /** Adds the cookies for a URL to a request's headers, after any that the config gives under other names. */
  addTo(headers: HeaderMap, url: URL, owner: () => string, held: HeldSecrets): void {
    if (this.#jars.size === 0 && this.#affinity.size === 0) return;
    const own = this.#jars.size > 0 ? this.#jarOf(owner()) : undefined;
    const { origin, pathname } = asHttp(url);
    const now = Date.now();
    const cookies = [...this.#affinity.values(), ...(own?.values() ?? [])]
      .filter((cookie) => cookie.origin === origin && cookie.expiresAt > now && isUnder(pathname, cookie.path))
      .sort((a, b) => b.path.length - a.path.length);
    if (cookies.length === 0) return;
    for (const { name, value } of cookies) held.add({ [name]: value });
    const isReplaced = (pair: string): boolean => cookies.some(({ name }) => pair.startsWith(`${name}=`));
    const configured = headers.cookie?.split(/; */).filter((pair) => pair && !isReplaced(pair)) ?? [];
    headers.cookie = [...configured, ...cookies.map(({ name, value }) => `${name}=${value}`)].join('; ');
  }

  async store(url: URL, owner: string, lines: readonly string[]): Promise<void> {
    const { parseSetCookie } = await import('set-cookie-parser');
    const { origin, hostname, pathname } = asHttp(url);
    const folder = pathname.slice(0, pathname.lastIndexOf('/')) || '/';
    const own: Jar = this.#jarOf(owner) ?? new Map();
    const fitting = lines.filter((line) => line.length <= MAX_COOKIE_LENGTH);
    for (const parsed of parseSetCookie(fitting, { decodeValues: false, silent: true })) {
      const { name, value, domain, maxAge, expires } = parsed;
      if (!name || (domain && !`.${hostname}`.endsWith(domain.toLowerCase().replace(/^\.?/, '.')))) continue;
      const path = parsed.path?.startsWith('/') ? parsed.path : folder;
      const expiresAt = maxAge === undefined ? (expires?.getTime() ?? Infinity) : Date.now() + maxAge * 1000;
      const key = `${origin}${path};${name}`;
      const jar = AFFINITY_COOKIE.test(name) ? this.#affinity : own;
      jar.delete(key);
      if (expiresAt > Date.now()) jar.set(key, { origin, path, name, value, expiresAt });
      keepNewest(jar, MAX_COOKIES);
    }
    if (own.size > 0) this.#jars.set(owner, own);
    keepNewest(this.#jars, MAX_OWNERS);
  }

  #jarOf(owner: string): Jar | undefined {
    const jar = this.#jars.get(owner);
    if (jar && this.#jars.delete(owner)) this.#jars.set(owner, jar);
    return jar;
  }
}

function keepNewest(map: Map<string, unknown>, count: number): void {
  for (const oldest of map.keys()) {
    if (map.size <= count) return;
    map.delete(oldest);
  }
}

function isUnder(pathname: string, path: string): boolean {
  return pathname === path || pathname.startsWith(path.endsWith('/') ? path : `${path}/`);
}
