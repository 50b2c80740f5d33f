import { PatchbayError } from '../../../contracts/errors.js';
import type { McpProvider } from '../../../contracts/mcp-provider.js';
import { METHOD_NOT_FOUND, TASKS_EXTENSION } from '../../../contracts/protocol.js';
import type { Fields } from '../../../rpc/messages.js';
import { RpcError } from '../../../rpc/rpc-error.js';
import { quoted } from '../../../support/text/text.js';
import type { CatalogueCache } from '../../catalogue/catalogue-cache.js';
import type { Listings } from '../../catalogue/listings.js';
import type { Uris } from '../../catalogue/uris.js';
import { endToEndMeta } from '../../session/meta.js';
import { methodNotFound } from '../../session/parsing.js';
import type { RelayedCall } from '../relayed-call.js';
import { Events } from './events.js';
import { Skills } from './skills.js';

interface ExtensionDeclaration {
  readonly id: string;
  readonly server: string;
}

/** Declares the servers' extensions to clients, and routes the extensions' requests. */
export class Extensions {
  readonly skills: Skills;
  /** The extensions that the gateway serves from all servers at once. Any other goes to one server. */
  readonly #merged: readonly (Skills | Events)[];

  constructor(
    private readonly provider: McpProvider,
    private readonly listings: Listings,
    private readonly uris: Uris,
    private readonly cache: CatalogueCache,
  ) {
    this.skills = new Skills(provider, listings, uris, cache);
    this.#merged = [this.skills, new Events(provider, cache.eventNames)];
  }

  /** The `extensions` and `experimental` capabilities of the servers and `own`. The gateway declares tasks itself. */
  capabilities(own?: Fields): Fields {
    // In reverse, so that the first server to declare an extension gives its settings.
    const servers = this.provider.servers().toReversed();
    const merged = (part: 'extensions' | 'experimental'): Fields =>
      Object.fromEntries(servers.flatMap(({ capabilities }) => Object.entries(capabilities?.[part] ?? {})));
    const { [TASKS_EXTENSION]: _tasks, ...declared } = merged('extensions');
    for (const one of this.#merged) if (one.servers.id in declared) declared[one.servers.id] = one.settings;
    const all = { extensions: { ...declared, ...own }, experimental: merged('experimental') };
    return Object.fromEntries(Object.entries(all).filter(([, members]) => Object.keys(members).length > 0));
  }

  async request(call: RelayedCall): Promise<Fields> {
    const { _meta, requestState: _state, inputResponses: _responses, ...params } = call.origin.params;
    await this.listings.started;
    for (const extension of this.#merged) {
      const answer = extension.servers.names.length > 0 ? extension.serve(call, params) : undefined;
      if (answer) return answer;
    }
    return this.#sendToOne(call, params);
  }

  /** Sends the request to exactly one server that declares its extension, since its params may be confidential. */
  async #sendToOne(call: RelayedCall, params: Fields): Promise<Fields> {
    const { method } = call.origin;
    const location = typeof params.uri === 'string' ? this.uris.locateOrLookUp(params.uri) : undefined;
    const server = this.#choose(method, location?.server);
    const sent = location?.server === server ? { ...params, uri: location.uri } : params;
    const { resultType: _type, ...result } = await call.send(server, sent).catch((error: unknown) => {
      // The provider refuses methods in the protocol's own namespaces.
      throw error instanceof PatchbayError && error.code === 'INVALID_ARGUMENTS' ? methodNotFound(method) : error;
    });
    return { ...result, _meta: endToEndMeta(result) };
  }

  #choose(method: string, uriOwner: string | undefined): string {
    const declarations = this.#declarationsFor(method);
    const ofUri = declarations.find(({ server }) => server === uriOwner);
    if (ofUri) return ofUri.server;
    const [first] = declarations;
    if (!first) throw methodNotFound(method);
    const declarers = new Set(declarations.flatMap(({ id, server }) => (id === first.id ? [server] : [])));
    const rival = declarations.find(({ server }) => !declarers.has(server));
    if (rival) {
      const message = `${quoted(method)} may be a method of ${quoted(first.id)} or of ${quoted(rival.id)}, so it was not sent.`;
      throw new RpcError(METHOD_NOT_FOUND, message);
    }
    // Keep the earlier choice, so that a server which starts slowly cannot take over in the middle of a conversation.
    const chosen = this.cache.chosenServers.get(first.id);
    const server = chosen !== undefined && declarers.has(chosen) ? chosen : first.server;
    this.cache.chosenServers.set(first.id, server);
    return server;
  }

  /** The extensions that the method may belong to. A loose match counts only once all servers' extensions are known. */
  #declarationsFor(method: string): ExtensionDeclaration[] {
    const all = this.provider
      .servers()
      .flatMap(({ name: server, capabilities }) =>
        Object.keys({ ...capabilities?.extensions, ...capabilities?.experimental }).map((id) => ({ id, server })),
      );
    const named = all.filter(({ id }) => isMethodOf(id, method));
    if (named.length > 0 || this.listings.unlistedServers().length > 0) return named;
    return all.filter(({ id }) => matchesLoosely(id, method));
  }
}

/** The protocol does not list an extension's methods. By convention, those of `com.example/vault` are `vault/…`. */
function isMethodOf(id: string, method: string): boolean {
  const isUnder = (namespace: string): boolean => method === namespace || method.startsWith(`${namespace}/`);
  return isUnder(id) || isUnder(id.slice(id.lastIndexOf('/') + 1));
}

const wordsOf = (name: string): string[] =>
  name.match(/[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])/g)?.map((word) => word.toLowerCase()) ?? [];

/** `vault/unlock` and `vault.unlock` match `com.example.vault`, `x-vault` and `com.example/secretVault/v1`. */
function matchesLoosely(id: string, method: string): boolean {
  const namespace = wordsOf(method.slice(0, Math.max(method.lastIndexOf(method.includes('/') ? '/' : '.'), 0)));
  const words = wordsOf(id);
  // The id's last word must be in the method, since the vendor's words alone would match all of its extensions.
  const name = words.findLast((word) => !/^v?\d+$/.test(word)) ?? '';
  return namespace.includes(name) && namespace.every((word) => words.includes(word));
}
