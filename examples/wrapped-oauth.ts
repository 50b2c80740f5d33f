// Wraps the built-in OAuth plugin: some servers get a fixed token, and the others' logins and logouts are audited.
// Run it with the URL of a server that needs a login.
import { pathToFileURL } from 'node:url';
import { ContainerModule } from 'inversify';
import {
  type Authorizer,
  type ClientManager,
  createClientManager,
  type OAuthOptions,
  OAuthPlugin,
  TOKENS,
  type TransportConfig,
  type TransportContext,
} from 'mcp-patchbay';

type HttpConfig = TransportConfig<'http' | 'sse'>;

interface Policy {
  /** By URL, so that a token never goes to another server that is given the same name. */
  readonly fixedTokens: ReadonlyMap<string, string>;
  audit(event: { action: 'login' | 'logout'; server: string; tenant?: string }): void;
}

/** Whatever it does not override, such as `beginLogin` and `watch`, works as it does in the built-in plugin. */
class AuditedOAuth extends OAuthPlugin {
  readonly #policy: Policy;

  constructor(policy: Policy, options: OAuthOptions) {
    super(options);
    this.#policy = policy;
  }

  override async authorizer(config: HttpConfig, context: TransportContext): Promise<Authorizer> {
    const token = this.#policy.fixedTokens.get(config.url);
    if (token === undefined) return super.authorizer(config, context);
    context.secrets.add(token);
    return (_request, send) => send({ authorization: `Bearer ${token}` });
  }

  override async login(config: HttpConfig, context: TransportContext): Promise<void> {
    await super.login(config, context);
    this.#policy.audit({ action: 'login', server: context.name, tenant: context.tenant });
  }

  override async logout(config: HttpConfig, context: TransportContext): Promise<void> {
    await super.logout(config, context);
    this.#policy.audit({ action: 'logout', server: context.name, tenant: context.tenant });
  }
}

export function auditedManager(policy: Policy, oauth: OAuthOptions = {}): ClientManager {
  // With `interactive: false` a 401 starts no login by itself, so each one goes through `login`.
  const auth = new AuditedOAuth(policy, { ...oauth, interactive: false });
  const module = new ContainerModule(({ bind }) => void bind(TOKENS.Auth).toConstantValue(auth));
  return createClientManager({ modules: [module], confirmation: 'allow' });
}

if (import.meta.url === pathToFileURL(process.argv[1] ?? '').href) {
  const url = process.argv[2];
  if (!url) throw new Error('Usage: npx tsx examples/wrapped-oauth.ts <url>');
  const manager = auditedManager({ fixedTokens: new Map(), audit: console.log });
  try {
    await manager.applyConfig({ remote: { url, lazy: true } });
    await manager.login('remote');
    console.log(Object.keys(await manager.getAllTools()));
    await manager.logout('remote');
  } finally {
    await manager.close();
  }
}
