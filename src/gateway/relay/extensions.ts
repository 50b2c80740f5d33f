import { PatchbayError } from '../../contracts/errors.js';
import { METHOD_NOT_FOUND, TASKS_EXTENSION } from '../../contracts/protocol.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import type { Fields } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { mapStrings } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import type { CatalogueCache } from '../catalogue/catalogue-cache.js';
import type { Listings } from '../catalogue/listings.js';
import type { MapUri } from '../catalogue/uri-fields.js';
import { qualifiedUri, type Uris } from '../catalogue/uris.js';
import { endToEndMeta } from '../session/meta.js';
import { methodNotFound } from '../session/parsing.js';
import type { RelayedCall } from './relayed-call.js';

const SKILLS_EXTENSION = 'io.modelcontextprotocol/skills';
/** The methods that are not named after their extension. */
const EXTENSION_OF = new Map([['resources/directory/read', SKILLS_EXTENSION]]);

interface ExtensionDeclaration {
  readonly id: string;
  readonly server: string;
}

/** Declares the servers' extensions to clients, and routes the extensions' requests. */
export class Extensions {
  constructor(
    private readonly provider: McpProvider,
    private readonly listings: Listings,
    private readonly uris: Uris,
    private readonly cache: CatalogueCache,
  ) {}

  /** The `extensions` and `experimental` capabilities of the servers and `own`. The gateway declares tasks itself. */
  capabilities(own?: Fields): Fields {
    // In reverse, so that the first server to declare an extension gives its settings.
    const servers = this.provider.servers().toReversed();
    const merged = (part: 'extensions' | 'experimental'): Fields =>
      Object.fromEntries(servers.flatMap(({ capabilities }) => Object.entries(capabilities?.[part] ?? {})));
    const { [TASKS_EXTENSION]: _tasks, ...declared } = merged('extensions');
    const all = { extensions: { ...declared, ...own }, experimental: merged('experimental') };
    return Object.fromEntries(Object.entries(all).filter(([, members]) => Object.keys(members).length > 0));
  }

  /** Sends the request to exactly one server that declares its extension, since its params may be confidential. */
  async request(call: RelayedCall): Promise<Fields> {
    const { origin, options } = call;
    const { method } = origin;
    const { _meta, requestState: _state, inputResponses: _responses, ...params } = origin.params;
    await this.listings.started;
    const asked = typeof params.uri === 'string' ? params.uri : '';
    const location = asked ? this.uris.locateOrLookUp(asked) : undefined;
    const { id, server } = this.#choose(method, location?.server);
    call.server = server;
    const sent = location?.server === server ? { ...params, uri: location.uri } : params;
    const answer = await this.provider.request(server, method, sent, options).catch((error: unknown) => {
      // The provider refuses methods in the protocol's own namespaces.
      throw error instanceof PatchbayError && error.code === 'INVALID_ARGUMENTS' ? methodNotFound(method) : error;
    });
    const { resultType: _type, ...result } = answer as Fields;
    const shown =
      id === SKILLS_EXTENSION ? withSkillUris(result, server, this.uris.shownInAnswer(server, asked)) : result;
    return { ...shown, _meta: endToEndMeta(result) };
  }

  #choose(method: string, uriOwner: string | undefined): ExtensionDeclaration {
    const declarations = this.#declarationsFor(method);
    const ofUri = declarations.find(({ server }) => server === uriOwner);
    if (ofUri) return ofUri;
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
    return { id: first.id, server };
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
  return EXTENSION_OF.get(method) === id || isUnder(id) || isUnder(id.slice(id.lastIndexOf('/') + 1));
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

/** A skill's files must lie under the skill's own URI. So if one of its URIs is qualified, all are. */
function withSkillUris(result: Fields, server: string, show: MapUri): Fields {
  const mapped = <Part>(part: Part, map: MapUri): Part =>
    mapStrings(part, (text, key) => (key === 'uri' ? map(text) : text));
  const shown = <Part>(part: Part): Part =>
    mapped(part, show) === part ? part : mapped(part, (uri) => qualifiedUri(server, uri));
  return Array.isArray(result.skills) ? { ...result, skills: result.skills.map(shown) } : shown(result);
}
