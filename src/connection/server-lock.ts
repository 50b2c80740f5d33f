import { isDeepStrictEqual } from 'node:util';
import type { ClientCapabilities } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { ErrorCode, PatchbayError } from '../contracts/errors.js';
import type { ServerInfo } from '../protocol/session.js';
import { withNearestNumbers } from '../support/json/exact-json.js';
import { hasPlaceholder, type LocalValues } from '../support/lock-file/local-values.js';
import {
  capabilityNames,
  definitionsIn,
  itemOf,
  LOCKED_TEXTS,
  type LockedKind,
  type LockedServer,
  type Offer,
  offerFor,
  offersOf,
} from '../support/lock-file/offers.js';
import { quoted } from '../support/text/text.js';

/** Models read these errors, so they name only the fields of the protocol. Any other name is the server's new text. */
const KNOWN_FIELDS = [
  'title',
  'description',
  'inputSchema',
  'outputSchema',
  'arguments',
  'annotations',
  'execution',
  'icons',
  '_meta',
];
const REMEDY = 'Review it with "patchbay lock --check".';
const MAX_WARNINGS = 100;

type Definition = Record<string, unknown>;

interface LockedContext {
  readonly logger: Logger;
  readonly localValues: LocalValues;
  readonly clientCapabilities: ClientCapabilities;
  error(code: ErrorCode, message: string): PatchbayError;
}

/** One server's entry in the lock, against which everything that it lists is checked. */
export class ServerLock {
  readonly #written: LockedServer;
  #restored: LockedServer | undefined;
  /** What has been warned of, and still differs. */
  readonly #warned = new Set<string>();

  constructor(
    private readonly server: LockedContext,
    entry: LockedServer,
  ) {
    this.#written = entry;
  }

  /** What the lock says in place of the server's answer to `initialize`. */
  get profile(): ServerInfo {
    const { capabilities, protocolVersion } = this.#entry;
    const { instructions, description } = this.#offer;
    return { capabilities, protocolVersion, instructions, description };
  }

  /** The definitions that a client with this manager's capabilities is offered. */
  list(kind: LockedKind): Definition[] {
    return definitionsIn(this.#offer, kind);
  }

  /** For an item that the lock lacks, this has only its name and an empty schema. */
  definitionOf(kind: LockedKind, name: string): Definition & { name: string } {
    return { ...(this.#versionsOf(kind, name)[0] ?? { inputSchema: { type: 'object' } }), name };
  }

  /** The error for a live definition that is not in the lock. It is logged once, and has none of the new text. */
  check(kind: LockedKind, { name, ...live }: Definition): PatchbayError | undefined {
    const versions = this.#versionsOf(kind, name as string);
    const subject = `The ${kind === 'tools' ? 'tool' : 'prompt'} ${quoted(name as string)}`;
    if (versions.some((locked) => this.#isAlike(locked, live))) return void this.#warned.delete(subject);
    const [locked] = versions;
    const fields = KNOWN_FIELDS.filter((field) => locked && !this.#isAlike(locked[field], live[field]));
    const problem = locked
      ? `it differs from the lock file in ${fields.join(', ') || 'its definition'}`
      : 'it is not in the lock file';
    const message = `${subject} is withheld: ${problem}. ${REMEDY}`;
    this.#warn(subject, message);
    return this.server.error('LOCK_MISMATCH', message);
  }

  /** Puts the lock's instructions and description in place of any others. */
  checkProfile(live: ServerInfo): ServerInfo {
    const replaced = LOCKED_TEXTS.filter(
      (field) => !offersOf(this.#entry).some((offer) => this.#isAlike(offer[field] ?? this.#entry[field], live[field])),
    );
    for (const field of replaced)
      this.#warn(field, `The lock file's ${field} text is used, since the server's differs. ${REMEDY}`);
    return { ...live, ...Object.fromEntries(replaced.map((field) => [field, this.#offer[field]])) };
  }

  /** With this machine's values. Most entries have no placeholder, and all tenants then share one object. */
  get #entry(): LockedServer {
    const written = this.#written;
    return (this.#restored ??= hasPlaceholder(written) ? this.server.localValues.restore(written) : written);
  }

  get #offer(): Offer {
    return offerFor(this.#entry, capabilityNames(this.server.clientCapabilities));
  }

  #versionsOf(kind: LockedKind, name: string): Definition[] {
    const items = offersOf(this.#entry).flatMap((offer) => itemOf(offer, kind, name) ?? []);
    return items.map(({ definition }) => definition);
  }

  #isAlike(locked: unknown, live: unknown): boolean {
    if (isDeepStrictEqual(locked, live)) return true;
    // `JSON.parse` has rounded the large integers of a lock that was given as an object.
    return this.server.localValues.areAlike(withNearestNumbers(locked), withNearestNumbers(live));
  }

  #warn(subject: string, message: string): void {
    if (this.#warned.has(subject) || this.#warned.size >= MAX_WARNINGS) return;
    this.#warned.add(subject);
    this.server.logger.warn(message);
  }
}
