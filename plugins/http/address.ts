import { validateHeaderName, validateHeaderValue } from 'node:http';
import { unescape } from 'node:querystring';
import {
  type ConnectionContext,
  type HeaderSource,
  isRecord,
  messageOf,
  PACKAGE_INFO,
  PatchbayError,
  quoted,
  type RemoteConfig,
  type Secrets,
} from '../../src/plugin/index.js';

/** Names are in lower case. */
export type HeaderMap = Record<string, string>;

export type HeaderFunction = Exclude<HeaderSource, HeaderMap>;

type ClientInfo = ConnectionContext['clientInfo'];

const MAX_TOKEN_LENGTH = 100;

/** A product's name and version may have only the characters of a token (RFC 9110, section 5.6.2). */
const asToken = (text: string): string => text.replace(/[^\w!#$%&'*+.^`|~-]+/g, '-').slice(0, MAX_TOKEN_LENGTH);

export function defaultHeaders(clientInfo: ClientInfo): HeaderMap {
  const products = [clientInfo, PACKAGE_INFO].filter((info) => info !== undefined);
  const named = products.map(({ name, version }) => [name, version].filter(Boolean).map(asToken).join('/'));
  return { 'user-agent': named.join(' '), 'accept-encoding': 'identity' };
}

/** The value of an `Authorization` header for the credentials in a URL, if it has any. */
export function basicCredentials({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64')}`;
}

export function bareUrl(url: string): URL {
  return Object.assign(new URL(url), { username: '', password: '', hash: '' });
}

/** The credentials of one request, which are redacted until it ends. */
export class HeldSecrets {
  #releases: (() => void)[] | undefined = [];

  constructor(private readonly secrets: Secrets) {}

  add(headers: HeaderMap): void {
    for (const [name, value] of Object.entries(headers)) {
      const release = this.secrets.hold(value, name);
      if (this.#releases) this.#releases.push(release);
      else release();
    }
  }

  release(): void {
    for (const release of this.#releases ?? []) release();
    this.#releases = undefined;
  }
}

/** A server's URL, and the headers that its config adds to each request. */
export class Address {
  /** Without credentials, which are sent in a header. */
  readonly url: URL;
  readonly #fixed: HeaderMap;
  readonly #ask: HeaderFunction | undefined;
  readonly #secrets: Secrets;

  constructor({ url, headers = {} }: Pick<RemoteConfig, 'url' | 'headers'>, secrets: Secrets, clientInfo?: ClientInfo) {
    this.url = bareUrl(url);
    const authorization = basicCredentials(new URL(url));
    this.#secrets = secrets;
    this.#fixed = { ...defaultHeaders(clientInfo), ...(authorization && { authorization }) };
    if (typeof headers === 'function') this.#ask = headers;
    else Object.assign(this.#fixed, checkedHeaders(headers));
  }

  /**
   * The headers for one request. A `headers` function's values are redacted until `held` is released, or briefly
   * without it. `given` is the function's result, if it was called already.
   */
  async headers(held?: HeldSecrets, given?: HeaderMap): Promise<HeaderMap> {
    if (!this.#ask) return this.#fixed;
    const headers = given ?? (await askHeaders(this.#ask));
    const holder = held ?? new HeldSecrets(this.#secrets);
    holder.add(headers);
    if (!held) holder.release();
    return { ...this.#fixed, ...headers };
  }
}

export async function askHeaders(ask: HeaderFunction): Promise<HeaderMap> {
  let given: unknown;
  try {
    given = await ask();
  } catch (cause) {
    if (cause instanceof PatchbayError) throw cause;
    throw new PatchbayError('CONNECT_FAILED', `Its "headers" function threw: ${messageOf(cause)}`, { cause });
  }
  return checkedHeaders(given);
}

function checkedHeaders(given: unknown): HeaderMap {
  if (!isRecord(given)) throw new PatchbayError('INVALID_CONFIG', 'Its "headers" function must give a map of strings.');
  const headers: HeaderMap = {};
  for (const [name, value] of given instanceof Headers ? given : Object.entries(given)) {
    if (value === undefined) continue;
    try {
      // A token that is read from a file ends with a line feed.
      const text = (value as string).trim();
      validateHeaderName(name);
      validateHeaderValue(name, text);
      headers[name.toLowerCase()] = text;
    } catch {
      const rule = 'a name has no spaces or colons, and a value is one line of Latin-1 text';
      throw new PatchbayError('INVALID_CONFIG', `The header ${quoted(name)} cannot be sent: ${rule}.`);
    }
  }
  return headers;
}
