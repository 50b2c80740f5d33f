import { AsyncResource } from 'node:async_hooks';
import { inject, injectable } from 'inversify';
import { Subject } from 'rxjs';
import type { ServerConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { onAbort } from '../support/async/waiting.js';
import type { ServerEntry } from './server-entry.js';
import { Streams } from './streams.js';

const managerClosed = (): PatchbayError => new PatchbayError('CLOSED', 'The manager is closed. Make a new one.');

@injectable()
export class ServerTable {
  /** Emits a server's name after it was added, changed or removed. */
  readonly changed$ = new Subject<string>();
  readonly added$ = new Subject<ServerEntry>();
  /** Emits each disabled server of a set of configs. It is not registered. */
  readonly disabled$ = new Subject<[name: string, config: ServerConfig]>();
  /** The latest config that was given as disabled under each name. */
  readonly disabled = new Map<string, ServerConfig>();
  readonly #entries = new Map<string, ServerEntry>();
  /** The removed servers that are still closing, by name. */
  readonly #leaving = new Map<string, Promise<void>>();
  readonly #closing = new AbortController();
  #isClosed = false;

  constructor(@inject(Streams) private readonly streams: Streams) {
    this.disabled$.subscribe(([name, config]) => this.disabled.set(name, config));
  }

  get entries(): ServerEntry[] {
    return [...this.#entries.values()];
  }

  /** Without the shared servers, which another manager runs. */
  get ownEntries(): ServerEntry[] {
    return this.entries.filter(({ isShared }) => !isShared);
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Aborts, with a `CLOSED` error, when the manager closes. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  find(name: string): ServerEntry | undefined {
    return this.#entries.get(name);
  }

  /** All servers, or the one that is named, if it is registered. */
  select(name: string | undefined): ServerEntry[] {
    return name === undefined ? this.entries : [this.find(name)].filter((entry) => entry !== undefined);
  }

  /** A server for which `isShown` is false counts as unknown, and is not suggested. */
  get(name: string, isShown?: (name: string) => boolean): ServerEntry {
    this.assertOpen();
    const entry = this.#entries.get(name);
    if (entry && isShown?.(name) !== false) return entry;
    const names = [...this.#entries.keys()];
    const hint = suggestionFor(String(name), isShown ? names.filter(isShown) : names);
    throw new PatchbayError('NOT_FOUND', `No server ${quoted(String(name))} is registered.${hint}`, { server: name });
  }

  assertOpen(): void {
    if (this.#isClosed) throw managerClosed();
  }

  assertFree(name: string): void {
    this.assertOpen();
    if (typeof name !== 'string' || name.trim() === '') {
      throw new PatchbayError('INVALID_CONFIG', 'A server needs a name that is not empty.');
    }
    const holder = this.#entries.get(name);
    if (holder?.neverConnected === false) {
      const rest = holder.isApp
        ? " by the application's own tools. Choose another"
        : '. Choose another, or call removeClient first';
      const message = `The server name ${quoted(name)} is taken${rest}.`;
      throw new PatchbayError('INVALID_CONFIG', message, { server: name });
    }
  }

  /** Replaces any entry of the same name. The new one keeps its position and its tools' names. */
  put(entry: ServerEntry): ServerEntry {
    this.assertOpen();
    const { name, connection } = entry;
    const predecessor = this.#entries.get(name);
    this.#entries.set(name, entry);
    // A shared server emits in the async context of the tenant that connected it, so this manager's own is restored.
    const context = new AsyncResource('ServerEntry');
    const subscription = connection.changed$.subscribe(() => context.runInAsyncScope(() => this.noteChange(entry)));
    // A shared server's logs are not forwarded, since they may be about any tenant's call.
    if (!entry.isShared) subscription.add(connection.logs$.subscribe((log) => this.streams.logs.emit(() => log)));
    onAbort(entry.removed, () => subscription.unsubscribe());
    connection.lifecycle.waitFor(predecessor ? this.#closeAndWait(predecessor) : this.#leaving.get(name));
    this.changed$.next(name);
    this.added$.next(entry);
    return entry;
  }

  noteChange(entry: ServerEntry): void {
    if (this.#entries.get(entry.name) === entry) this.changed$.next(entry.name);
  }

  /** The servers leave every list at once. It resolves when their processes and connections have ended. */
  async remove(entries: readonly ServerEntry[]): Promise<void> {
    const present = entries.filter((entry) => this.#entries.get(entry.name) === entry);
    for (const { name } of present) this.#entries.delete(name);
    const gone = present.map((entry) => this.#closeAndWait(entry));
    this.streams.hold(() => present.forEach(({ name }) => this.changed$.next(name)));
    await Promise.all(gone);
  }

  /** The application's own tools stay until `close`. It also waits for removed servers that are still closing. */
  async clear(): Promise<void> {
    await Promise.all([
      this.remove(this.entries.filter((entry) => this.#isClosed || !entry.isApp)),
      ...this.#leaving.values(),
    ]);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    const cleared = this.clear();
    this.#closing.abort(managerClosed());
    this.changed$.complete();
    return cleared;
  }

  #closeAndWait(entry: ServerEntry): Promise<void> {
    const { name } = entry;
    const gone: Promise<void> = Promise.all([this.#leaving.get(name), entry.leave()]).then(() => {
      if (this.#leaving.get(name) === gone) this.#leaving.delete(name);
    });
    this.#leaving.set(name, gone);
    return gone;
  }
}
