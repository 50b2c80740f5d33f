import { PatchbayError, quoted } from '../../../src/plugin/index.js';
import { withTimeLimit } from '../../shared/time-limit.js';
import type { Authority, Grant, ServerRecord } from '../formats.js';
import { isTrusted, type OAuthSetup, sameIssuer } from '../setup.js';

/** A configured client belongs to one issuer: the one in the config, or else that of its last login. */
export function assertSameIssuer({ oauth }: OAuthSetup, { issuer }: Authority, server: ServerRecord | undefined): void {
  const trusted = oauth.issuer ?? (oauth.clientId || oauth.assertion ? server?.issuer : undefined);
  if (trusted === undefined || sameIssuer(trusted, issuer)) return;
  const problem = `It names the authorization server ${issuer}, but its credentials are for ${trusted}.`;
  throw new PatchbayError('AUTH_REQUIRED', `${problem} If the change is right, set "oauth.issuer" to the new one.`);
}

/**
 * Whether the user has named or confirmed the issuer. The server chooses it, so if the config has credentials that the
 * issuer would get, this asks the user and rejects unless they agree. `last` is the entry's stored login at that issuer.
 */
export async function confirmIssuer(
  setup: OAuthSetup,
  { issuer }: Authority,
  last: Grant | undefined,
): Promise<boolean> {
  const { oauth, options, context, loginTimeout } = setup;
  if (oauth.issuer !== undefined || (last && isTrusted(setup, last))) return true;
  const credential =
    oauth.assertion || oauth.privateKey ? 'a signed assertion' : oauth.clientSecret && 'the client secret';
  if (!credential) return false;
  const limit = { ms: loginTimeout, message: `Nobody answered within ${loginTimeout} ms.`, signal: context.signal };
  const ask = async (signal: AbortSignal): Promise<unknown> =>
    options.confirmIssuer?.({ issuer, server: context.name, tenant: context.tenant, signal });
  if ((await context.withoutTimeouts(() => withTimeLimit(limit, ask))) === true) return true;
  const problem = `It names the authorization server ${quoted(issuer)}, which you have not confirmed, so ${credential} was not sent.`;
  const remedy = `If the client is registered there, set "oauth.issuer" to ${quoted(issuer)}.`;
  throw new PatchbayError('AUTH_REQUIRED', `${problem} ${remedy}`);
}
