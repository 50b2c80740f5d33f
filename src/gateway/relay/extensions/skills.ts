import { unescape } from 'node:querystring';
import type { McpProvider } from '../../../contracts/mcp-provider.js';
import { INVALID_PARAMS, RESOURCE_NOT_FOUND } from '../../../contracts/protocol.js';
import type { Fields } from '../../../rpc/messages.js';
import { forEachInSlices } from '../../../support/async/slices.js';
import { isRecord } from '../../../support/json/json.js';
import type { CatalogueCache } from '../../catalogue/catalogue-cache.js';
import type { Listings } from '../../catalogue/listings.js';
import { mapUri } from '../../catalogue/uri-fields.js';
import { qualifiedUri, type Uris } from '../../catalogue/uris.js';
import { invalidParams, textParam } from '../../session/parsing.js';
import { rpcCodeOf } from '../failures.js';
import type { RelayedCall } from '../relayed-call.js';
import { forwardedFields } from '../results.js';
import { assertSomeAnswered, ExtensionServers, withoutInvalid } from './extension-servers.js';
import { canonical, filesOf, folderOf, isValidSkill, mapSkillUris } from './skill-entries.js';

const NOT_FOUND_CODES: readonly unknown[] = [INVALID_PARAMS, RESOURCE_NOT_FOUND];

/**
 * The skills of all servers (SEP-2640). A skill that keeps its URIs claims its whole folder for its server, so that
 * reads of its files and directories lead there as any other URI's do.
 */
export class Skills {
  readonly servers: ExtensionServers;

  constructor(
    private readonly provider: McpProvider,
    private readonly listings: Listings,
    private readonly uris: Uris,
    private readonly cache: CatalogueCache,
  ) {
    this.servers = new ExtensionServers(provider, 'io.modelcontextprotocol/skills', 'skills');
  }

  /** One server's `directoryRead` is enough, since the gateway reads the others' directories from their lists. */
  get settings(): Fields {
    const readsDirectories = this.servers.names.some((server) => this.#readsDirectories(server));
    return readsDirectories ? { directoryRead: true } : {};
  }

  serve(call: RelayedCall, params: Fields): Promise<Fields> | undefined {
    const { method } = call.origin;
    if (method === 'skills/list') return this.#list(call);
    if (method === 'skills/get') return this.#get(call, params);
    return method === 'resources/directory/read' ? this.#readDirectory(call, params) : undefined;
  }

  /**
   * A client may hold a skill from before the gateway started. Its files need not be listed resources, and all servers
   * on the official SDK have the same template for them, so only the lists of skills tell whose they are.
   */
  async findOwnerOf(uri: string, call: RelayedCall): Promise<void> {
    if (this.cache.hasListedSkills || this.uris.locate(uri).server !== undefined) return;
    const { names } = this.servers;
    const presumed = this.provider.serverOfResource(uri);
    if (presumed === undefined ? names.length > 0 : names.length > 1 && names.includes(presumed))
      await this.#gather(call);
  }

  async #list(call: RelayedCall): Promise<Fields> {
    const { listings, skills } = await this.#gather(call);
    assertSomeAnswered(listings);
    return { skills, ...call.origin.era.cacheFields() };
  }

