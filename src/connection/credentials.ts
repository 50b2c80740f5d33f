import { runAs } from '../protocol/request.js';
import { callerKey, subjectOf } from '../support/secrets/caller-key.js';
import { withoutCredentials } from '../support/secrets/secret-rules.js';
import { hashOf } from '../support/json/json.js';
import { ignore } from '../support/async/waiting.js';

type CallerHeaders = Record<string, string>;
export type GetCallerHeaders = () => CallerHeaders | Promise<CallerHeaders>;

/** The caller for whom a list was fetched. */
export interface ListOwner {
  /** `undefined` if the headers changed during the request, so that it is not known which it carried. */
  readonly credentials: string | undefined;
  readonly isPerCaller: boolean;
}

function lowerCased(headers: CallerHeaders): CallerHeaders {
  const entries = headers instanceof Headers ? [...headers] : Object.entries(headers ?? {});
  return Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), value]));
}

const fingerprintOf = (headers: CallerHeaders): string => hashOf(callerKey(lowerCased(headers)));

/** A hash of what headers say about their account. It stays the same when a key or a token is rotated. */
export function accountIn(headers: CallerHeaders): string {
  const shown = Object.entries(lowerCased(headers)).map(([name, value]) => [
    name,
    subjectOf(String(value)) ?? withoutCredentials(name, String(value)),
  ]);
  return hashOf(callerKey(Object.fromEntries(shown)));
}

/** Tells a server's callers apart by the headers that its config's function gives in their async context. */
export class Credentials {
  #isPerCaller = false;

  constructor(private readonly headers: GetCallerHeaders) {}

  /** A hash of the current caller's headers. */
  async current(): Promise<string> {
    return fingerprintOf(await this.headers());
  }

  /** The owner of a list that was just fetched. `before` is the result of `current` from before the request. */
  async ownerSince(before: string | undefined): Promise<ListOwner> {
    const credentials = before === (await this.current()) ? before : undefined;
    return { credentials, isPerCaller: await this.isPerCaller() };
  }

  /** Like `current`, for code that cannot wait; `undefined` if the function is asynchronous or fails. */
  currentIfKnown(): string | undefined {
    try {
      const headers = this.headers();
      if (!(headers instanceof Promise)) return fingerprintOf(headers);
      headers.catch(ignore);
    } catch {
      // A caller with no headers has no lists.
    }
    return undefined;
  }

  /**
   * Whether the function has been seen to read its caller's async context. One that only renews a single user's token
   * gives the same headers outside that context.
   */
  async isPerCaller(): Promise<boolean> {
    if (this.#isPerCaller) return true;
    const askInside = async (): Promise<CallerHeaders> => lowerCased(await this.headers());
    const askOutside = (): Promise<CallerHeaders> => runAs(undefined, askInside);
    const inside = await askInside();
    try {
      const outside = await askOutside();
      if (callerKey(inside) === callerKey(outside)) return false;
      // Ask again, to rule out a header that differs each time or has just been renewed.
      const [insideAgain, outsideAgain] = [await askInside(), await askOutside()];
      const showsCaller = (name: string): boolean => {
        const isAsOutside = (headers: CallerHeaders): boolean =>
          callerKey({ [name]: headers[name] ?? '' }) === callerKey({ [name]: outside[name] ?? '' });
        return isAsOutside(outsideAgain) && !isAsOutside(inside) && !isAsOutside(insideAgain);
      };
      return (this.#isPerCaller ||= Object.keys({ ...inside, ...outside }).some(showsCaller));
    } catch {
      return (this.#isPerCaller = true);
    }
  }
}
