import { escape, unescape } from 'node:querystring';
import type { CallToolResult, Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import type { ToolArguments } from '../../contracts/calls.js';
import type { ClientManager } from '../../index.js';
import { mapStrings } from '../../support/json/json.js';
import type { Translator } from '../../support/mcp/translator.js';
import { isWebLink, UriPattern } from '../../support/mcp/uris.js';
import { type MapUri, mapToolResultUris } from './uri-fields.js';
import type { UriOwners } from './uri-owners.js';

const QUALIFIED = /^(?:mcp|ui):\/\/patchbay\/([^/]+)\//;

/** A resource as its server knows it. With no `server`, no client was given the URI, and the manager decides. */
export interface Location {
  readonly server: string | undefined;
  readonly uri: string;
}

/** Only a prefix is added, so that templates and relative references still work. A view must keep its scheme. */
export function qualifiedUri(server: string, uri: string): string {
  return `${uri.startsWith('ui://') ? 'ui' : 'mcp'}://patchbay/${escape(server).replaceAll("'", '%27')}/${uri}`;
}

function unqualified(shown: string): Location | undefined {
  const [prefix, server] = QUALIFIED.exec(shown) ?? [];
  return prefix && server ? { server: unescape(server), uri: shown.slice(prefix.length) } : undefined;
}

/**
 * Gives clients URIs that lead back to the server that gave them. A URI stays unchanged unless it would lead to
 * another server. Then it is qualified with its server's name, which needs no memory and so outlasts the gateway.
 */
export class Uris implements Translator {
  readonly #manager: ClientManager;
  readonly #owners: UriOwners;

  constructor(manager: ClientManager, owners: UriOwners) {
    this.#manager = manager;
    this.#owners = owners;
  }

  /** Takes a client's URI or template. */
  locate(shown: string): Location {
    return unqualified(shown) ?? { server: this.#owners.of(shown), uri: shown };
  }

  /** Like `locate`, but a URI that no client was given goes by the servers' lists. */
  locateOrLookUp(shown: string): Location {
    const { server, uri } = this.locate(shown);
    return { server: server ?? this.#manager.getResourceClient(uri)?.name, uri };
  }

  shownBy(server: string): MapUri {
    return (uri) => (this.#keeps(server, uri) ? uri : qualifiedUri(server, uri));
  }

  /** The URIs in an answer about a qualified URI are qualified too, since a client may compare them with it. */
  shownInAnswer(server: string, asked: string): MapUri {
    return QUALIFIED.test(asked) ? (uri) => qualifiedUri(server, uri) : this.shownBy(server);
  }

  /** A template stays unchanged only if each of its URIs would lead to its server. */
  shownTemplates(templates: Map<string, ResourceTemplate[]>, resources: Map<string, Resource[]>): ResourceTemplate[] {
    const servers = [...templates].map(([server, own]) => ({
      server,
      own: own.map((template) => ({ template, pattern: new UriPattern(template.uriTemplate) })),
    }));
    // The manager's order: a listed URI, then the template with the most fixed text, then the first server.
    const isOutranked = (pattern: UriPattern, place: number): boolean =>
      servers.some(({ server, own }, rivalsPlace) => {
        const leastLength = pattern.fixedLength + (rivalsPlace < place ? 0 : 1);
        return (
          rivalsPlace !== place &&
          (own.some((rival) => rival.pattern.fixedLength >= leastLength && rival.pattern.overlaps(pattern)) ||
            resources.get(server)?.some(({ uri }) => pattern.matches(uri)))
        );
      });
    return servers.flatMap(({ server, own }, place) =>
      own.map(({ template, pattern }) => {
        const { uriTemplate } = template;
        const isKept =
          this.#owners.ownsTemplate(server, uriTemplate) ||
          (!QUALIFIED.test(uriTemplate) && !isOutranked(pattern, place) && this.#owners.claimAll(server, pattern));
        return isKept ? template : { ...template, uriTemplate: qualifiedUri(server, uriTemplate) };
      }),
    );
  }

  /** A model may hand a link back to a tool of the server that gave it. */
  toServer(server: string, args: ToolArguments): ToolArguments {
    return mapStrings(args, (text) => {
      const location = unqualified(text);
      return location?.server === server ? location.uri : text;
    });
  }

  toClient(server: string, result: CallToolResult): CallToolResult {
    return mapToolResultUris(result, this.shownBy(server));
  }

  #keeps(server: string, uri: string): boolean {
    // The server may be a gateway itself.
    if (QUALIFIED.test(uri)) return false;
    if (isWebLink(uri, () => this.#manager.getClients().get(server)?.capabilities)) return true;
    const owner = this.locateOrLookUp(uri).server ?? server;
    return owner === server && this.#owners.claim(server, uri);
  }
}
