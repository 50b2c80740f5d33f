import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { ServerContext } from '../connection/server-context.js';
import type { ApprovalMemory, DefinitionChange } from '../contracts/confirmation.js';
import { messageOf } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { fieldsChanged } from '../registry/diff.js';
import { hashOf, isRecord, mapStrings } from '../support/json.js';
import { type RecordFormat, Records } from '../support/records.js';

interface Approval {
  /** Of the whole definition. */
  readonly hash: string;
  /** Without secrets, and only to show what has changed. */
  readonly definition: unknown;
}

const FORMAT: RecordFormat<Approval> = {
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
    const approved = stored?.hash === hashOf(this.#tool);
    return { approved, changes: stored && !approved ? fieldsChanged(stored.definition, this.#shown()) : [] };
  }

  async remember(): Promise<void> {
    const approval = { hash: hashOf(this.#tool), definition: this.#shown() };
    await this.#attempt('store', (records, id) => records.write(id, approval));
  }

  forget(): Promise<void> {
    return this.#records().delete(this.#id());
  }

  async #attempt<T>(
    verb: string,
    work: (records: Records<Approval>, id: string) => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await work(this.#records(), this.#id());
    } catch (error) {
      this.#server.logger.warn(`Could not ${verb} an approval, so it will be asked for again: ${messageOf(error)}`);
      return undefined;
    }
  }

  #records(): Records<Approval> {
    return new Records({ store: this.#store, logger: this.#server.logger }, FORMAT);
  }

  /** The address is part of it, so that another program under the same name inherits nothing. */
  #id(): string {
    const { config, script } = this.#server.settings;
    const { type, command, args, url } = config;
    const address = script === undefined ? { type, command, args, url } : { script, args: after(script, args) };
    return hashOf({ server: this.#server.name, address, tool: this.#tool.name });
  }

  #shown(): unknown {
    const json: unknown = JSON.parse(JSON.stringify(this.#tool));
    return mapStrings(json, (text) => this.#server.secrets.redact(text));
  }
}

/** A script's own arguments. Those before it belong to the interpreter, and change with its version. */
function after(script: string, args: unknown): unknown[] {
  return Array.isArray(args) ? args.slice(args.indexOf(script) + 1) : [];
}
