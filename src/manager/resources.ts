import { inject, injectable } from 'inversify';
import { defer, distinctUntilChanged, filter, finalize, map, type Observable, startWith, switchMap } from 'rxjs';
import type { Logger } from 'winston';
import type { Environment } from '../connection/server-context.js';
import type { ResourceOptions } from '../contracts/calls.js';
import { messageOf } from '../contracts/errors.js';
import type { ResourceUpdate } from '../contracts/events.js';
import type { ListOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { matchesAny } from '../support/glob.js';
import { quoted } from '../support/text.js';
import { Clients } from './clients.js';
import { Directory } from './directory.js';
import type { Member } from './member.js';
import { Roster } from './roster.js';

const EXPRESSION = /\{[^{}]*\}/g;

/** Finds the server for a URI. URIs are never remapped, so the first server to list one has it. */
@injectable()
export class Resources {
  readonly #roster: Roster;
  readonly #directory: Directory;
  readonly #clients: Clients;
  readonly #logger: Logger;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Directory) directory: Directory,
    @inject(Clients) clients: Clients,
    @inject(INTERNAL_TOKENS.Environment) { logger }: Environment,
  ) {
    this.#clients = clients;
    this.#logger = logger;
    this.#roster = roster;
    this.#directory = directory;
  }

  async listAll(options: ListOptions): Promise<string[]> {
    await this.#directory.listed('resources', options);
    const lists = this.#roster.members.map(({ connection }) => [
      ...connection.catalogue.list('resources').items.keys(),
    ]);
    return [...new Set(lists.flat())];
  }

  /** A listed URI comes before a template, and a template with more fixed text before one with less. */
  find(uri: string): Member | undefined {
    const { members } = this.#roster;
    const lister = members.find(({ connection }) => connection.has('resources', uri));
    if (lister) return lister;
    let best: { member: Member; fixedLength: number } | undefined;
    for (const member of members) {
      for (const template of member.connection.catalogue.list('resourceTemplates').items.keys()) {
        const fixedLength = template.replace(EXPRESSION, '').length;
        // Loosely, since the server has the last word, and a regular expression made of its text could run away.
        const isBetter =
          fixedLength > (best?.fixedLength ?? -1) && matchesAny(uri, [template.replace(EXPRESSION, '*')]);
        if (isBetter) best = { member, fixedLength };
      }
    }
    return best?.member;
  }

  async owner(uri: string, { server, signal }: ResourceOptions): Promise<Member> {
    if (server !== undefined) return this.#roster.get(server);
    if (!this.find(uri)) await this.#directory.awaitLists('resources', () => this.find(uri) !== undefined, signal);
    const member = this.find(uri);
    if (member) return member;
    const message = `No server lists the resource ${quoted(uri)} or a template for it. Give the "server" option to ask one anyway.`;
    throw this.#directory.missing('NOT_FOUND', message);
  }

  /** Follows the URI's server, also when it joins later or is replaced. It completes when the manager closes. */
  watch(uri: string, server: string | undefined): Observable<ResourceUpdate> {
    return defer(() => {
      const stop = new AbortController();
      this.owner(uri, { server, signal: stop.signal }).catch((error: unknown) => {
        if (!stop.signal.aborted) this.#logger.warn(`Nothing can be watched yet. ${messageOf(error)}`);
      });
      return this.#roster.changed$.pipe(
        startWith(undefined),
        map(() => (server === undefined ? this.find(uri) : this.#roster.find(server))),
        // A resource that is unlisted for a while, as a deleted file is, stays with its server.
        filter((member) => member !== undefined),
        distinctUntilChanged(),
        switchMap((member) => this.#clients.of(member).watchResource(uri)),
        finalize(() => stop.abort()),
      );
    });
  }
}
