import { type ConnectionContext, type LoginLink, messageOf, type OAuthOptions } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { AccountRecords } from './tokens/account-records.js';
import { type LoginListener, watchLogin } from './tokens/login-watch.js';
import type { StoreState } from './tokens/store-state.js';
import type { Challenge } from './discovery/challenge.js';
import { type Grant, replaces, usable } from './formats.js';
import { includesScopes } from './scopes.js';
import { addSecretsOf, type HttpConfig, type OAuthSetup, setupFor } from './setup.js';

/** The delay before a failed early refresh is tried again. */
const RENEW_RETRY_MS = 5000;

const flows = (): Promise<typeof import('./flows/login-flows.js')> => import('./flows/login-flows.js');

/**
 * One server's current grant, and the ways to replace it. Code that talks to an issuer needs the SDK, which is slow to
 * load, so it is imported only when a token is needed.
 */
export class ServerAccount {
  readonly setup: OAuthSetup;
  /** Operations in flight, by kind. Concurrent requests share one. */
  readonly #inFlight = new Map<string, Promise<Grant | undefined>>();
  #grant: Grant | undefined;
  #loaded: Promise<void> | undefined;
  #renewAt = Infinity;

  constructor(private readonly records: AccountRecords) {
    this.setup = records.setup;
  }

  static of(config: HttpConfig, context: ConnectionContext, options: OAuthOptions, state: StoreState): ServerAccount {
    return new ServerAccount(new AccountRecords(setupFor(config, context, options), state));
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

  /** Replaces a rejected grant from the store or by a refresh, with no user interaction. */
  async renew(refused: Grant | undefined): Promise<Grant | undefined> {
    if (replaces(this.#grant, refused)) return this.#grant;
    return this.#once('renew', async () => {
      if (!refused) return usable(await this.#stored());
      const { refreshGrant } = await import('./tokens/refresh.js');
      return refreshGrant(this.records, refused);
    });
  }

  /** Obtains a new grant that satisfies a challenge. With `mayAsk`, that may start a login. */
  async acquire(refused: Grant | undefined, challenge: Challenge, mayAsk: boolean): Promise<Grant | undefined> {
    // One login at a time, since the one in progress may satisfy this challenge too.
    while (mayAsk && this.#inFlight.has('login')) await this.#inFlight.get('login');
    const isEnough = (grant: Grant | undefined): boolean =>
      replaces(grant, refused) && includesScopes(grant?.scope, challenge.scope);
    if (isEnough(this.#grant)) return this.#grant;
    const rejection = { challenge, mayAsk, hadToken: refused !== undefined, isEnough };
    const kind = mayAsk ? 'login' : `acquire ${challenge.scope}`;
    return this.#once(kind, async () => (await flows()).recover(this.records, rejection));
  }

  async login(): Promise<void> {
    await this.#once('login', async () => (await flows()).logIn(this.records));
  }

  beginLogin(): Promise<LoginLink> {
    if (this.setup.oauth.grant === 'device_code') return this.#beginDeviceLogin();
    return this.#withClearErrors(async () => (await flows()).beginLogin(this.records));
  }

  async completeLogin(callbackUrl: string | URL): Promise<void> {
    this.#use(await this.#withClearErrors(async () => (await flows()).completeLogin(this.records, callbackUrl)));
  }

  async logout(): Promise<void> {
    const { logOut } = await import('./tokens/revocation.js');
    await logOut(this.records).finally(() => this.#use(undefined));
  }

  async watch(listener: LoginListener): Promise<void> {
    if (this.setup.needsUser) await watchLogin(this.records, listener);
  }

  /** Resolves when the device flow has a code to show. Polling for the tokens continues in the background. */
  #beginDeviceLogin(): Promise<LoginLink> {
    return new Promise((resolve, reject) => {
      let isShown = false;
      const openUrl = ({ url, userCode }: LoginLink): void => {
        isShown = true;
        resolve({ url, userCode });
      };
      // No request waits for this login, so the server's timeouts keep running.
      const context: ConnectionContext = { ...this.setup.context, withoutTimeouts: (work) => work() };
      const setup = { ...this.setup, context, options: { ...this.setup.options, openUrl } };
      // The watcher must report this login, since that is what connects the server afterwards.
      new ServerAccount(new AccountRecords(setup, this.records.state, true)).login().catch((error: unknown) => {
        if (!isShown) reject(error);
        else if (!context.signal.aborted) context.logger.warn(messageOf(error));
      });
    });
  }

  async #load(): Promise<void> {
    const grant = await this.#stored();
    this.records.state.loadedGrants.set(this.setup.context.name, grant);
    this.#use(usable(grant));
  }

  async #stored(): Promise<Grant | undefined> {
    const id = await this.records.currentGrantId();
    return id === undefined ? undefined : this.records.grants.read(id);
  }

  #use(grant: Grant | undefined): Grant | undefined {
    this.#grant = grant;
    this.#renewAt = grant?.renewAt ?? Infinity;
    if (grant) addSecretsOf(this.setup, grant);
    return grant;
  }

  /** Runs `work` unless an operation of this kind is in flight, and makes the resulting grant the current one. */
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
