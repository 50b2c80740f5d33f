import { createLocalJWKSet, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import { messageOf } from '../../../contracts/errors.js';
import { jsonOrNothing } from '../../../support/json/json.js';
import { CannotVerify } from './claims.js';
import { fetchKeySet } from './discovery.js';

/** How long a key that the issuer has withdrawn can still pass. */
const FRESH_MS = 5 * 60_000;
/** The same, while the issuer cannot be reached. */
const MAX_AGE_MS = 6 * 60 * 60_000;
/** Anyone can send a token with an unknown key, so such tokens share one fetch in this time. */
const UNKNOWN_KEY_PAUSE_MS = 10_000;
const RETRY_PAUSE_MS = 2000;

/** It stays the same object for as long as the issuer publishes the same text. */
export interface KeySet {
  readonly text: string;
  readonly find: JWTVerifyGetKey;
}

/**
 * The issuer's signing keys, fetched on need. jose's remote key set is not used: once its keys are stale it fails for
 * as long as the issuer does, and fetches again for every request.
 */
export class IssuerKeys {
  #keys: KeySet | undefined;
  #fetchedAt = -Infinity;
  #searchedAt = -Infinity;
  /** Set while the latest fetch is one that failed. */
  #failedAt: number | undefined;
  #fetching: Promise<void> | undefined;

  constructor(
    private readonly issuer: string,
    private readonly warn: (message: string) => void,
  ) {}

  async current(): Promise<KeySet> {
    if (since(this.#fetchedAt) >= FRESH_MS) {
      const fetching = this.#fetch();
      // In a known outage, no request waits for the next attempt if the old keys will do.
      if (this.#failedAt === undefined || since(this.#fetchedAt) >= MAX_AGE_MS) await fetching;
    }
    if (!this.#keys || since(this.#fetchedAt) >= MAX_AGE_MS) throw new CannotVerify();
    return this.#keys;
  }

  /** For a token that no key of `tried` has signed. It gives `undefined` if the issuer has no other keys. */
  async newerThan(tried: KeySet): Promise<KeySet | undefined> {
    if (this.#keys !== tried) return this.#keys;
    if (this.#failedAt !== undefined || since(this.#searchedAt) >= UNKNOWN_KEY_PAUSE_MS) {
      this.#searchedAt = performance.now();
      void this.#fetch();
    }
    await this.#fetching;
    if (this.#failedAt !== undefined) throw new CannotVerify();
    return this.#keys === tried ? undefined : this.#keys;
  }

  #fetch(): Promise<void> | undefined {
    if (since(this.#failedAt ?? -Infinity) < RETRY_PAUSE_MS) return this.#fetching;
    return (this.#fetching ??= this.#load().finally(() => (this.#fetching = undefined)));
  }

  async #load(): Promise<void> {
    try {
      const text = await fetchKeySet(this.issuer);
      if (text !== this.#keys?.text)
        this.#keys = { text, find: createLocalJWKSet(jsonOrNothing(text) as JSONWebKeySet) };
      this.#fetchedAt = performance.now();
      this.#failedAt = undefined;
    } catch (error) {
      this.#failedAt = performance.now();
      this.warn(`The gateway could not get the keys of ${this.issuer}: ${messageOf(error)}`);
    }
  }
}

const since = (time: number): number => performance.now() - time;
