import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { isWebLink } from '../support/mcp/uris.js';
import type { ServerEntry } from './server-entry.js';

const MAX_LINKS = 10_000;
const MAX_URI_LENGTH = 4096;

/** The servers whose tools gave each recent link. A linked resource need not be listed, so nothing else would say. */
export class Links {
  readonly #servers = new Map<string, Set<string>>();

  note({ name, connection }: ServerEntry, { content }: CallToolResult): void {
    // A middleware's own result is not checked.
    for (const block of Array.isArray(content) ? content : []) {
      const uri: unknown = block?.type === 'resource_link' && block.uri;
      if (typeof uri !== 'string' || uri.length > MAX_URI_LENGTH) continue;
      if (isWebLink(uri, () => connection.catalogue.serverInfo?.capabilities)) continue;
      const servers = this.#servers.get(uri) ?? new Set();
      this.#servers.delete(uri);
      this.#servers.set(uri, servers.add(name));
      if (this.#servers.size > MAX_LINKS) this.#servers.delete(this.#servers.keys().next().value!);
    }
  }

  serversOf(uri: string): string[] {
    return [...(this.#servers.get(uri) ?? [])];
  }
}
