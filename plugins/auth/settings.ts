import { quoted, type Rules, rules, type ServerOAuthConfig } from '../../src/plugin/index.js';

/** `authorizationParams` may not set these: the flow's security depends on them, or they have their own settings. */
const RESERVED_PARAMS =
  /^(client_(id|secret)|code_challenge(_method)?|redirect_uri|resource|response_type|scope|state)$/;

const RULES: Rules<ServerOAuthConfig> = {
  clientId: rules.text,
  clientSecret: rules.text,
  privateKey: rules.text,
  algorithm: rules.text,
  issuer: rules.text,
  scope: rules.text,
  redirectUri: rules.custom('a URL', (value) => typeof value === 'string' && (value === '' || URL.canParse(value))),
  grant: rules.oneOf(['authorization_code', 'device_code', 'client_credentials']),
  resource: rules.boolean,
  authorizationParams: rules.textMap,
  assertion: rules.function,
  dpop: rules.boolean,
};

export const SERVER_OAUTH = rules.nested(RULES);

export function conflictIn(oauth: ServerOAuthConfig): string | undefined {
  const { clientId, clientSecret, privateKey, grant, assertion, authorizationParams = {} } = oauth;
  if (!clientId && (clientSecret || privateKey)) return 'needs "oauth.clientId" beside the secret or key';
  if (grant === 'client_credentials' && !assertion && !clientSecret && !privateKey) {
    return 'needs "oauth.clientId" and a "clientSecret" or "privateKey" for client credentials';
  }
  const reserved = Object.keys(authorizationParams).find((name) => RESERVED_PARAMS.test(name));
  return reserved && `needs "oauth.authorizationParams" to leave out ${quoted(reserved)}, which the login sets itself`;
}
