import { type LoginLink, PatchbayError } from '../../../src/plugin/index.js';
import type { AccountRecords } from '../tokens/account-records.js';
import { type Challenge, requestChallenge } from '../discovery/challenge.js';
import { beginCodeFlow, completeCodeFlow, logInByCode } from './code-flow.js';
import { logInByDevice } from './device-flow.js';
import { discover, type DiscoveryResult } from '../discovery/discover.js';
import { newDpopKey } from '../tokens/dpop.js';
import { isOutage } from '../http/failures.js';
import { type Authority, type Grant, type GrantRequest, type ServerRecord, usable } from '../formats.js';
import { unionOf } from '../scopes.js';
import { callbackParameters, PendingLogins } from './pending-logins.js';
import { loginRequired, sameIssuer, type OAuthSetup } from '../setup.js';
import { requestClientTokens } from '../tokens/token-endpoint.js';

/** A 401 or 403 that a refresh cannot fix. */
interface TokenRejection {
  readonly challenge: Challenge;
  readonly hadToken: boolean;
  /** Whether the user may be asked to log in. */
  readonly mayAsk: boolean;
  readonly isEnough: (grant: Grant | undefined) => boolean;
}

/** Obtains a new grant for one server: discovers the issuer, chooses the scopes, and runs the configured flow. */
export class LoginFlows {
  readonly #setup: OAuthSetup;

  constructor(private readonly records: AccountRecords) {
    this.#setup = records.setup;
  }

