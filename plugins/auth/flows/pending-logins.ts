import {
  type ConnectionContext,
  hashOf,
  MAX_TIMER_MS,
  messageOf,
  PatchbayError,
  Records,
} from '../../../src/plugin/index.js';
import { PENDING_LOGINS, type PendingLogin } from '../formats.js';

/** The parameters of a callback. Its URL may be relative, as a web framework gives it. */
export function callbackParameters(callbackUrl: string | URL): URLSearchParams {
  const parameters = URL.parse(String(callbackUrl), 'http://localhost')?.searchParams;
  if (parameters?.get('state')) return parameters;
  const message = 'The callback URL has no "state" parameter. Give the whole URL that was called, with its query.';
  throw new PatchbayError('INVALID_ARGUMENTS', message);
}

/** Logins that wait for their callback. They must be in the store, since any process may receive the callback. */
export class PendingLogins {
  readonly #records: Records<PendingLogin>;

  constructor(context: Pick<ConnectionContext, 'store' | 'logger'>) {
    this.#records = new Records(context, PENDING_LOGINS);
  }

  async add(login: Omit<PendingLogin, 'expiresAt'>, timeoutMs: number): Promise<void> {
    const ttlMs = Math.ceil(Math.min(timeoutMs, MAX_TIMER_MS));
    const record = { ...login, expiresAt: Date.now() + ttlMs };
    await this.#records.write(hashOf(login.request.state), record, { ttlMs }).catch(storeFailed);
  }

  async find(callback: URLSearchParams): Promise<PendingLogin> {
    const login = await this.#records.read(idOf(callback)).catch(storeFailed);
    if (login && Date.now() < login.expiresAt) return login;
    const problem =
      'No login is waiting for this callback: it has expired, has been used, or belongs to another tenant.';
    throw new PatchbayError('AUTH_REQUIRED', `${problem} Begin the login again.`);
  }

  /** Removes the login, so that only one caller in any process gets it. */
  take(callback: URLSearchParams): Promise<PendingLogin> {
    const id = idOf(callback);
    const take = async (): Promise<PendingLogin> => {
      const login = await this.find(callback);
      await this.#records.delete(id);
      return login;
    };
    return this.#records.withLock(id, take).catch(storeFailed);
  }
}

const idOf = (callback: URLSearchParams): string => hashOf(callback.get('state'));

function storeFailed(cause: unknown): never {
  if (cause instanceof PatchbayError) throw cause;
  throw new PatchbayError('CONNECT_FAILED', `The login needs the store, which failed: ${messageOf(cause)}`, { cause });
}
