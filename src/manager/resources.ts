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
import { Router } from './router.js';
import { Directory } from './directory.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

const EXPRESSION = /\{[^{}]*\}/g;

/** Finds the server for a URI. URIs are never remapped, so the first server to list one has it. */
@injectable()
export class Resources {
  readonly #servers: ServerTable;
  readonly #directory: Directory;
  readonly #router: Router;
  readonly #logger: Logger;

  constructor(
    @inject(ServerTable) table: ServerTable,
    @inject(Directory) directory: Directory,
    @inject(Router) router: Router,
    @inject(INTERNAL_TOKENS.Environment) { logger }: Environment,
  ) {
    this.#router = router;
    this.#logger = logger;
    this.#servers = table;
    this.#directory = directory;
  }

  listAll(options: ListOptions): Promise<string[]> {
    return this.#directory.listed('resources', options, () => [
      ...new Set(
        this.#servers.entries.flatMap(({ connection }) => [...connection.catalogue.list('resources').items.keys()]),
      ),
    ]);
  }

  /** A listed URI comes before a template, and a template with more fixed text before one with less. */
  find(uri: string): ServerEntry | undefined {
    const { entries } = this.#servers;
    const lister = entries.find(({ connection }) => connection.has('resources', uri));
    if (lister) return lister;
    let best: { entry: ServerEntry; fixedLength: number } | undefined;
    for (const entry of entries) {
      for (const template of entry.connection.catalogue.list('resourceTemplates').items.keys()) {
        const fixedLength = template.replace(EXPRESSION, '').length;
        // A glob is enough, since the server checks the URI, and a regular expression from its text could backtrack.
        const isBetter =
          fixedLength > (best?.fixedLength ?? -1) && matchesAny(uri, [template.replace(EXPRESSION, '*')]);
        if (isBetter) best = { entry, fixedLength };
      }
    }
    return best?.entry;
  }

  async owner(uri: string, { server, signal }: ResourceOptions): Promise<ServerEntry> {
    if (server !== undefined) return this.#servers.get(server);
    if (!this.find(uri)) await this.#directory.awaitLists('resources', () => this.find(uri) !== undefined, signal);
    const entry = this.find(uri);
    if (entry) return entry;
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
      return this.#servers.changed$.pipe(
        startWith(undefined),
        map(() => (server === undefined ? this.find(uri) : this.#servers.find(server))),
        // A resource that is unlisted for a while, as a deleted file is, stays with its server.
        filter((entry) => entry !== undefined),
        distinctUntilChanged(),
        switchMap((entry) => this.#router.clientOf(entry).watchResource(uri)),
        finalize(() => stop.abort()),
      );
    });
  }
}
