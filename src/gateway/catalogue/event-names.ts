import type { Fields } from '../../rpc/messages.js';
import { unusedName } from '../../support/text/text.js';

const MAX_BYTES = 4 * 1024 * 1024;
/** The approximate size of an entry, without its text. */
const ENTRY_BYTES = 200;

/** An event type under its server's own name. */
export interface EventType {
  readonly server: string;
  readonly name: string;
}

/**
 * The names under which clients were shown event types. The first server to list a name keeps it, even while it is
 * down, since a client may hold a cursor or a webhook for it. Another's is shown as `<server>__<name>`.
 */
export class EventNames {
  /** By server and then by name, the input schemas that ask for `Mcp-Param-*` headers, as last listed. */
  readonly headerSchemas = new Map<string, ReadonlyMap<unknown, Fields>>();
  readonly #types = new Map<string, EventType>();
  readonly #shownNames = new Map<string, string>();
  #bytes = 0;

  typeOf(shown: string): EventType | undefined {
    return this.#types.get(shown);
  }

  /** A full table gives the qualified name, which needs no entry. */
  show(type: EventType): string {
    const { server, name } = type;
    const key = JSON.stringify([server, name]);
    const known = this.#shownNames.get(key);
    if (known !== undefined) return known;
    const qualified = unusedName(`${server}__${name}`, (other) => this.#types.has(other));
    const bytes = this.#bytes + ENTRY_BYTES + 3 * key.length;
    if (bytes > MAX_BYTES) return qualified;
    const shown = this.#types.has(name) ? qualified : name;
    this.#bytes = bytes;
    this.#types.set(shown, type);
    this.#shownNames.set(key, shown);
    return shown;
  }
}
