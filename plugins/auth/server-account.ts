import type { LoginLink } from '../../src/plugin/index.js';
import { ignore } from '../shared/ignore.js';
import type { AccountRecords } from './tokens/account-records.js';
import type { Challenge } from './discovery/challenge.js';
import { type Grant, replaces, usable } from './formats.js';
import type { LoginFlows } from './flows/login-flows.js';
import { includesScopes } from './scopes.js';
import { addSecretsOf, type Setup } from './setup.js';

/** How soon a renewal that failed before the token's expiry is tried again. */
const RENEW_RETRY_MS = 5000;

/**
 * One server's tokens: the grant in use, and each way of replacing it.
 * Whatever talks to an issuer needs the SDK, which is slow to load, and so is imported only when a token is needed.
 */
export class ServerAccount {
  readonly setup: Setup;
  readonly #records: AccountRecords;
  /** Work under way, by kind. All the requests that need it share it. */
  readonly #inFlight = new Map<string, Promise<Grant | undefined>>();
  #grant: Grant | undefined;
  #loaded: Promise<void> | undefined;
  #renewAt = Infinity;

  constructor(records: AccountRecords) {
    this.setup = records.setup;
    this.#records = records;
  }

  /** The grant to send now, renewed first if it is about to expire. */
  async current(): Promise<Grant | undefined> {
    await (this.#loaded ??= this.#load());
    if (this.#grant && Date.now() >= this.#renewAt) {
      // The old token may still work. If the server refuses it, the renewal is tried again and its failure reported.
      await this.renew(this.#grant).catch(ignore);
      if (Date.now() >= this.#renewAt) this.#renewAt = Date.now() + RENEW_RETRY_MS;
    }
    return this.#grant;
  }

  /** A grant other than the one refused, from the store or by a refresh. Nobody is asked. */
  async renew(refused: Grant | undefined): Promise<Grant | undefined> {
    if (replaces(this.#grant, refused)) return this.#grant;
    return this.#once('renew', async () => {
      if (!refused) return usable(await this.#stored());
      const { refreshGrant } = await import('./tokens/refresh.js');
      return refreshGrant(this.#records, refused);
    });
  }

  /** A new grant that meets a challenge. */
  async acquire(refused: Grant | undefined, challenge: Challenge, mayAsk: boolean): Promise<Grant | undefined> {
    // One login at a time: the one under way may well meet this challenge too.
    while (mayAsk && this.#inFlight.has('login')) await this.#inFlight.get('login');
    const isEnough = (grant: Grant | undefined): boolean =>
      replaces(grant, refused) && includesScopes(grant?.scope, challenge.scope);
    if (isEnough(this.#grant)) return this.#grant;
    const refusal = { challenge, mayAsk, hadToken: refused !== undefined, isEnough };
    return this.#once(mayAsk ? 'login' : `acquire ${challenge.scope}`, async () =>
      (await this.#flows()).answer(refusal),
    );
  }

  async login(): Promise<void> {
    await this.#once('login', async () => (await this.#flows()).login());
  }

  beginLogin(): Promise<LoginLink> {
    return this.#withClearErrors(async () => (await this.#flows()).begin());
  }

  async completeLogin(callbackUrl: string | URL): Promise<void> {
    this.#use(await this.#withClearErrors(async () => (await this.#flows()).complete(callbackUrl)));
  }

  async logout(): Promise<void> {
    const { logOut } = await import('./tokens/revocation.js');
    await logOut(this.#records).finally(() => this.#use(undefined));
  }

  async #flows(): Promise<LoginFlows> {
    const { LoginFlows } = await import('./flows/login-flows.js');
    return new LoginFlows(this.#records);
  }

  async #load(): Promise<void> {
    const grant = await this.#stored();
    this.#records.state.loadedGrants.set(this.setup.context.name, grant);
    this.#use(usable(grant));
  }

  async #stored(): Promise<Grant | undefined> {
    const id = await this.#records.currentGrantId();
    return id === undefined ? undefined : this.#records.grants.read(id);
  }

  #use(grant: Grant | undefined): Grant | undefined {
    this.#grant = grant;
    this.#renewAt = grant?.renewAt ?? Infinity;
    if (grant) addSecretsOf(this.setup, grant);
    return grant;
  }

  /** Runs `work` unless work of its kind is under way, and puts the grant that it gives to use. */
  #once(kind: string, work: () => Promise<Grant | undefined>): Promise<Grant | undefined> {
    const running =
      this.#inFlight.get(kind) ??
      this.#withClearErrors(async () => this.#use(await work())).finally(() => this.#inFlight.delete(kind));
    this.#inFlight.set(kind, running);
    return running;
  }

  #withClearErrors<T>(work: () => Promise<T>): Promise<T> {
    return work().catch(async (error: unknown) => {
      const { oauthFailure } = await import('./http/failures.js');
      throw oauthFailure(this.setup, error);
    });
  }
}
