import type { BudgetHold } from '../../../contracts/budget.js';
import { messageOf } from '../../../contracts/errors.js';
import type { McpProvider } from '../../../contracts/mcp-provider.js';
import type { Fields } from '../../../rpc/messages.js';
import { onAbort } from '../../../support/async/waiting.js';
import { weigh } from '../../../support/budget/weigh.js';
import { isRecord } from '../../../support/json/json.js';
import { internalsOf } from '../../../support/mcp/internals.js';
import { oneLine, quoted } from '../../../support/text/text.js';
import type { RelayedCall } from '../relayed-call.js';

/** These three bound one server's part of a list. */
const MAX_PAGES = 10_000;
const MAX_ITEMS = 10_000;
const MAX_BYTES = 32 * 1024 * 1024;
/** How long one server may keep other servers' lists, or another request, waiting: for a page, and for all its pages. */
const PAGE_WAIT_MS = 5000;
const LIST_WAIT_MS = 15_000;

interface Listing {
  readonly server: string;
  readonly items: readonly Fields[];
  /** Why the list is incomplete, if it is. */
  readonly error?: unknown;
}

/** The servers that declare one extension, whose list is `<field>/list`. */
export class ExtensionServers {
  constructor(
    private readonly provider: McpProvider,
    readonly id: string,
    private readonly field: string,
  ) {}

  get names(): string[] {
    return this.provider.servers().flatMap(({ name }) => (this.settingsOf(name) ? [name] : []));
  }

  /** False while a server has never said which extensions it has, so that a request may be meant for it. */
  get areAllKnown(): boolean {
    return this.provider.servers().every(({ protocolVersion }) => protocolVersion !== undefined);
  }

  settingsOf(server: string): Fields | undefined {
    const capabilities = this.provider.servers({ server })[0]?.capabilities;
    const settings = capabilities?.extensions?.[this.id] ?? capabilities?.experimental?.[this.id];
    return settings === undefined || isRecord(settings) ? settings : {};
  }

  /** Each server's list, as far as it came. A failure is logged, and only the caller's cancellation rejects. */
  async list(call: RelayedCall, servers = this.names): Promise<Listing[]> {
    const isAllThatIsAsked = servers.length === 1 && call.origin.method === `${this.field}/list`;
    const budget = internalsOf(this.provider)?.host.budget;
    const holds = servers.map(() => budget?.hold());
    const listings = await Promise.all(
      servers.map((server, index) => this.#listOf(server, call, !isAllThatIsAsked, holds[index])),
    );
    for (const hold of holds) hold?.release();
    const { signal, session } = call.origin;
    signal.throwIfAborted();
    for (const { server, error } of listings) {
      if (error)
        session.logger.warn(`Not all ${this.field} of ${quoted(server)} are listed: ${oneLine(messageOf(error))}`);
    }
    return listings;
  }

  async #listOf(server: string, call: RelayedCall, othersWait: boolean, hold?: BudgetHold): Promise<Listing> {
    const ending = new AbortController();
    const stopWatching = onAbort(call.origin.signal, () => ending.abort());
    const giveUp = (): void => ending.abort('It is too slow.');
    const [pageTimer, listTimer] = othersWait ? [PAGE_WAIT_MS, LIST_WAIT_MS].map((ms) => setTimeout(giveUp, ms)) : [];
    // Several requests' progress would not add up to one that increases.
    const options = { ...call.options, signal: ending.signal, onProgress: undefined };
    const items: Fields[] = [];
    const cursors = new Set<string>();
    try {
      for (let cursor: unknown, bytes = 0; ; ) {
        const page = await this.provider.request(server, `${this.field}/list`, { cursor }, options);
        pageTimer?.refresh();
        bytes += weigh(page);
        if (bytes > MAX_BYTES) throw new Error(`Its list takes more than ${MAX_BYTES} bytes.`);
        hold?.set('bytes', bytes);
        const found = page[this.field];
        for (const item of Array.isArray(found) ? found.filter(isRecord) : []) {
          if (items.length === MAX_ITEMS) throw new Error(`It lists more than ${MAX_ITEMS}.`);
          items.push(item);
        }
        cursor = page.nextCursor;
        if (typeof cursor !== 'string' || cursors.has(cursor)) return { server, items };
        if (cursors.add(cursor).size === MAX_PAGES) throw new Error(`It has more than ${MAX_PAGES} pages.`);
      }
    } catch (error) {
      return { server, items, error };
    } finally {
      stopWatching();
      clearTimeout(pageTimer);
      clearTimeout(listTimer);
    }
  }
}

/** An empty list would hide that every server has failed. */
export function assertSomeAnswered(listings: readonly Listing[]): void {
  if (listings.length > 0 && listings.every(({ items, error }) => error && items.length === 0))
    throw listings[0]!.error;
}

/**
 * The official client rejects a whole list for one invalid item, so those are left out. With no valid item there is
 * nothing to save, and the client can say what is wrong.
 */
export function withoutInvalid(items: readonly { readonly item: Fields; readonly isValid: boolean }[]): Fields[] {
  const valid = items.filter(({ isValid }) => isValid);
  return (valid.length > 0 ? valid : items).map(({ item }) => item);
}
