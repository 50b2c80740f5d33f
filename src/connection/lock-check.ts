import { NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { Request } from '../protocol/request.js';
import { untilAborted } from '../support/async/waiting.js';
import type { LockedKind } from '../support/lock-file/offers.js';
import type { CallerLists } from './caller-lists.js';
import type { Catalogue } from './catalogue.js';
import type { ConnectionAttempt } from './connection-attempt.js';

const KINDS = new Map<string, LockedKind>([
  ['tools/call', 'tools'],
  ['prompts/get', 'prompts'],
]);

/** The last check of a request to a locked server. It may have been made before the server started, or changed a list. */
export class LockCheck {
  /** The latest listing of each kind that was made here, and the list's `version` as it began. */
  readonly #listings = new Map<LockedKind, { readonly version: number; readonly done: Promise<unknown> }>();

  constructor(
    private readonly catalogue: Catalogue,
    private readonly callerLists: CallerLists,
  ) {}

  /** `undefined` if there is nothing to wait for. A call compares its tool with the shared list by itself, as it is sent. */
  before(request: Request, attempt: ConnectionAttempt): Promise<void> | undefined {
    const kind = KINDS.get(request.method);
    if (!kind || (kind === 'tools' && !this.catalogue.credentials && !this.#isInDoubt(kind))) return undefined;
    const deadline = attempt.server.deadlineFor(request);
    const checking = this.#check(kind, String(request.params?.name), attempt);
    return untilAborted(checking, request.signal).finally(() => deadline.stop());
  }

  /** Whether the server has announced a change that is not listed yet, or its last listing failed. */
  #isInDoubt(kind: LockedKind): boolean {
    return this.catalogue.pending(kind) !== undefined || this.catalogue.lists[kind].error !== undefined;
  }

  async #check(kind: LockedKind, name: string, attempt: ConnectionAttempt): Promise<void> {
    if (this.#isInDoubt(kind)) await this.#listNow(kind, attempt);
    const { items, refused } = (await this.callerLists.get(kind, name)).list(kind);
    const refusal = items.has(name) ? undefined : refused.get(name);
    if (refusal) throw refusal;
  }

  /** The re-list that is scheduled waits for the server to go quiet. Requests share a listing until the next change. */
  async #listNow(kind: LockedKind, attempt: ConnectionAttempt): Promise<void> {
    const list = this.catalogue.lists[kind];
    let listing = this.#listings.get(kind);
    if (listing?.version !== list.version) {
      const done = this.catalogue.refresh(attempt, kind);
      this.#listings.set(kind, (listing = { version: list.version, done }));
    }
    await listing.done.catch((error: unknown) => {
      this.#listings.delete(kind);
      const code = error instanceof PatchbayError ? error.code : undefined;
      if (error instanceof NotDeliveredError || code === 'CLOSED' || code === 'AUTH_REQUIRED') throw error;
      if (code === 'OUTCOME_UNKNOWN') throw new NotDeliveredError('The connection ended before the request was sent.');
      const message = `Its ${kind} could not be listed and compared with the lock file, so the request was not sent.`;
      throw attempt.server.error('LOCK_MISMATCH', message, error);
    });
  }
}
