import {
  computeScopeUnion,
  isStrictScopeSuperset,
  type OAuthClientInformationMixed,
} from '@modelcontextprotocol/client';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import { hashOf } from '../../src/support/json.js';
import { ignore } from '../../src/support/waiting.js';
import { type Challenge, discover, type Discovery, provokeChallenge, sameIssuer } from './discovery.js';
import { newDpopKey } from './dpop.js';
import { isRefusal, oauthFailure } from './failures.js';
import { type Authority, type Grant, GRANTS, REGISTRATIONS, SERVER_NOTES, type ServerNote } from './formats.js';
import { NoAnswerError } from './oauth-fetch.js';
import { logInPerson, registrationId } from './person-login.js';
import { loginRequired, type Setup } from './setup.js';
import { Shelf, type Memory } from './shelf.js';
import { addSecretsOf, grantToClient, refresh, revoke } from './token-endpoint.js';

/** How soon a renewal that failed early, or a save that failed, is tried again. */
const RETRY_MS = 5000;

/** One server's tokens: the grant in use, and each way of replacing it. */
export class ServerAccount {
  readonly setup: Setup;
  readonly #grants: Shelf<Grant>;
  readonly #notes: Shelf<ServerNote>;
  readonly #registrations: Shelf<OAuthClientInformationMixed>;
  readonly #noteId: string;
  /** Work under way, which all the requests that need it share. */
  readonly #flights = new Map<string, Promise<Grant | undefined>>();
  #grant: Grant | undefined;
  #loaded: Promise<unknown> | undefined;
  #upkeepAt = Infinity;

  constructor(setup: Setup, memory: Memory) {
    this.setup = setup;
    this.#grants = new Shelf(setup.context, GRANTS, memory);
    this.#notes = new Shelf(setup.context, SERVER_NOTES, memory);
    this.#registrations = new Shelf(setup.context, REGISTRATIONS, memory);
    this.#noteId = this.#idOf([setup.address.url.href]);
  }

  /** The grant to send now, renewed first if it is about to expire. */
  async current(): Promise<Grant | undefined> {
    await (this.#loaded ??= this.#stored().then((grant) => this.#use(grant)));
    const grant = this.#grant;
    if (grant && Date.now() >= this.#upkeepAt) await this.#shared('upkeep', () => this.#keepUp(grant));
    return this.#grant;
  }

  /** A grant other than the one refused, from the store or by a refresh. Nobody is asked. */
  async renew(refused: Grant | undefined): Promise<Grant | undefined> {
    if (this.#isOther(this.#grant, refused)) return this.#grant;
    return this.#shared('renew', async () => {
      const grant = refused ? await this.#refreshed(refused) : await this.#stored();
      return this.#use(grant);
    });
  }

  /** A new grant that meets a challenge. */
  async acquire(refused: Grant | undefined, challenge: Challenge, mayAsk: boolean): Promise<Grant | undefined> {
    // One login at a time: the one under way may well meet this challenge too.
    while (mayAsk && this.#flights.has('ask')) await this.#flights.get('ask');
    const meets = (grant: Grant | undefined): boolean =>
      this.#isOther(grant, refused) && !isStrictScopeSuperset(challenge.scope, grant?.scope);
    if (meets(this.#grant)) return this.#grant;
    return this.#shared(mayAsk ? 'ask' : `acquire ${challenge.scope}`, async () => {
      const found = await discover(this.setup, challenge).catch((error: unknown) => {
        if (refused || mayAsk || !this.setup.needsPerson || !(error instanceof NoAnswerError)) throw error;
        throw loginRequired(this.setup, `It needs a login, which is not on offer just now. ${error.message}`, error);
      });
      const stored = await this.#grants.read(this.#grantId(found.authority));
      if (!meets(stored)) return this.#obtain(found, challenge, stored, mayAsk);
      await this.#note(found.authority);
      return this.#use(stored);
    });
  }

  async login(): Promise<void> {
    await this.#shared('ask', async () => {
      const challenge = await provokeChallenge(this.setup);
      const found = await discover(this.setup, challenge ?? {});
      if (!challenge && !found.authority.metadata) {
        throw new PatchbayError('INVALID_CONFIG', 'It does not ask for a login, and publishes no OAuth metadata.');
      }
      return this.#obtain(found, challenge ?? {}, await this.#grants.read(this.#grantId(found.authority)), true);
    });
  }

