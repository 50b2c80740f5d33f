import type { Request } from '../protocol/request.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import type { LockedKind } from '../support/lock-file/offers.js';
import type { CallerLists } from './caller-lists.js';
import type { Catalogue } from './catalogue.js';
import type { ConnectionAttempt } from './connection-attempt.js';

/** A server that announces a change and then does not list it holds up a request for no longer than this. */
const RELIST_WAIT_MS = 2000;

/** The last check of a request to a locked server. It may have been made before the server started, or changed a list. */
export class LockCheck {
  readonly #relists = new Map<LockedKind, Promise<unknown>>();

  constructor(
    private readonly catalogue: Catalogue,
    private readonly callerLists: CallerLists,
  ) {}

  /** `undefined` if there is nothing to wait for. A call compares its tool with the list by itself, as it is sent. */
  before({ method, params }: Request, attempt: ConnectionAttempt): Promise<void> | undefined {
    if (method === 'tools/call') return this.#catchUp('tools', attempt);
    return method === 'prompts/get' ? this.#checkPrompt(String(params?.name), attempt) : undefined;
  }

  async #checkPrompt(name: string, attempt: ConnectionAttempt): Promise<void> {
    await this.#catchUp('prompts', attempt);
    const { items, refused } = (await this.callerLists.get('prompts', name)).list('prompts');
    const refusal = items.has(name) ? undefined : refused.get(name);
    if (refusal) throw refusal;
  }

  /** Lists at once, since the re-list that is scheduled waits for the server to go quiet. Requests share one listing. */
  #catchUp(kind: LockedKind, attempt: ConnectionAttempt): Promise<void> | undefined {
    if (!this.catalogue.pending(kind)) return undefined;
    const relist =
      this.#relists.get(kind) ??
      this.catalogue
        .refresh(attempt, kind)
        .catch(ignore)
        .then(() => this.#relists.delete(kind));
    this.#relists.set(kind, relist);
    return settledWithin(relist, RELIST_WAIT_MS);
  }
}
