import type { McpClient } from '../../contracts/client.js';
import { PatchbayError } from '../../contracts/errors.js';
import { METHOD_NOT_FOUND } from '../../contracts/protocol.js';
import { mapStrings } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import type { Exchange } from '../session/exchange.js';
import { methodNotFound } from './failures.js';
import type { GatewayState } from './gateway-state.js';
import { type Fields, RpcError } from '../session/json-rpc.js';
import { endToEndMeta } from '../session/meta.js';
import { relay } from './suspended-calls.js';
import type { MapUri } from '../catalogue/uri-fields.js';
import { qualifiedUri } from '../catalogue/uris.js';

const SKILLS_EXTENSION = 'io.modelcontextprotocol/skills';
/** The methods that are not named after their extension. */
const EXTENSION_OF = new Map([['resources/directory/read', SKILLS_EXTENSION]]);

interface Declaration {
  readonly id: string;
  readonly server: string;
}

/** Sends an extension's request to one server that declares the extension. Its params may be for no other's eyes. */
export function callExtension(exchange: Exchange): Promise<Fields> {
  const { state, method } = exchange;
  const { _meta, requestState: _state, inputResponses: _responses, ...params } = exchange.params;
  return relay(exchange, async ({ options }) => {
    await state.listings.started;
    const asked = typeof params.uri === 'string' ? params.uri : '';
    const location = asked ? state.uris.locateOrLookUp(asked) : undefined;
    const { id, server } = declarationFor(state, method, location?.server);
    const isOwn = location?.server === server;
    const sent = isOwn ? { ...params, uri: location.uri } : params;
    const answer = await state.manager.request(server, method, sent, options).catch((error: unknown) => {
      // The manager refuses methods in the protocol's own namespaces.
      throw error instanceof PatchbayError && error.code === 'INVALID_ARGUMENTS' ? methodNotFound(method) : error;
    });
    const { resultType: _type, ...result } = answer as Fields;
    const shown =
      id === SKILLS_EXTENSION ? withSkillUris(result, server, state.uris.shownInAnswer(server, asked)) : result;
    return { ...shown, _meta: endToEndMeta(result) };
  });
}

/** The protocol does not say which methods an extension has, but `com.example/vault` names its own `vault/…`. */
function isMethodOf(id: string, method: string): boolean {
  const isUnder = (namespace: string): boolean => method === namespace || method.startsWith(`${namespace}/`);
  return EXTENSION_OF.get(method) === id || isUnder(id) || isUnder(id.slice(id.lastIndexOf('/') + 1));
}

const wordsOf = (name: string): string[] =>
  name.match(/[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])/g)?.map((word) => word.toLowerCase()) ?? [];

/** As `vault/unlock` and `vault.unlock` do with `com.example.vault`, `x-vault` or `com.example/secretVault/v1`. */
function sharesName(id: string, method: string): boolean {
  const namespace = wordsOf(method.slice(0, Math.max(method.lastIndexOf(method.includes('/') ? '/' : '.'), 0)));
  const words = wordsOf(id);
  // The vendor's words alone would fit each of its extensions.
  const name = words.findLast((word) => !/^v?\d+$/.test(word)) ?? '';
  return namespace.includes(name) && namespace.every((word) => words.includes(word));
}

const idsOf = ({ extensions, capabilities }: McpClient): string[] =>
  Object.keys({ ...extensions, ...capabilities?.experimental });

/** Those that the method may belong to. A looser match counts only if no unknown server could have a better one. */
function declarationsOf({ manager, listings }: GatewayState, method: string): Declaration[] {
  const all = [...manager.getClients()].flatMap(([server, client]) => idsOf(client).map((id) => ({ id, server })));
  const named = all.filter(({ id }) => isMethodOf(id, method));
  if (named.length > 0 || listings.unlistedServers().length > 0) return named;
  return all.filter(({ id }) => sharesName(id, method));
}

function declarationFor(state: GatewayState, method: string, uriOwner: string | undefined): Declaration {
  const { extensionHolders } = state;
  const declarations = declarationsOf(state, method);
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
  // An earlier server that comes up late must not take over in the middle of an exchange.
  const holder = extensionHolders.get(first.id);
  const server = holder !== undefined && declarers.has(holder) ? holder : first.server;
  extensionHolders.set(first.id, server);
  return { id: first.id, server };
}

/** A skill's files must lie under its own URI, so if one is qualified, all are. */
function withSkillUris(result: Fields, server: string, show: MapUri): Fields {
  const mapped = <Part>(part: Part, map: MapUri): Part =>
    mapStrings(part, (text, key) => (key === 'uri' ? map(text) : text));
  const shown = <Part>(part: Part): Part =>
    mapped(part, show) === part ? part : mapped(part, (uri) => qualifiedUri(server, uri));
  return Array.isArray(result.skills) ? { ...result, skills: result.skills.map(shown) } : shown(result);
}