  async logout(): Promise<void> {
    const note = await this.#notes.read(this.#noteId);
    if (note) {
      const id = this.#grantId(note);
      const grant = await this.#grants.withLock(id, async () => {
        const stored = await this.#grants.read(id);
        await this.#grants.write(id, undefined);
        return stored;
      });
      await this.#registrations.write(registrationId(this.setup, note), undefined);
      if (!this.#grants.isDown) await this.#notes.write(this.#noteId, undefined);
      if (grant) await this.#revoke(grant);
    }
    this.#use(undefined);
    if (this.#notes.isDown || this.#grants.isDown) {
      throw new PatchbayError('CONNECT_FAILED', 'The store is down, so it may still hold the tokens. Log out again.');
    }
  }

  async #revoke(grant: Grant): Promise<void> {
    addSecretsOf(this.setup, grant);
    await revoke(this.setup, grant).catch((error: unknown) => {
      this.setup.context.logger.warn(`Its tokens are forgotten, but could not be revoked: ${messageOf(error)}`);
    });
  }

  async #obtain(found: Discovery, challenge: Challenge, old: Grant | undefined, mayAsk: boolean): Promise<Grant> {
    const { setup } = this;
    const { authority } = found;
    const note = await this.#notes.read(this.#noteId);
    this.#assertTrusted(authority, note);
    const wanted = computeScopeUnion(old?.scope, note?.wantedScope, setup.oauth.scope, challenge.scope);
    if (setup.needsPerson && !mayAsk) {
      if (authority.metadata && (old ?? note)) await this.#note(authority, wanted);
      const need = challenge.error === 'insufficient_scope' ? `a login with the scope "${challenge.scope}"` : 'a login';
      throw loginRequired(setup, `It needs ${need}${authority.metadata ? '' : ', or an API key in its "headers"'}.`);
    }
    const dpopKey = (setup.oauth.dpop ?? found.requiresDpop) ? await newDpopKey() : undefined;
    const terms = { authority, scope: wanted ?? found.scope, dpopKey };
    const grant = await (setup.needsPerson
      ? logInPerson(setup, terms, this.#registrations)
      : grantToClient(setup, terms));
    const id = this.#grantId(authority);
    await this.#grants.withLock(id, () => this.#grants.write(id, grant));
    await this.#note(authority);
    this.#use(grant);
    return grant;
  }

  /** The server names its authorization server, and must not be able to send a client's secret to another. */
  #assertTrusted({ issuer }: Authority, note: ServerNote | undefined): void {
    const { oauth } = this.setup;
    const trusted = oauth.issuer ?? (oauth.clientId || oauth.assertion ? note?.issuer : undefined);
    if (trusted === undefined || sameIssuer(trusted, issuer)) return;
    const problem = `It names the authorization server ${issuer}, but its credentials are for ${trusted}.`;
    throw new PatchbayError('AUTH_REQUIRED', `${problem} If the change is right, set "oauth.issuer" to the new one.`);
  }

  /** One refresh at a time, in any process. Whoever comes later finds the new tokens in the store. */
  #refreshed(old: Grant): Promise<Grant | undefined> {
    const id = this.#grantId(old.authority);
    return this.#grants.withLock(id, async () => {
      const stored = await this.#grants.read(id);
      if (!stored || (this.#isOther(stored, old) && Date.now() < (stored.renewAt ?? Infinity))) return stored;
      try {
        const { refreshToken } = stored;
        if (!refreshToken && this.setup.needsPerson) return stored;
        const grant = await (refreshToken
          ? refresh(this.setup, stored, refreshToken)
          : grantToClient(this.setup, stored));
        await this.#grants.write(id, grant);
        return grant;
      } catch (error) {
        if (!isRefusal(error)) throw error;
        this.setup.context.logger.debug(`The refresh was refused: ${error.code}.`);
        return this.#discard(stored, error.code);
      }
    });
  }

  /** Discards the grant that failed, and no other: a process that had no lock may have saved a good one meanwhile. */
  async #discard(failed: Grant, code: string): Promise<Grant | undefined> {
    const id = this.#grantId(failed.authority);
    const latest = await this.#grants.read(id);
    if (this.#isOther(latest, failed)) return latest;
    // A wrong secret in the config says nothing against the tokens, which other processes may be using.
    if (code === 'invalid_client' && !failed.client) return undefined;
    await this.#grants.write(id, undefined);
    await this.#note(failed.authority, failed.scope);
    if (code !== 'invalid_grant')
      await this.#registrations.write(registrationId(this.setup, failed.authority), undefined);
    return undefined;
  }

  /** A failure here is no loss: the token may still serve, and a refusal of it leads to another try. */
  async #keepUp(grant: Grant): Promise<undefined> {
    const isDue = Date.now() >= (grant.renewAt ?? Infinity);
    if (isDue) await this.renew(grant).catch(ignore);
    else void this.#stored().then((stored) => this.#grant === grant && this.#use(stored));
    if (this.#upkeepAt <= Date.now()) this.#upkeepAt = Date.now() + RETRY_MS;
  }

  async #stored(): Promise<Grant | undefined> {
    const note = await this.#notes.read(this.#noteId);
    const isTrusted = note && sameIssuer(this.setup.oauth.issuer ?? note.issuer, note.issuer);
    return isTrusted ? this.#grants.read(this.#grantId(note)) : undefined;
  }

  #use(grant: Grant | undefined): Grant | undefined {
    this.#grant = grant;
    if (!grant) return undefined;
    addSecretsOf(this.setup, grant);
    const isUnsaved = this.#grants.isUnsaved(this.#grantId(grant.authority));
    this.#upkeepAt = Math.min(grant.renewAt ?? Infinity, isUnsaved ? Date.now() + RETRY_MS : Infinity);
    return grant;
  }

  #note({ issuer, resource }: Authority, wantedScope?: string): Promise<void> {
    return this.#notes.write(this.#noteId, { issuer, resource, wantedScope });
  }

  #isOther(grant: Grant | undefined, than: Grant | undefined): boolean {
    return grant !== undefined && (grant.accessToken !== than?.accessToken || grant.refreshToken !== than.refreshToken);
  }

  #grantId({ issuer, resource }: Authority): string {
    return this.#idOf([issuer, resource ?? this.setup.address.url.href]);
  }

  /** Configs with different clients, or a client's own grant and a person's, never share tokens. */
  #idOf(parts: string[]): string {
    return hashOf([...parts, this.setup.oauth.clientId ?? '', this.setup.needsPerson]);
  }

  #shared(kind: string, work: () => Promise<Grant | undefined>): Promise<Grant | undefined> {
    const flight =
      this.#flights.get(kind) ??
      work()
        .catch((error: unknown) => Promise.reject(oauthFailure(this.setup, error)))
        .finally(() => this.#flights.delete(kind));
    this.#flights.set(kind, flight);
    return flight;
  }
}
