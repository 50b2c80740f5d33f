import { isDeepStrictEqual } from 'node:util';
import { PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool, ServerStatus, TenantEvent, ToolChange } from '../contracts/events.js';
import { changeBetween, changesOf } from '../support/mcp/changes.js';

type ToolsByName = Map<string, RegisteredTool>;

/**
 * What one subscriber of `pool.watch` has been told. It outlasts the tenant's managers, so that a new manager is
 * reported by how it differs from the last. Each method returns the events to send.
 */
export class WatcherState {
  readonly #tools: ToolsByName = new Map();
  /** Tools of an earlier manager, whose servers have not listed in the present one. */
  readonly #stale: ToolsByName = new Map();
  #servers: readonly ServerStatus[] = [];
  #isOpen = false;

  /** `tools` are those that the manager has already. */
  open(tools: readonly RegisteredTool[]): TenantEvent[] {
    const events: TenantEvent[] = [...this.close(), { type: 'manager', data: { state: 'open' } }];
    this.#isOpen = true;
    return events.concat(changesOf('added', tools).flatMap((change) => this.changeTools(change)));
  }

  close(): TenantEvent[] {
    if (!this.#isOpen) return [];
    this.#isOpen = false;
    this.#tools.forEach((tool, name) => this.#stale.set(name, tool));
    this.#tools.clear();
    return [...this.setServers(this.#servers.map(stopped), false), { type: 'manager', data: { state: 'closed' } }];
  }

  purge(): TenantEvent[] {
    return [...this.close(), ...this.setServers([], true)];
  }

  changeTools(change: ToolChange): TenantEvent[] {
    for (const { name } of change.removed) this.#tools.delete(name);
    for (const tool of [...change.added, ...change.updated]) this.#tools.set(tool.name, tool);
    const before = this.#takeStale(({ server }) => server === change.server);
    // A name that has gone to another server is removed first, so that a subscriber may key tools by name.
    const displaced = this.#takeStale(({ name }) => this.#tools.has(name));
    const difference = before.length > 0 ? changeBetween(change.server, byName(before), byName(change.added)) : change;
    return toolEvents(changesOf('removed', displaced).concat(difference ?? []));
  }

  /** Until the manager `hasLoaded`, a server that it lacks may still come. */
  setServers(statuses: readonly ServerStatus[], hasLoaded: boolean): TenantEvent[] {
    const current = byName(hasLoaded ? statuses : [...this.#servers, ...statuses]);
    const gone = hasLoaded ? this.#takeStale(({ server }) => current.get(server)?.state !== 'connecting') : [];
    const events = toolEvents(changesOf('removed', gone));
    const servers = [...current.values()];
    if (!isDeepStrictEqual(servers, this.#servers)) events.push({ type: 'servers', data: [...servers] });
    this.#servers = servers;
    return events;
  }

  #takeStale(isWanted: (tool: RegisteredTool) => boolean): RegisteredTool[] {
    const taken = [...this.#stale.values()].filter(isWanted);
    for (const { name } of taken) this.#stale.delete(name);
    return taken;
  }
}

/** The error is copied without its cause and its stack frames, which would keep the closed manager in memory. */
function stopped({ name, state, error }: ServerStatus): ServerStatus {
  if (!error) return { name, state: 'idle' };
  const copy = new PatchbayError(error.code, error.message, { server: name });
  return { name, state, error: Object.assign(copy, { stack: error.stack }) };
}

function byName<Item extends { name: string }>(items: readonly Item[]): Map<string, Item> {
  return new Map(items.map((item) => [item.name, item]));
}

function toolEvents(changes: readonly ToolChange[]): TenantEvent[] {
  return changes.map((data) => ({ type: 'tools', data }));
}
