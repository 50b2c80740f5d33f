import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { spend } from '../async/step-limit.js';
import { searchFor, type TextSearch } from '../text/text-search.js';

const EXPRESSION = /\{[^{}]*\}/;
/** The steps that one search among templates may take: enough for tens of thousands that differ at either end. */
export const MAX_LOOKUP_STEPS = 200_000;
const COMPARED_CHARACTERS_PER_STEP = 8;

/**
 * Matches URIs against a resource template, in time that grows with the sum of their lengths. Each expression matches
 * any text, since the server checks the rest.
 */
export class UriPattern {
  /** When two templates match a URI, the one with more fixed text wins. */
  readonly fixedLength: number;
  readonly #start: string;
  readonly #end: string;
  readonly #isFixed: boolean;
  readonly #comparisonSteps: number;
  /** For the fixed parts between expressions. It is made when a URI first matches both ends. */
  #searches: TextSearch[] | undefined;

  constructor(readonly template: string) {
    const parts = template.split(EXPRESSION);
    this.fixedLength = parts.reduce((sum, { length }) => sum + length, 0);
    this.#start = parts[0]!;
    this.#end = parts.at(-1)!;
    this.#isFixed = parts.length === 1;
    this.#comparisonSteps = 1 + Math.floor((this.#start.length + this.#end.length) / COMPARED_CHARACTERS_PER_STEP);
  }

  matches(uri: string): boolean {
    spend(this.#comparisonSteps);
    if (this.#isFixed) return uri === this.template;
    if (uri.length < this.fixedLength || !uri.startsWith(this.#start) || !uri.endsWith(this.#end)) return false;
    spend(Math.ceil(this.template.length / COMPARED_CHARACTERS_PER_STEP));
    this.#searches ??= this.template.split(EXPRESSION).slice(1, -1).filter(Boolean).map(searchFor);
    // The earliest place of each part leaves the most room for the rest, so nothing is tried twice.
    let at = this.#start.length;
    for (const search of this.#searches) if ((at = search(uri, at)) < 0) return false;
    return at <= uri.length - this.#end.length;
  }

  /** Whether some URI matches both. Only the ends are compared, since an expression can match the other's middle. */
  overlaps(other: UriPattern): boolean {
    if (this.#isFixed) return other.matches(this.template);
    if (other.#isFixed) return this.matches(other.template);
    spend(2 * this.#comparisonSteps);
    return (
      (this.#start.startsWith(other.#start) || other.#start.startsWith(this.#start)) &&
      (this.#end.endsWith(other.#end) || other.#end.endsWith(this.#end))
    );
  }
}

const patterns = new WeakMap<object, UriPattern>();

/** The pattern of a listed template. It is kept for as long as the definition. */
export function patternOf(definition: { readonly uriTemplate: string }): UriPattern {
  let pattern = patterns.get(definition);
  if (!pattern) patterns.set(definition, (pattern = new UriPattern(definition.uriTemplate)));
  return pattern;
}

/** Whether a resource link is a plain web address: an HTTP URL from a server that has no resources. */
export function isWebLink(uri: string, capabilitiesOfServer: () => ServerCapabilities | undefined): boolean {
  return /^https?:\/\//i.test(uri) && !capabilitiesOfServer()?.resources;
}