  async #gather(call: RelayedCall) {
    // Listed resources claim their URIs first, so that no skill's folder takes one from another server.
    const [listings] = await Promise.all([this.servers.list(call), this.listings.resources()]);
    const byUri = new Map<unknown, { item: Fields; isValid: boolean }>();
    const listed = listings.flatMap(({ server, items }) => items.map((skill) => ({ server, skill })));
    await forEachInSlices(listed, ({ server, skill }) => {
      if (typeof skill.uri !== 'string') return;
      const item = this.#shown(skill, server, true);
      byUri.set(canonical(item.uri) || item.uri, { item, isValid: isValidSkill(skill) });
    });
    this.cache.hasListedSkills = true;
    return { listings, skills: withoutInvalid([...byUri.values()]) };
  }

  /** A skill's files must lie under the skill's own URI, so its URIs are qualified all or none. */
  #shown(skill: Fields, server: string, mayKeepUris: boolean): Fields {
    const folder = isValidSkill(skill) ? folderOf(String(skill.uri)) : undefined;
    const show = this.uris.shownBy(server);
    const leadsToServer = ({ uri }: Fields): boolean =>
      typeof uri !== 'string' || (folder !== undefined && uri.startsWith(`${folder}/`)) || show(uri) === uri;
    const keepsUris =
      mayKeepUris &&
      (folder === undefined || this.uris.claimFolder(server, folder)) &&
      [skill, ...filesOf(skill)].every(leadsToServer);
    return keepsUris ? skill : mapSkillUris(skill, (uri) => qualifiedUri(server, uri));
  }

  async #get(call: RelayedCall, params: Fields): Promise<Fields> {
    const asked = textParam(params, 'uri');
    return this.#askOwner(call, asked, asked, async (server, uri) => {
      const answer = await call.send(server, { ...params, uri });
      const { skill } = answer;
      const shown = isRecord(skill) ? this.#shown(skill, server, uri === asked) : skill;
      return { ...answer, skill: shown };
    });
  }

  async #readDirectory(call: RelayedCall, params: Fields): Promise<Fields> {
    const asked = textParam(params, 'uri');
    return this.#askOwner(call, asked, `${asked}/`, async (server, uri) => {
      const answer = this.#readsDirectories(server)
        ? await call.send(server, { ...params, uri })
        : { resources: await this.#childrenInList(call, server, uri) };
      const show = this.uris.shownInAnswer(server, asked);
      const resources: unknown[] = Array.isArray(answer.resources) ? answer.resources : [];
      return { ...answer, resources: resources.map((resource) => mapUri(resource, show)) };
    });
  }

  /**
   * `inside` is a URI in the skill's folder. A server may serve skills that it does not list. If no client was given
   * the URI, the servers are asked in turn, beginning with the one whose resources match it.
   */
  async #askOwner(
    call: RelayedCall,
    asked: string,
    inside: string,
    ask: (server: string, uri: string) => Promise<Fields>,
  ): Promise<Fields> {
    const { names } = this.servers;
    if (names.length > 1) await this.findOwnerOf(inside, call);
    const { uri, server: owner = this.uris.locate(inside).server } = this.uris.locate(asked);
    const presumed = this.provider.serverOfResource(inside);
    const candidates = owner === undefined ? [presumed, ...names] : [owner];
    let failure: unknown;
    for (const server of new Set(candidates)) {
      if (server === undefined || !names.includes(server)) continue;
      try {
        const answer = await ask(server, uri);
        return { ...forwardedFields(answer), ...call.origin.era.cacheFields(answer.ttlMs) };
      } catch (error) {
        // The skill may be that of a server which has failed, so no other's is given in its place.
        if (!NOT_FOUND_CODES.includes(rpcCodeOf(error))) throw error;
        failure ??= error;
      }
    }
    throw failure ?? invalidParams(`No skill is served at ${asked}`, { uri: asked });
  }

  #readsDirectories(server: string): boolean {
    return this.servers.settingsOf(server)?.directoryRead === true;
  }

  async #childrenInList(call: RelayedCall, server: string, directory: string): Promise<Fields[]> {
    const listings = await this.servers.list(call, [server]);
    assertSomeAnswered(listings);
    const prefix = directory.endsWith('/') ? directory : `${directory}/`;
    const children = new Map<string, Fields>();
    for (const { uri, size } of listings.flatMap(({ items }) => items.flatMap(filesOf))) {
      if (typeof uri !== 'string' || !uri.startsWith(prefix)) continue;
      const [name = '', below] = uri.slice(prefix.length).split('/', 2);
      const kind = below === undefined ? { size } : { mimeType: 'inode/directory' };
      children.set(name, { uri: prefix + name, name: unescape(name), ...kind });
    }
    if (children.size === 0) throw invalidParams(`${directory} is not a directory of a listed skill.`);
    return [...children.values()];
  }
}
