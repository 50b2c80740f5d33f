import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';

const MOST_LINKS = 10_000;
const LONGEST_URI = 4096;

/** Which server gave each recent resource link. A linked resource need not be listed, so nothing else would say. */
export class Links {
  readonly #servers = new Map<string, string>();

  note(server: string, { content = [], isError }: Partial<CallToolResult>): void {
    if (isError) return;
    for (const block of content) {
      if (block.type !== 'resource_link' || block.uri.length > LONGEST_URI) continue;
      this.#servers.delete(block.uri);
      this.#servers.set(block.uri, server);
    }
    for (const oldest of this.#servers.keys()) {
      if (this.#servers.size <= MOST_LINKS) return;
      this.#servers.delete(oldest);
    }
  }

  serverOf(uri: string): string | undefined {
    return this.#servers.get(uri);
  }
}
