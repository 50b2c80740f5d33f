import { parse, resolve } from 'node:path';
import { inject, injectable } from 'inversify';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { identifyScript } from '../support/process/script.js';
import { ServerClient } from '../calls/server-client.js';
import type { McpClientLike } from '../contracts/client.js';
import type { ScriptConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ScriptOptions } from '../contracts/options.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { unusedName } from '../support/text/text.js';
import { isSamePath } from '../support/process/paths.js';
import { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';
import { Startup } from './startup.js';

export type ScriptOrClient = string | McpClientLike;

const SCRIPT_RULES: Rules<ScriptOptions> = { failThenRaise: rules.boolean };

/** Registers and starts the servers that are given as a script's path or URL, or as the user's own client object. */
@injectable()
export class Scripts {
  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Startup) private readonly startup: Startup,
    @inject(ConnectionFactory) private readonly factory: ConnectionFactory,
  ) {}

  find(given: ScriptOrClient): ServerEntry | undefined {
    const { entries } = this.servers;
    if (typeof given !== 'string') return entries.find(({ origin }) => 'client' in origin && origin.client === given);
    const { id, location } = identify(given);
    return entries.find(({ connection, origin }) => {
      const { script } = connection.server.settings;
      // Comparing the path as given also finds a script whose file was deleted.
      const isAsGiven = origin.kind === 'script' && isSamePath((origin.config as ScriptConfig).script, location);
      return script === id || script === given || isAsGiven;
    });
  }

  /** Starts nothing. For a script or client that is already registered, it returns that entry. */
  register(given: ScriptOrClient): ServerEntry {
    this.servers.assertOpen();
    const known = this.find(given);
    return known ?? this.servers.put(typeof given === 'string' ? this.#forScript(given) : this.#forClient(given));
  }

  /** One failure does not stop the other servers, even with `failThenRaise`. */
  async initialize(scripts: readonly ScriptOrClient[] | 'all', options: ScriptOptions): Promise<void> {
    checkOptions(scripts === 'all' ? 'initializeAll' : 'A start of scripts', options, SCRIPT_RULES);
    if (scripts !== 'all' && !Array.isArray(scripts))
      throw new PatchbayError('INVALID_CONFIG', 'Give a list of scripts.');
    this.servers.assertOpen();
    const entries = scripts === 'all' ? this.servers.ownEntries : scripts.map((script) => this.register(script));
    const renewed = [...new Set(entries)].map((entry) => this.startup.renewed(entry));
    const [failure] = await this.startup.start(renewed, {});
    if (options.failThenRaise && failure !== undefined) throw failure;
  }

  #forScript(given: string): ServerEntry {
    const { name: stem, location } = identify(given);
    const name = unusedName(stem, (candidate) => this.servers.find(candidate) !== undefined);
    return this.startup.entryFor(name, 'script', { script: location });
  }

  #forClient(client: McpClientLike): ServerEntry {
    if (typeof client !== 'object' || client === null) {
      throw new PatchbayError('INVALID_CONFIG', "Give a script's path or URL, or a client object.");
    }
    this.servers.assertFree(client.name);
    const borrowed = ServerClient.connectionOf(client);
    if (borrowed && this.factory.lock) {
      const message =
        'A client of createMcpClient lists its tools by itself, so a lock cannot check them. Register its config instead.';
      throw new PatchbayError('INVALID_CONFIG', message, { server: client.name });
    }
    const connection = borrowed ?? this.factory.wrap(client);
    return new ServerEntry(connection, { kind: 'client', client, isBorrowed: borrowed !== undefined });
  }
}

/** A script that cannot be found still gets a name, under which its failure is listed. */
function identify(given: string): { id: string; name: string; location: string } {
  const location = /^[a-z]+:\/\/|^~/i.test(given) ? given : resolve(given);
  try {
    return { ...identifyScript(given), location };
  } catch {
    // A URL may hold a credential. One letter before the colon is a drive.
    return { id: location, name: (!/^[a-z][\w+.-]+:/i.test(given) && parse(given).name) || 'script', location };
  }
}
