import { escape, unescape } from 'node:querystring';
import type { CallToolResult, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import type { ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { McpProvider, ServerResources } from '../../contracts/mcp-provider.js';
import { mapInSlices } from '../../support/async/slices.js';
import { StepLimit, spend } from '../../support/async/step-limit.js';
import { mapStrings } from '../../support/json/json.js';
import { mayHaveLeaf } from '../../support/json/map-leaves.js';
import type { Translator } from '../../support/mcp/translator.js';
import { isWebLink, MAX_LOOKUP_STEPS, patternOf, UriPattern } from '../../support/mcp/uris.js';
import { quoted } from '../../support/text/text.js';
import { type MapUri, mapToolResultUris } from './uri-fields.js';
import type { IsHidden, UriOwners } from './uri-owners.js';

const QUALIFIED = /^(?:mcp|ui):\/\/patchbay\/([^/]+)\//;
/** For all the URIs of one list or result. Past these steps a URI is qualified, which is always safe. */
const MAX_SHOWING_STEPS = 500_000;
/** What each URI adds to those steps. A list can have more than a result, since it is made in slices. */
const STEPS_PER_URI = { result: 20, list: 10_000 };

/** A resource under its server's own URI. `server` is undefined if no client was given the URI: the provider routes it. */
interface ResourceLocation {
  readonly server: string | undefined;
  readonly uri: string;
}

/** Only a prefix is added, so that templates and relative references still work. A view must keep its scheme. */
export function qualifiedUri(server: string, uri: string): string {
  return `${uri.startsWith('ui://') ? 'ui' : 'mcp'}://patchbay/${escape(server).replaceAll("'", '%27')}/${uri}`;
}

const isQualified = (value: unknown): boolean => typeof value === 'string' && QUALIFIED.test(value);

function unqualified(shown: string): ResourceLocation | undefined {
  const [prefix, server] = QUALIFIED.exec(shown) ?? [];
  return prefix && server ? { server: unescape(server), uri: shown.slice(prefix.length) } : undefined;
}

const isProved = (limit: StepLimit, test: () => boolean): boolean => limit.run(test, () => false);

/**
 * Gives clients URIs that lead back to the server that gave them. A URI stays unchanged unless it would lead to
 * another server. Then it is qualified with its server's name, which needs no state and so survives a restart.
 */
export class Uris implements Translator {
  readonly #provider: McpProvider;
  readonly #owners: UriOwners;
  readonly #isHidden: IsHidden;

  constructor(provider: McpProvider, owners: UriOwners, isHidden: IsHidden) {
    this.#provider = provider;
    this.#owners = owners;
    this.#isHidden = isHidden;
  }

  /** Finds the server of a URI or template that a client sent. */
  locate(shown: string): ResourceLocation {
    const find = (): ResourceLocation => ({ server: this.#owners.of(shown, this.#isHidden), uri: shown });
    const refuse = (): never => {
      throw new PatchbayError('TOO_LARGE', `Matching ${quoted(shown)} against the resource templates takes too long.`);
    };
    return unqualified(shown) ?? new StepLimit(MAX_LOOKUP_STEPS).run(find, refuse);
  }

  /** Like `locate`, but it looks up a URI that no client was given in the servers' lists. */
  locateOrLookUp(shown: string): ResourceLocation {
    const { server, uri } = this.locate(shown);
    return { server: server ?? this.#provider.serverOfResource(uri), uri };
  }

  /** Turns a server's URIs into those that clients are shown. */
  shownBy(server: string, where: keyof typeof STEPS_PER_URI = 'result'): MapUri {
    let limit: StepLimit | undefined;
    return (uri) => {
      limit ??= new StepLimit(MAX_SHOWING_STEPS);
      return isProved(limit.add(STEPS_PER_URI[where]), () => this.#staysUnchanged(server, uri))
        ? uri
        : qualifiedUri(server, uri);
    };
  }

  /** The URIs in an answer about a qualified URI are qualified too, since a client may compare them with it. */
  shownInAnswer(server: string, asked: string): MapUri {
    return QUALIFIED.test(asked) ? (uri) => qualifiedUri(server, uri) : this.shownBy(server);
  }

  /** A template stays unchanged only if each of its URIs would lead to its server. */
  async shownTemplates(lists: readonly ServerResources[]): Promise<ResourceTemplate[]> {
    // The provider's order of precedence: a listed URI, then the template with the most fixed text, then the first server.
    const isOutranked = (pattern: UriPattern, place: number): boolean =>
      lists.some(({ resources, resourceTemplates }, rivalsPlace) => {
        if (rivalsPlace === place) return false;
        spend(resourceTemplates.length);
        const minLength = pattern.fixedLength + (rivalsPlace < place ? 0 : 1);
        const outranks = (rival: UriPattern): boolean => rival.fixedLength >= minLength && rival.overlaps(pattern);
        return (
          resourceTemplates.some((rival) => outranks(patternOf(rival))) ||
          resources.some(({ uri }) => pattern.matches(uri))
        );
      });
    const shown: ResourceTemplate[][] = [];
    for (const [place, { server, resourceTemplates }] of lists.entries()) {
      const limit = new StepLimit(MAX_SHOWING_STEPS);
      const own = await mapInSlices(resourceTemplates, (template) => {
        const { uriTemplate } = template;
        const pattern = patternOf(template);
        const claim = (): boolean =>
          !isOutranked(pattern, place) && this.#owners.claimAll(server, pattern, this.#isHidden);
        const isKept =
          this.#owners.ownsTemplate(server, uriTemplate, this.#isHidden) ||
          (!QUALIFIED.test(uriTemplate) && isProved(limit.add(STEPS_PER_URI.list), claim));
        return isKept ? template : { ...template, uriTemplate: qualifiedUri(server, uriTemplate) };
      });
      shown.push(own);
    }
    return shown.flat();
  }

  /** Makes every URI under `folder` lead to the server, unless one leads to another. Returns whether they do. */
  claimFolder(server: string, folder: string): boolean {
    // These characters would be wildcards in the pattern.
    if (QUALIFIED.test(folder) || /[{}*?]/.test(folder)) return false;
    const pattern = new UriPattern(`${folder}/{+path}`);
    return isProved(new StepLimit(MAX_SHOWING_STEPS), () => this.#owners.claimAll(server, pattern, this.#isHidden));
  }

  /** A model may hand a link back to a tool of the server that gave it. */
  toServer(server: string, args: ToolArguments): ToolArguments {
    if (!mayHaveLeaf(args, isQualified)) return args;
    return mapStrings(args, (text) => {
      const location = unqualified(text);
      return location?.server === server ? location.uri : text;
    });
  }

  toClient(server: string, result: CallToolResult): CallToolResult {
    return mapToolResultUris(result, this.shownBy(server));
  }

  #staysUnchanged(server: string, uri: string): boolean {
    // The server may be a gateway itself.
    if (QUALIFIED.test(uri)) return false;
    if (isWebLink(uri, () => this.#provider.servers({ server })[0]?.capabilities)) return true;
    const owner = this.locateOrLookUp(uri).server ?? server;
    return owner === server && this.#owners.claim(server, uri, this.#isHidden);
  }
}
