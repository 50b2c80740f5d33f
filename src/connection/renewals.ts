import { NotDeliveredError } from '../contracts/errors.js';
import { ignore, settledWithin, untilAborted } from '../support/async/waiting.js';
import type { Catalogue } from './catalogue.js';
import type { Lifecycle } from './lifecycle.js';
import type { OpenCalls } from './open-calls.js';
import type { ServerContext } from './server-context.js';
import { SessionConfig } from './session-config.js';
import type { ServerSettings } from './settings.js';
import type { SettingsChange } from './settings-change.js';

interface RenewedConnection {
  readonly server: ServerContext;
  readonly lifecycle: Lifecycle;
  readonly catalogue: Catalogue;
  readonly openCalls: OpenCalls;
  readonly isLazy: boolean;
}

/**
 * Gives a server settings that differ only in their functions, instances and host settings. The session stays if its
 * credentials do. Otherwise it finishes the calls that were made for it, and a new one takes all other requests.
 */
export class Renewals {
  /** Set until it is known which session takes the next request. It never rejects. */
  pending: Promise<unknown> | undefined;
  #latest: SessionConfig | undefined;

  constructor(
    private readonly connection: RenewedConnection,
    private readonly closing: AbortSignal,
  ) {}

  configForNewSession(): SessionConfig['config'] {
    return (this.#latest = new SessionConfig(this.connection.server.settings.config)).config;
  }

  async renew(settings: ServerSettings, change: SettingsChange): Promise<void> {
    const { server, catalogue, lifecycle, openCalls } = this.connection;
    // Lists from the cache have had no session here, but may be the old account's all the same.
    if (catalogue.serverInfo) this.#latest ??= new SessionConfig(server.settings.config);
    server.settings = settings;
    const pinEarlierCalls = openCalls.beginRenewal();
    const decide = async (): Promise<{ connected?: Promise<unknown> }> => {
      const session = this.#latest;
      const isKept =
        !session ||
        change === 'host-settings' ||
        (change === 'credential-functions' && (await this.#fits(session, settings)));
      this.closing.throwIfAborted();
      if (!isKept) {
        pinEarlierCalls(lifecycle.ready, catalogue);
        return { connected: this.#replaceSession(change) };
      }
      session?.adopt(settings.config);
      return {
        connected: lifecycle.state === 'failed' && !this.connection.isLazy ? lifecycle.connect('now') : undefined,
      };
    };
    const decided = this.pending?.then(decide) ?? decide();
    const pending: Promise<unknown> = decided.catch(ignore).then(() => {
      if (this.pending === pending) this.pending = undefined;
    });
    this.pending = pending;
    await (await decided).connected;
  }

  async #fits(session: SessionConfig, { config, connectTimeout }: ServerSettings): Promise<boolean> {
    let fits = false;
    const asking = session.fits(config).then((answer) => (fits = answer));
    await settledWithin(untilAborted(asking, this.closing), connectTimeout);
    return fits;
  }

  async #replaceSession(change: SettingsChange): Promise<void> {
    const { lifecycle, catalogue, isLazy } = this.connection;
    const dropOldLists = catalogue.disown();
    if (isLazy && lifecycle.state === 'idle') {
      this.#latest = undefined;
      return dropOldLists();
    }
    // A task of 2026-07-28 belongs to no session, so new credentials can follow it. A new server object cannot.
    const keepsTasks = change === 'live-objects' || !lifecycle.ready?.isStateless;
    await lifecycle.replace(new NotDeliveredError('Its config has been renewed.'), keepsTasks).finally(dropOldLists);
  }
}
