import { ConnectionFactory } from '../connection/connection-factory.js';
import type { ServerContextFactory } from '../connection/server-context.js';
import type { ServerSettings } from '../connection/settings.js';
import type { ServerConfig } from '../contracts/config.js';
import type { Negotiator } from '../protocol/negotiator.js';

/** Throws to refuse a server. An exempt config is not checked again once it has been resolved. */
export type ConfigCheck = (server: string, config: ServerConfig) => 'exempt' | undefined;

/** Every config passes through the factory, whichever method registers it, so none escapes the check. */
export class CheckedFactory extends ConnectionFactory {
  readonly #check: ConfigCheck;

  constructor(createContext: ServerContextFactory, connector: Negotiator, check: ConfigCheck) {
    super(createContext, connector);
    this.#check = check;
  }

  override settingsFor(name: string, config: ServerConfig): ServerSettings {
    // Check before resolving too: resolving looks at a script's file, and its error would tell a tenant what exists here.
    const isExempt = this.#check(name, config) === 'exempt';
    const settings = super.settingsFor(name, config);
    if (!isExempt) this.#check(name, settings.config);
    return settings;
  }
}
