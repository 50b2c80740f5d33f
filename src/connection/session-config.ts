import type { AsyncResource } from 'node:async_hooks';
import type { TransportConfig } from '../contracts/config.js';
import { currentScope } from '../protocol/request.js';
import { ignore } from '../support/async/waiting.js';
import { isRecord } from '../support/json/json.js';
import { Credentials, type GetCallerHeaders } from './credentials.js';

type UserFunction = (...args: unknown[]) => unknown;

/** The async context in which a session first asked for headers, and the hash of what it got. */
interface Opener {
  readonly scope: AsyncResource;
  readonly credentials: Promise<string | void>;
}

/** The config that one session's transport gets. Its credential functions can be replaced while the session lasts. */
export class SessionConfig {
  readonly config: TransportConfig;
  #source: TransportConfig;
  #opener: Opener | undefined;

  constructor(source: TransportConfig) {
    this.#source = source;
    const { headers, oauth } = source;
    this.config = source;
    if (typeof headers === 'function')
      this.config = { ...source, headers: (...args: unknown[]) => this.#askHeaders(args) };
    if (isRecord(oauth) && typeof oauth.assertion === 'function') {
      const assertion: UserFunction = (...args) =>
        (this.#source.oauth as { assertion: UserFunction }).assertion(...args);
      this.config = { ...this.config, oauth: { ...oauth, assertion } };
    }
  }

  /**
   * Whether a config gives the headers that the session opened with. What the present function gives by now would not
   * do for the comparison, since it may read an account that has been switched. It stands in only if none has opened.
   */
  async fits({ headers }: TransportConfig): Promise<boolean> {
    if (typeof headers !== 'function') return true;
    const { scope, credentials } = this.#opener ?? openerOf(this.#source.headers as GetCallerHeaders);
    const given = scope.runInAsyncScope(() => hashOfHeaders(headers as GetCallerHeaders));
    const [then, now] = await Promise.all([credentials, given]);
    return then !== undefined && then === now;
  }

  adopt(source: TransportConfig): void {
    this.#source = source;
  }

  #askHeaders(args: unknown[]): unknown {
    const headers = (this.#source.headers as UserFunction)(...args) as ReturnType<GetCallerHeaders>;
    this.#opener ??= openerOf(() => headers);
    return headers;
  }
}

const openerOf = (headers: GetCallerHeaders): Opener => ({
  scope: currentScope(),
  credentials: hashOfHeaders(headers),
});

const hashOfHeaders = (headers: GetCallerHeaders): Promise<string | void> =>
  new Credentials(headers).current().catch(ignore);
