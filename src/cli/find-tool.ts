import { PatchbayError, type RegisteredTool } from '../index.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { ignore, settledWithin } from '../support/waiting.js';
import type { Session } from './session.js';

/** How long an earlier server, which may have a tool of the same name, gets to start and claim it. */
const PATIENCE_MS = 3000;
const LOOK_AGAIN_MS = 100;

/** The tool with this exposed name, or `<server>__<tool>`. If the cache knows it, no server is started. */
export async function findTool(session: Session, name: string): Promise<RegisteredTool> {
  const { manager } = session;
  const known = (): RegisteredTool | undefined => {
    const tools = Object.values(manager.toolsManager.getTools());
    return (
      tools.find((tool) => tool.name === name) ??
      tools.find((tool) => `${tool.server}__${tool.originalName}` === name) ??
      tools.find((tool) => tool.originalName === name)
    );
  };
  const search = async (): Promise<RegisteredTool | undefined> => {
    await listRivals(session, name);
    const cached = known();
    if (cached) return cached;
    let isComplete = false;
    const listing = manager.getAllTools().finally(() => (isComplete = true));
    // A server that never answers does not hold up another's tool.
    await settledWithin(listing, PATIENCE_MS);
    while (!isComplete && !known()) await settledWithin(listing, LOOK_AGAIN_MS);
    return known();
  };

  const tool = await session.starting(search());
  if (tool) return tool;
  const names = Object.keys(await session.listing(manager.getAllTools()));
  const isCached = session.statuses.some(({ state }) => state === 'idle');
  const hint = suggestionFor(name, names) || (isCached ? ' If it is new, add --refresh.' : '');
  throw new PatchbayError('TOOL_NOT_FOUND', `No server offers the tool ${quoted(name)}.${hint}`);
}

/** A contested name belongs to the earlier server, so which tool runs must not depend on what happens to be cached. */
async function listRivals({ manager, statuses }: Session, name: string): Promise<void> {
  const clients = statuses.filter(({ state }) => state !== 'failed').map((status) => manager.getClient(status.name));
  if (clients.every(({ protocolVersion }) => protocolVersion !== undefined)) return;
  const rivals = [];
  for (const client of clients) {
    if (client.protocolVersion === undefined) rivals.push(client);
    else if ((await client.listTools().catch(ignore))?.some((tool) => tool.name === name)) {
      return settledWithin(Promise.allSettled(rivals.map((rival) => rival.listTools())), PATIENCE_MS);
    }
  }
}