  async recover({ challenge, hadToken, mayAsk, isEnough }: TokenRejection): Promise<Grant | undefined> {
    const cannotLogIn = this.#setup.needsUser && !mayAsk;
    const found = await this.#discover(challenge).catch((error: unknown) => {
      if (hadToken || !cannotLogIn || !isOutage(error)) throw error;
      throw loginRequired(this.#setup, `It needs a login, which is not on offer just now. ${error.message}`, error);
    });
    const stored = await this.records.grants.read(this.records.grantId(found.authority));
    if (isEnough(stored)) return this.#adopt(found.authority, stored);
    if (cannotLogIn) throw await this.#deferLogin(found.authority, challenge, stored);
    return this.#obtainOrFollow(await this.#requestFor(found, challenge), isEnough);
  }

  async login(): Promise<Grant> {
    return this.#obtain(await this.#explicitRequest(), this.#setup.context.signal);
  }

  async begin(): Promise<LoginLink> {
    const { context, redirectUri, loginTimeout, needsUser } = this.#setup;
    if (!needsUser) throw new PatchbayError('INVALID_CONFIG', "It uses the client's own credentials, not a login.");
    if (!redirectUri) {
      throw new PatchbayError('INVALID_CONFIG', 'beginLogin() needs "oauth.redirectUri": the route of the callback.');
    }
    const { url, request } = await beginCodeFlow(this.records, await this.#explicitRequest(), redirectUri);
    const login = { server: context.name, serverId: this.records.serverId, request };
    await new PendingLogins(context).add(login, loginTimeout);
    return { url };
  }

  async complete(callbackUrl: string | URL): Promise<Grant> {
    const callback = callbackParameters(callbackUrl);
    const { serverId, request } = await new PendingLogins(this.#setup.context).take(callback);
    const isOwn = serverId === this.records.serverId || serverId === this.records.legacy.serverId;
    if (!isOwn) throw new Error('Its URL or client has changed since the login began.');
    this.#assertTrusted(request.authority, await this.records.readServer());
    return completeCodeFlow(this.records, request, callback);
  }

  async #discover(challenge: Challenge): Promise<DiscoveryResult> {
    const server = await this.records.readServer();
    return discover(this.#setup, challenge, server?.issuer);
  }

  /** The token request for a login that the application started, with no 401 before it. */
  async #explicitRequest(): Promise<GrantRequest> {
    const challenge = await requestChallenge(this.#setup);
    const found = await this.#discover(challenge ?? {});
    if (!challenge && !found.authority.metadata) {
      throw new PatchbayError('INVALID_CONFIG', 'It does not ask for a login, and publishes no OAuth metadata.');
    }
    return this.#requestFor(found, challenge ?? {});
  }

  async #requestFor(found: DiscoveryResult, challenge: Challenge): Promise<GrantRequest> {
    const { oauth, needsUser } = this.#setup;
    const { authority } = found;
    const scope = (await this.#wantedScope(authority, challenge)) ?? found.scope;
    const canStayLoggedIn = needsUser && authority.metadata?.scopes_supported?.includes('offline_access');
    return {
      authority,
      scope: canStayLoggedIn ? unionOf(scope, 'offline_access') : scope,
      dpopKey: (oauth.dpop ?? found.requiresDpop) ? await newDpopKey() : undefined,
    };
  }

  /** The scopes of the last login, plus any demanded since. It throws if the issuer is not trusted. */
  async #wantedScope(authority: Authority, challenge: Challenge): Promise<string | undefined> {
    const { records } = this;
    const server = await records.readServer();
    this.#assertTrusted(authority, server);
    const old = await records.grants.read(records.grantId(authority));
    return unionOf(old?.scope, server?.wantedScope, this.#setup.oauth.scope, challenge.scope);
  }

  /** Stores the scopes that the next login must request, and returns the error that asks for that login. */
  async #deferLogin(authority: Authority, challenge: Challenge, old: Grant | undefined): Promise<PatchbayError> {
    const { records } = this;
    const wanted = await this.#wantedScope(authority, challenge);
    const isKnown = old ?? (await records.servers.read(records.serverId));
    if (authority.metadata && isKnown) await records.writeServer(authority, wanted);
    const need = challenge.error === 'insufficient_scope' ? `a login with the scope "${challenge.scope}"` : 'a login';
    const orKey = authority.metadata ? '' : ', or an API key in its "headers"';
    const unread = records.failure ? ` The store may hold one, but cannot be read (${records.failure}).` : '';
    return loginRequired(this.#setup, `It needs ${need}${orKey}.${unread}`);
  }

  #obtain(request: GrantRequest, signal: AbortSignal): Promise<Grant> {
    const { needsUser, oauth } = this.#setup;
    if (!needsUser) return this.records.saveLogin(requestClientTokens(this.#setup, request));
    return (oauth.grant === 'device_code' ? logInByDevice : logInByCode)(this.records, request, signal);
  }

  /** Runs the flow, but stops early if the user logs in elsewhere, such as in another process. */
  async #obtainOrFollow(request: GrantRequest, isEnough: TokenRejection['isEnough']): Promise<Grant | undefined> {
    const { grants } = this.records;
    const id = this.records.grantId(request.authority);
    const loggedIn = new AbortController();
    const stopWatching = grants.watch(id, () => {
      void grants.read(id).then((grant) => isEnough(grant) && loggedIn.abort());
    });
    try {
      return await this.#obtain(request, AbortSignal.any([this.#setup.context.signal, loggedIn.signal]));
    } catch (error) {
      if (!loggedIn.signal.aborted) throw error;
      return await this.#adopt(request.authority, usable(await grants.read(id)));
    } finally {
      stopWatching();
    }
  }

  /** Uses a grant that another process has obtained. */
  async #adopt(authority: Authority, grant: Grant | undefined): Promise<Grant | undefined> {
    await this.records.writeServer(authority);
    return grant;
  }

  /**
   * The server chooses its authorization server, so it must not be able to send the client's secret to a different one.
   */
  #assertTrusted({ issuer }: Authority, server: ServerRecord | undefined): void {
    const { oauth } = this.#setup;
    const trusted = oauth.issuer ?? (oauth.clientId || oauth.assertion ? server?.issuer : undefined);
    if (trusted === undefined || sameIssuer(trusted, issuer)) return;
    const problem = `It names the authorization server ${issuer}, but its credentials are for ${trusted}.`;
    throw new PatchbayError('AUTH_REQUIRED', `${problem} If the change is right, set "oauth.issuer" to the new one.`);
  }
}
