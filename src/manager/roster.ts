import { inject, injectable } from 'inversify';
import { Subject } from 'rxjs';
import { PatchbayError } from '../contracts/errors.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { onAbort } from '../support/waiting.js';
import type { Member } from './member.js';
import { Streams } from './streams.js';

/** The registered servers, in the order of their registration. */
@injectable()
export class Roster {
  /** Emits a server's name after it has come, changed or gone. */
  readonly changed$ = new Subject<string>();
  readonly #streams: Streams;
  readonly #members = new Map<string, Member>();
  /** The servers that are still ending, by name. */
  readonly #leaving = new Map<string, Promise<void>>();
  #isClosed = false;

  constructor(@inject(Streams) streams: Streams) {
    this.#streams = streams;
  }

  get members(): Member[] {
    return [...this.#members.values()];
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  find(name: string): Member | undefined {
    return this.#members.get(name);
  }

  get(name: string): Member {
    this.assertOpen();
    const member = this.#members.get(name);
    if (member) return member;
    const hint = suggestionFor(String(name), this.#members.keys());
    throw new PatchbayError('NOT_FOUND', `No server ${quoted(String(name))} is registered.${hint}`, { server: name });
  }

  assertOpen(): void {
    if (this.#isClosed) throw new PatchbayError('CLOSED', 'The manager is closed. Make a new one.');
  }

  /** Throws unless a new server may take `name`. */
  assertFree(name: string): void {
    this.assertOpen();
    if (typeof name !== 'string' || name.trim() === '') {
      throw new PatchbayError('INVALID_CONFIG', 'A server needs a name that is not empty.');
    }
    if (this.#members.get(name)?.isStillborn === false) {
      const message = `The server name ${quoted(name)} is taken. Choose another, or call removeClient first.`;
      throw new PatchbayError('INVALID_CONFIG', message, { server: name });
    }
  }

  /** A member of the same name is replaced: the new one has its place and its tools' names. */
  put(member: Member): Member {
    this.assertOpen();
    const { name, connection } = member;
    const predecessor = this.#members.get(name);
    this.#members.set(name, member);
    const subscription = connection.changed$.subscribe(() => this.noteChange(member));
    // A shared server's log may speak of any tenant's call.
    if (!member.isShared) subscription.add(connection.logs$.subscribe((log) => this.#streams.logs.emit(() => log)));
    onAbort(member.removed, () => subscription.unsubscribe());
    connection.lifecycle.waitFor(predecessor ? this.#seeOff(predecessor) : this.#leaving.get(name));
    this.changed$.next(name);
    return member;
  }

  noteChange(member: Member): void {
    if (this.#members.get(member.name) === member) this.changed$.next(member.name);
  }

  /** The servers are gone from every list at once. It resolves when nothing of them is left running. */
  async remove(members: readonly Member[]): Promise<void> {
    const present = members.filter((member) => this.#members.get(member.name) === member);
    for (const { name } of present) this.#members.delete(name);
    const gone = present.map((member) => this.#seeOff(member));
    this.#streams.hold(() => present.forEach(({ name }) => this.changed$.next(name)));
    await Promise.all(gone);
  }

  async removeOne(member: Member | undefined): Promise<boolean> {
    if (member) await this.remove([member]);
    return member !== undefined;
  }

  /** Also waits for those that were removed earlier and are still ending. */
  async clear(): Promise<void> {
    await Promise.all([this.remove(this.members), ...this.#leaving.values()]);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    const cleared = this.clear();
    this.changed$.complete();
    return cleared;
  }

  #seeOff(member: Member): Promise<void> {
    const { name } = member;
    const gone: Promise<void> = Promise.all([this.#leaving.get(name), member.leave()]).then(() => {
      if (this.#leaving.get(name) === gone) this.#leaving.delete(name);
    });
    this.#leaving.set(name, gone);
    return gone;
  }
}
