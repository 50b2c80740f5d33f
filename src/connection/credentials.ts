import { runAs } from '../protocol/caller.js';
import { hashOf } from '../support/json.js';
import { ignore } from '../support/waiting.js';

type HeaderMap = Record<string, string>;
export type HeaderFunction = () => HeaderMap | Promise<HeaderMap>;

/** They change with each request, and say nothing of who sends it. */
const TRACING_HEADER = /^(traceparent|tracestate|baggage|(x-)?(request|correlation)-id)$/i;

function withoutTracing(headers: HeaderMap): HeaderMap {
  const entries = headers instanceof Headers ? [...headers] : Object.entries(headers ?? {});
  return Object.fromEntries(entries.filter(([name]) => !TRACING_HEADER.test(name)));
}

const fingerprintOf = (headers: HeaderMap): string => hashOf([withoutTracing(headers)]);

/** Tells a server's callers apart by the headers that its config's function gives in their async context. */
export class Credentials {
  readonly #headers: HeaderFunction;
  #isPerCaller = false;

  constructor(headers: HeaderFunction) {
    this.#headers = headers;
  }

  /** A hash of the present caller's headers. */
  async current(): Promise<string> {
    return fingerprintOf(await this.#headers());
  }

  /** The same for code that cannot wait; `undefined` if the function is asynchronous or fails. */
  currentIfKnown(): string | undefined {
    try {
      const headers = this.#headers();
      if (!(headers instanceof Promise)) return fingerprintOf(headers);
      headers.catch(ignore);
    } catch {
      // A caller with no headers has no lists.
    }
    return undefined;
  }

  /**
   * Whether the function has been seen to read its caller's async context. If it only renews one user's token, it gives
   * the same outside that context.
   */
  async isPerCaller(): Promise<boolean> {
    if (this.#isPerCaller) return true;
    const inside = withoutTracing(await this.#headers());
    const askOutside = (): Promise<HeaderMap> => runAs(undefined, async () => withoutTracing(await this.#headers()));
    try {
      const outside = await askOutside();
      const differing = Object.keys({ ...inside, ...outside }).filter((name) => inside[name] !== outside[name]);
      if (differing.length === 0) return false;
      // A header that differs each time, or that has just been renewed, shows nothing.
      const [insideAgain, outsideAgain] = [await this.#headers(), await askOutside()];
      const isSteady = (name: string): boolean =>
        outsideAgain[name] === outside[name] && insideAgain[name] !== outside[name];
      return (this.#isPerCaller ||= differing.some(isSteady));
    } catch {
      return (this.#isPerCaller = true);
    }
  }
}
