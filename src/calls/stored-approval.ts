import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { withoutSecrets } from '../connection/definitions.js';
import type { ServerContext } from '../connection/server-context.js';
import type { ApprovalMemory } from '../contracts/confirmation.js';
import type { DefinitionChange } from '../contracts/definition-change.js';
import { messageOf } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { fieldsChanged } from '../support/json/changes.js';
import { withDigits, withNearestNumbers } from '../support/json/exact-json.js';
import { hashOf, isRecord, mapStrings } from '../support/json/json.js';
import { type RecordFormat, Records } from '../support/storage/records.js';
import { destinationOf } from './destination.js';

export interface Approval {
  /** The hash of the definition that was approved last. */
  readonly hash: string;
  /** That definition without secrets. It is only used to show what has changed. */
  readonly definition: Record<string, unknown>;
  /** Used to list approvals. Records of release 0.1.0 have neither. */
  readonly server?: string;
  readonly tool?: string;
  /** The hash of the approved definition for each destination, the newest last. Releases before 0.3.0 wrote none. */
  readonly destinations?: Readonly<Record<string, string>>;
}

/** The limit on destinations stored for one tool. Past it, the oldest needs confirmation again. */
const MAX_DESTINATIONS = 256;

export const APPROVAL_FORMAT: RecordFormat<Approval> = {
  kind: 'approval',
  version: 1,
  isValid: (value): value is Approval =>
    isRecord(value) && typeof value.hash === 'string' && isRecord(value.definition),
};

/** All that storing an "always allow" needs, so that a process without the server can do it. */
export interface ApprovalGrant extends Required<Omit<Approval, 'destinations'>> {
  readonly id: string;
  readonly destination: string;
}

/** A stored "always allow" for one tool. `store` is that of the calling tenant, since the server may be shared. */
export class StoredApproval implements ApprovalMemory {
  readonly #store: StorePlugin;
  readonly #server: ServerContext;
  readonly #tool: Tool;
  readonly #toolset: string | undefined;

  /** `toolset` is the key of the toolset whose own confirmation asks. An answer to it counts for no other. */
  constructor(store: StorePlugin, server: ServerContext, tool: Tool, toolset?: string) {
    this.#store = store;
    this.#server = server;
    this.#tool = tool;
    this.#toolset = toolset;
  }

  get #destination(): string {
    const destination = destinationOf(this.#server);
    return this.#toolset === undefined ? destination : hashOf([destination, this.#toolset]);
  }

  get grant(): ApprovalGrant {
    const [server, tool] = [this.#server, this.#tool];
    const subject = { server: server.name, tool: tool.name, hash: hashOf(tool), definition: this.#shown() };
    return { id: approvalId(server, tool.name), destination: this.#destination, ...subject };
  }

  async recall(): Promise<{ approved: boolean; changes: readonly DefinitionChange[] }> {
    let stored = await this.#attempt('read', (records, id) => records.read(id));
    if (stored && this.#coversAnyDestination(stored)) {
      // An older record names no destination, so it is bound to the first one that uses it.
      const bound = await this.#update((latest) => latest !== undefined && this.#coversAnyDestination(latest));
      stored = bound ? bound.approval : withGrant(stored, this.grant);
    }
    if (!stored) return { approved: false, changes: [] };
    const hash = stored.destinations ? stored.destinations[this.#destination] : stored.hash;
    const approved = stored.destinations !== undefined && hash === hashOf(this.#tool);
    // The stored definition may be one that was approved for another destination.
    const hasChanged = !approved && hash === stored.hash;
    return { approved, changes: hasChanged ? fieldsChanged(stored.definition, this.#shown()) : [] };
  }

  async remember(): Promise<void> {
    await this.#update(() => true);
  }

  forget(): Promise<void> {
    return deleteApproval(this.#records(), approvalId(this.#server, this.#tool.name));
  }

  /**
   * Whether a record from before 0.3.0, which has no destinations and rounds large integers, approves this definition.
   */
  #coversAnyDestination({ destinations, hash, server }: Approval): boolean {
    if (destinations || this.#toolset !== undefined) return false;
    const tool = withNearestNumbers(this.#tool);
    if (hash === hashOf(tool)) return true;
    // Release 0.1.0 removed every configured value from a definition before hashing it.
    const { secrets } = this.#server;
    return !server && hash === hashOf(withoutSecrets(tool, 'name', secrets, (text) => secrets.redact(text)));
  }

  /**
   * Adds this approval to the record if `isWanted` agrees. Returns the resulting record, or nothing if the store fails.
   */
  #update(isWanted: (latest: Approval | undefined) => boolean): Promise<{ approval?: Approval } | undefined> {
    return this.#attempt('store', async (records) => ({ approval: await addGrant(records, this.grant, isWanted) }));
  }

  async #attempt<T>(
    verb: string,
    work: (records: Records<Approval>, id: string) => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await work(this.#records(), approvalId(this.#server, this.#tool.name));
    } catch (error) {
      this.#server.logger.warn(`Could not ${verb} an approval, so it will be asked for again: ${messageOf(error)}`);
      return undefined;
    }
  }

  #records(): Records<Approval> {
    return new Records({ store: this.#store, logger: this.#server.logger }, APPROVAL_FORMAT);
  }

  #shown(): Record<string, unknown> {
    const json = JSON.parse(JSON.stringify(withDigits(this.#tool))) as Record<string, unknown>;
    return mapStrings(json, (text) => this.#server.secrets.redact(text));
  }
}

/** Adds a grant to its record if `isWanted` agrees, and returns the resulting record. */
export function addGrant(
  records: Records<Approval>,
  grant: ApprovalGrant,
  isWanted: (latest: Approval | undefined) => boolean = () => true,
): Promise<Approval | undefined> {
  return records.withLock(grant.id, async () => {
    const latest = await records.read(grant.id);
    if (!isWanted(latest)) return latest;
    const approval = withGrant(latest, grant);
    await records.write(grant.id, approval);
    return approval;
  });
}

function withGrant(
  stored: Approval | undefined,
  { hash, definition, server, tool, destination }: ApprovalGrant,
): Approval {
  const others = Object.entries(stored?.destinations ?? {}).filter(([other]) => other !== destination);
  const destinations = Object.fromEntries([...others.slice(1 - MAX_DESTINATIONS), [destination, hash]]);
  return { hash, definition, server, tool, destinations };
}

/** Takes the lock, so that a concurrent approval for another destination cannot write the record back. */
export function deleteApproval(records: Records<Approval>, id: string): Promise<void> {
  return records.withLock(id, () => records.delete(id));
}

/** The id includes the server's address, so that another program with the same name inherits no approval. */
export function approvalId({ name, address }: ServerContext, tool: string): string {
  return hashOf({ server: name, address, tool });
}
