import { parse, resolve } from 'node:path';
import { inject, injectable } from 'inversify';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { identifyScript } from '../connection/script.js';
import { ServerClient } from '../connection/server-client.js';
import type { McpClientLike } from '../contracts/client.js';
import type { ScriptConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ScriptOptions } from '../contracts/options.js';
import { unusedName } from '../support/text.js';
import { Member } from './member.js';
import { Roster } from './roster.js';
import { Startup } from './startup.js';

export type ScriptOrClient = string | McpClientLike;

/** Servers that are known by their script, or that are the user's own client objects. */
@injectable()
export class Scripts {
  readonly #roster: Roster;
  readonly #startup: Startup;
  readonly #factory: ConnectionFactory;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Startup) startup: Startup,
    @inject(ConnectionFactory) factory: ConnectionFactory,
  ) {
    this.#roster = roster;
    this.#startup = startup;
    this.#factory = factory;
  }

  find(given: ScriptOrClient): Member | undefined {
    const { members } = this.#roster;
    if (typeof given !== 'string') return members.find(({ origin }) => 'client' in origin && origin.client === given);
    const { id, spelling } = identify(given);
    return members.find(({ connection, origin }) => {
      const { script } = connection.server.settings;
      // The spelling still finds a script whose file is gone.
      return (
        script === id ||
        script === given ||
        (origin.kind === 'script' && (origin.config as ScriptConfig).script === spelling)
      );
    });
  }

  /** Starts nothing. What is registered already stays as it is. */
  register(given: ScriptOrClient): Member {
    this.#roster.assertOpen();
    return (
      this.find(given) ?? this.#roster.put(typeof given === 'string' ? this.#forScript(given) : this.#forClient(given))
    );
  }

  async initialize(scripts: readonly ScriptOrClient[], options: ScriptOptions): Promise<void> {
    await this.#start(
      scripts.map((script) => this.register(script)),
      options,
    );
  }

  initializeAll(options: ScriptOptions): Promise<void> {
    return this.#start(
      this.#roster.members.filter((member) => !member.isShared),
      options,
    );
  }

  /** One failure does not stop the others, even if it is then raised. */
  async #start(members: readonly Member[], { failThenRaise = false }: ScriptOptions): Promise<void> {
    this.#roster.assertOpen();
    const renewed = [...new Set(members)].map((member) => this.#startup.renewed(member));
    const [failure] = await this.#startup.start(renewed, {});
    if (failThenRaise && failure !== undefined) throw failure;
  }

  #forScript(given: string): Member {
    const { name: stem, spelling } = identify(given);
    const name = unusedName(stem, (candidate) => this.#roster.find(candidate) !== undefined);
    return this.#startup.memberFor(name, 'script', { script: spelling });
  }

  #forClient(client: McpClientLike): Member {
    if (typeof client !== 'object' || client === null) {
      throw new PatchbayError('INVALID_CONFIG', "Give a script's path or URL, or a client object.");
    }
    this.#roster.assertFree(client.name);
    const borrowed = ServerClient.connectionOf(client);
    return new Member(borrowed ?? this.#factory.wrap(client), {
      kind: 'client',
      client,
      isBorrowed: borrowed !== undefined,
    });
  }
}

/** A script that cannot be found still gets a name, under which its failure is listed. */
function identify(given: string): { id: string; name: string; spelling: string } {
  const spelling = /^[a-z]+:\/\/|^~/i.test(given) ? given : resolve(given);
  try {
    return { ...identifyScript(given), spelling };
  } catch {
    return { id: spelling, name: (!URL.canParse(given) && parse(given).name) || 'script', spelling };
  }
}
