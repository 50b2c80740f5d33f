import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { withoutSecrets } from '../connection/definitions.js';
import type { ServerContext } from '../connection/server-context.js';
import type { ApprovalMemory, DefinitionChange } from '../contracts/confirmation.js';
import { messageOf } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { hashOf, isRecord, mapStrings } from '../support/json.js';
import { type RecordFormat, Records } from '../support/records.js';

export interface Approval {
  /** Of the whole definition. */
  readonly hash: string;
  /** Without secrets, and only to show what has changed. */
  readonly definition: Record<string, unknown>;
  /** For listing. Release 0.1.0 wrote neither. */
  readonly server?: string;
  readonly tool?: string;
}

export const APPROVAL_FORMAT: RecordFormat<Approval> = {
  kind: 'approval',
  version: 1,
  isValid: (value): value is Approval =>
    isRecord(value) && typeof value.hash === 'string' && isRecord(value.definition),
};

/** The "always" for one tool. `store` is the asking manager's, since the server may be shared with other tenants. */
export class StoredApproval implements ApprovalMemory {
  readonly #store: StorePlugin;
  readonly #server: ServerContext;
  readonly #tool: Tool;

  constructor(store: StorePlugin, server: ServerContext, tool: Tool) {
    this.#store = store;
    this.#server = server;
    this.#tool = tool;
  }

  async recall(): Promise<{ approved: boolean; changes: readonly DefinitionChange[] }> {
    const stored = await this.#attempt('read', (records, id) => records.read(id));
    // Release 0.1.0 took every configured value out of a definition, and hashed what was left.
    const { secrets } = this.#server;
    const stricter = (): object => withoutSecrets(this.#tool, 'name', secrets, (text) => secrets.redact(text));
    const approved =
      stored !== undefined &&
      (stored.hash === hashOf(this.#tool) || (!stored.server && stored.hash === hashOf(stricter())));
    return { approved, changes: stored && !approved ? fieldsChanged(stored.definition, this.#shown()) : [] };
  }

  async remember(): Promise<void> {
    const approval = {
      hash: hashOf(this.#tool),
      definition: this.#shown(),
      server: this.#server.name,
      tool: this.#tool.name,
    };
    await this.#attempt('store', (records, id) => records.write(id, approval));
  }

  forget(): Promise<void> {
    return this.#records().delete(approvalId(this.#server, this.#tool.name));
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
    const json = JSON.parse(JSON.stringify(this.#tool)) as Record<string, unknown>;
    return mapStrings(json, (text) => this.#server.secrets.redact(text));
  }
}

/** The address is part of it, so that another program under the same name inherits nothing. */
export function approvalId({ name, address }: ServerContext, tool: string): string {
  return hashOf({ server: name, address, tool });
}

/** The fields in which two definitions differ. A list counts as one field. */
function fieldsChanged(before: unknown, after: unknown, path = ''): DefinitionChange[] {
  if (!isRecord(before) || !isRecord(after)) return isDeepStrictEqual(before, after) ? [] : [{ path, before, after }];
  const [old, current] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...current.keys()])].flatMap((key) =>
    fieldsChanged(old.get(key), current.get(key), path === '' ? key : `${path}.${key}`),
  );
}
