import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { matchesAny } from '../text/glob.js';

const EXPRESSION = /\{[^{}]*\}/;

/** Matches URIs against a resource template. Each expression matches any text, since the server checks the rest. */
export class UriPattern {
  /** When two templates match a URI, the one with more fixed text wins. */
  readonly fixedLength: number;
  readonly #start: string;
  readonly #end: string;
  /** A glob, because a regular expression built from a server's text could backtrack. */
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

  /** Whether some URI matches both. Only the ends are compared, since an expression can match the other's middle. */
  overlaps(other: UriPattern): boolean {
    if (this.#start === this.template) return other.matches(this.template);
    if (other.#start === other.template) return this.matches(other.template);
    return (
      (this.#start.startsWith(other.#start) || other.#start.startsWith(this.#start)) &&
      (this.#end.endsWith(other.#end) || other.#end.endsWith(this.#end))
    );
  }
}

/** Whether a resource link is a plain web address: an HTTP URL from a server that has no resources. */
export function isWebLink(uri: string, capabilitiesOfServer: () => ServerCapabilities | undefined): boolean {
  return /^https?:\/\//i.test(uri) && !capabilitiesOfServer()?.resources;
}
