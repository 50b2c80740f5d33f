import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { Subject } from 'rxjs';
import { isWebLink } from '../support/mcp/uris.js';
import type { ServerEntry } from './server-entry.js';

const MAX_LINKS = 10_000;
const MAX_URI_LENGTH = 4096;

/** Remembers which servers' tool results held each recent `resource_link`, since a linked resource need not be listed. */
export class Links {
  /** Emits a URI when a server links to it for the first time. */
  readonly added$ = new Subject<string>();
  readonly #servers = new Map<string, Set<string>>();

  note({ name, connection }: ServerEntry, { content }: CallToolResult): void {
    // A result that middleware made has not been checked, so it may have any shape.
    for (const block of Array.isArray(content) ? content : []) {
      const uri: unknown = block?.type === 'resource_link' && block.uri;
      if (typeof uri !== 'string' || uri.length > MAX_URI_LENGTH) continue;
      if (isWebLink(uri, () => connection.catalogue.serverInfo?.capabilities)) continue;
      const servers = this.#servers.get(uri) ?? new Set();
      const isNew = !servers.has(name);
      this.#servers.delete(uri);
      this.#servers.set(uri, servers.add(name));
      if (this.#servers.size > MAX_LINKS) this.#servers.delete(this.#servers.keys().next().value!);
      if (isNew) this.added$.next(uri);
    }
  }

  serversOf(uri: string): string[] {
    return [...(this.#servers.get(uri) ?? [])];
  }
}
