import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import { APPROVAL_FORMAT, type Approval, approvalId, deleteApproval } from '../calls/stored-approval.js';
import type { StandingApproval, StandingApprovals } from '../contracts/confirmation.js';
import { PatchbayError } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { mapInBatches } from '../support/async/slices.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { Records } from '../support/storage/records.js';
import { ServerTable } from './server-table.js';

type Revocation = Partial<StandingApproval>;

const REVOCATION_RULES: Rules<Revocation> = { server: rules.text, tool: rules.text };

@injectable()
export class Approvals implements StandingApprovals {
  readonly #records: Records<Approval>;

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(INTERNAL_TOKENS.Store) store: StorePlugin,
    @inject(INTERNAL_TOKENS.Logger) logger: Logger,
  ) {
    this.#records = new Records({ store, logger }, APPROVAL_FORMAT);
  }

  async list(): Promise<StandingApproval[]> {
    const stored = [...(await this.#stored()).values()];
    const distinct = new Map(stored.map((found) => [`${found.server}\n${found.tool}`, found]));
    return [...distinct.keys()].sort().map((key) => distinct.get(key)!);
  }

  async revoke(which: Revocation = {}): Promise<boolean> {
    checkOptions('approvals.revoke', which, REVOCATION_RULES, 'INVALID_ARGUMENTS');
    const { server, tool } = which;
    if (server === undefined && tool === undefined) {
      throw new PatchbayError('INVALID_ARGUMENTS', 'Name the "server" whose approvals are to be revoked.');
    }
    const matches = [...(await this.#stored(server))].filter(
      ([, found]) => found.server === server && (tool === undefined || found.tool === tool),
    );
    await Promise.all(matches.map(([id]) => deleteApproval(this.#records, id)));
    return matches.length > 0;
  }

  /** By record id. Not every store can list its keys, so this also tries the ids of the known tools. */
  async #stored(only?: string): Promise<Map<string, StandingApproval>> {
    const connections = this.servers.select(only).map(({ connection }) => connection);
    const known = connections.flatMap(({ server, catalogue }) =>
      [...catalogue.list('tools').items.keys()].map((tool) => approvalId(server, tool)),
    );
    const found = new Map<string, StandingApproval>();
    const read = async (id: string): Promise<void> => {
      const approval = await this.#records.read(id);
      if (!approval) return;
      const tool = approval.tool ?? String(approval.definition.name);
      const server = approval.server ?? connections.find(({ server }) => approvalId(server, tool) === id)?.server.name;
      found.set(id, { ...(server !== undefined && { server }), tool });
    };
    const ids = [...new Set([...((await this.#records.ids()) ?? []), ...known])];
    await mapInBatches(ids, read);
    return found;
  }
}
