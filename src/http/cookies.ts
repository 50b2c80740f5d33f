import type { HeaderMap } from './address.js';
import type { HeldSecrets } from './held-secrets.js';
import { asHttp } from './redirects.js';

/** What RFC 6265 asks a client to keep at least. */
const MOST_COOKIES = 50;
const MOST_COOKIE_LENGTH = 4096;

interface Cookie {
  readonly origin: string;
  readonly path: string;
  readonly name: string;
  readonly value: string;
  /** In epoch milliseconds. */
  readonly expiresAt: number;
}

const cookiesByConnection = new WeakMap<object, Cookies>();

/** The cookies of one connection, in memory. Each goes back only to the origin that set it, whatever it allows. */
export class Cookies {
  /** By origin, path and name, the most recently set last. */
  readonly #cookies = new Map<string, Cookie>();

  /** The transports that one connection tries in turn share a context, and so reach the same replica. */
  static of(context: object): Cookies {
    const cookies = cookiesByConnection.get(context) ?? new Cookies();
    cookiesByConnection.set(context, cookies);
    return cookies;
  }

  /** Adds the cookies for a URL to a request's headers, after any that the config gives under other names. */
  addTo(headers: HeaderMap, url: URL, held: HeldSecrets): void {
    if (this.#cookies.size === 0) return;
    const { origin, pathname } = asHttp(url);
    const now = Date.now();
    const cookies = [...this.#cookies.values()]
      .filter((cookie) => cookie.origin === origin && cookie.expiresAt > now && isUnder(pathname, cookie.path))
      .sort((a, b) => b.path.length - a.path.length);
    if (cookies.length === 0) return;
    for (const { name, value } of cookies) held.add({ [name]: value });
    const isReplaced = (pair: string): boolean => cookies.some(({ name }) => pair.startsWith(`${name}=`));
    const configured = headers.cookie?.split(/; */).filter((pair) => pair && !isReplaced(pair)) ?? [];
    headers.cookie = [...configured, ...cookies.map(({ name, value }) => `${name}=${value}`)].join('; ');
  }

  /** Takes a response's `Set-Cookie` headers. */
  async store(url: URL, lines: readonly string[]): Promise<void> {
    const { parseSetCookie } = await import('set-cookie-parser');
    const { origin, hostname, pathname } = asHttp(url);
    const folder = pathname.slice(0, pathname.lastIndexOf('/')) || '/';
    const fitting = lines.filter((line) => line.length <= MOST_COOKIE_LENGTH);
    for (const parsed of parseSetCookie(fitting, { decodeValues: false, silent: true })) {
      const { name, value, domain, maxAge, expires } = parsed;
      if (!name || (domain && !`.${hostname}`.endsWith(domain.toLowerCase().replace(/^\.?/, '.')))) continue;
      const path = parsed.path?.startsWith('/') ? parsed.path : folder;
      const expiresAt = maxAge === undefined ? (expires?.getTime() ?? Infinity) : Date.now() + maxAge * 1000;
      const key = `${origin}${path};${name}`;
      this.#cookies.delete(key);
      if (expiresAt > Date.now()) this.#cookies.set(key, { origin, path, name, value, expiresAt });
    }
    for (const oldest of this.#cookies.keys()) if (this.#cookies.size > MOST_COOKIES) this.#cookies.delete(oldest);
  }
}

function isUnder(pathname: string, path: string): boolean {
  return pathname === path || pathname.startsWith(path.endsWith('/') ? path : `${path}/`);
}
