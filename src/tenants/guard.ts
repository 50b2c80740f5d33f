import { isDeepStrictEqual } from 'node:util';
import type { PoolRole } from '../connection/server-context.js';
import { guardSettingsFor } from '../container/options.js';
import type { ServerConfig, ServerConfigs } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import type { GuardedRequest, GuardOptions } from '../contracts/options.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';

/** A tenant's server that has a shared server's name is refused, and listed as failed under this name. */
const refusedName = (name: string): string => `${name} (own)`;

/** Limits what the servers that tenants supply may be, and what they may reach. */
export class TenantGuard {
  readonly #types: readonly string[];
  readonly #exempt: ReadonlyMap<string, ServerConfig>;
  readonly #allowRequest: NonNullable<GuardOptions['allowRequest']>;
  readonly #sharedNames: readonly string[];

  constructor(options: GuardOptions, sharedServers: ServerConfigs) {
    const { types, exempt, allowRequest } = guardSettingsFor(options);
    this.#types = types;
    this.#exempt = new Map(Object.entries(exempt));
    this.#allowRequest = allowRequest;
    this.#sharedNames = Object.keys(sharedServers);
  }

  roleFor(tenant: string): PoolRole {
    return {
      guardFor: (server) => (url, address) => this.#checkRequest({ url, address, tenant, server }),
      checkConfig: (server, config) => this.#checkConfig(server, config),
    };
  }

  /** Renames a tenant's servers that would replace a shared one. The shared one stays, and they are listed as failed. */
  renameConflicts(own: ServerConfigs): ServerConfigs {
    return Object.fromEntries(
      Object.entries(own).map(([name, config]) => [
        this.#sharedNames.includes(name) ? refusedName(name) : name,
        config,
      ]),
    );
  }

  #checkConfig(server: string, config: ServerConfig): 'exempt' | undefined {
    // Confirmation rules know a server by its name, so a tenant's server must not use a shared one's.
    const sharedName = this.#sharedNames.find((name) => server === name || server === refusedName(name));
    if (sharedName !== undefined)
      refuse(server, `the name ${quoted(sharedName)}, which is a shared server's. Choose another`);
    // The pool's `start` may have added `lazy`.
    const exempt = this.#exempt.get(server);
    if (exempt && isDeepStrictEqual({ ...config, lazy: true }, { ...exempt, lazy: true })) return 'exempt';
    for (const type of [namesProgram(config) ? 'stdio' : undefined, config?.type]) {
      if (typeof type !== 'string' || this.#types.includes(type)) continue;
      const kind = type === 'stdio' ? 'a "command" or a local "script"' : `the type ${quoted(type)}`;
      refuse(server, `${kind}. The types allowed are: ${this.#types.join(', ') || 'none'}`);
    }
    return undefined;
  }

  async #checkRequest(request: GuardedRequest): Promise<void> {
    const { origin } = request.url;
    const verdict: unknown = await this.#allowRequest(request);
    // The address stays out of the message, which a tenant may see: it would tell them what internal names resolve to.
    if (verdict !== true)
      throw new PatchbayError('INVALID_CONFIG', `The guard does not allow a connection to ${origin}.`);
  }
}

function namesProgram(config: unknown): boolean {
  const { command, script } = isRecord(config) ? config : {};
  return command !== undefined || (typeof script === 'string' && !/^https?:\/\//i.test(script));
}

function refuse(server: string, what: string): never {
  throw new PatchbayError('INVALID_CONFIG', `The guard does not allow ${what}.`, { server });
}
