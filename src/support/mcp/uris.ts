import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { matchesAny } from '../text/glob.js';

const EXPRESSION = /\{[^{}]*\}/;

/** The URIs of a resource template. Each expression stands for any text, which is enough, since the server checks. */
export class UriPattern {
  /** Of two templates that match a URI, the one with more fixed text has it. */
  readonly fixedLength: number;
  readonly #start: string;
  readonly #end: string;
  /** A regular expression made from a server's text could backtrack. */
  readonly #globs: [string];

  constructor(readonly template: string) {
    const parts = template.split(EXPRESSION);
    this.fixedLength = parts.join('').length;
    this.#start = parts[0]!;
    this.#end = parts.at(-1)!;
    this.#globs = [parts.join('*')];
  }

  matches(uri: string): boolean {
    return uri.startsWith(this.#start) && uri.endsWith(this.#end) && matchesAny(uri, this.#globs);
  }

  /** Whether some URI matches both. The fixed text in the middle of one can stand in an expression of the other. */
  overlaps(other: UriPattern): boolean {
    if (this.#start === this.template) return other.matches(this.template);
    if (other.#start === other.template) return this.matches(other.template);
    return (
      (this.#start.startsWith(other.#start) || other.#start.startsWith(this.#start)) &&
      (this.#end.endsWith(other.#end) || other.#end.endsWith(this.#end))
    );
  }
}

/** Whether a server's link is only the address of a page on the web, which means the same whoever gives it. */
export function isWebLink(uri: string, capabilitiesOfServer: () => ServerCapabilities | undefined): boolean {
  return /^https?:\/\//i.test(uri) && !capabilitiesOfServer()?.resources;
}
