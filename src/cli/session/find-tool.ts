import { messageOf } from '../../contracts/errors.js';
import type { ClientManager, RegisteredPrompt, RegisteredTool, ServerStatus } from '../../index.js';
import { spellTool } from '../../support/text/spelling.js';
import { quoted } from '../../support/text/text.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';

export interface ManagedServers {
  readonly manager: ClientManager;
  readonly statuses: readonly ServerStatus[];
}

/** How long an earlier server, which may have a tool of the same name, gets to start and claim it. */
const PATIENCE_MS = 3000;
const LOOK_AGAIN_MS = 100;

/** The tool with this exposed name, or `<server>__<tool>`. If the cache knows it, no server is started. */
export async function findTool(servers: ManagedServers, name: string): Promise<RegisteredTool | undefined> {
  const { manager } = servers;
  const known = (): RegisteredTool | undefined => {
    const tools = Object.values(manager.toolsManager.getTools());
    return (
      tools.find((tool) => tool.name === name) ??
      tools.find((tool) => `${tool.server}__${tool.originalName}` === name) ??
      // Only a name that was respelt. One that was remapped belongs to another server, which may be down.
      tools.find((tool) => tool.originalName === name && tool.name === spellTool(name))
    );
  };
  await listRivals(servers, name);
  const cached = known();
  if (cached) return cached;
  let isComplete = false;
  const listing = manager.getAllTools().finally(() => (isComplete = true));
  // A server that never answers does not hold up another's tool.
  await waitAtMost(PATIENCE_MS, listing, manager);
  while (!isComplete && !known()) await waitAtMost(LOOK_AGAIN_MS, listing, manager);
  return known();
}

/** The manager knows whether the name belongs to a server that is down. */
export function explainMissingTool(manager: ClientManager, name: string): string {
  try {
    manager.getClientByToolName(name);
    return `The tool ${quoted(name)} has only just been listed. Try again.`;
  } catch (error) {
    return messageOf(error);
  }
}

/** The prompt with this exposed name. A server that never answers does not hold up another's prompt. */
export async function findPrompt(manager: ClientManager, name: string): Promise<RegisteredPrompt | undefined> {
  const among = (prompts: object): RegisteredPrompt | undefined => new Map(Object.entries(prompts)).get(name);
  const waitMs = manager.getPromptClient(name) ? 0 : PATIENCE_MS;
  return among(await manager.getAllPrompts({ waitMs })) ?? among(await manager.getAllPrompts());
}

/** The manager holds back the tools of later servers while an earlier one starts, until somebody asks for them. */
async function waitAtMost(ms: number, listing: Promise<unknown>, manager: ClientManager): Promise<void> {
  await settledWithin(listing, ms);
  manager.tools$.subscribe().unsubscribe();
}

/** A contested name belongs to the earlier server, so which tool runs must not depend on what happens to be cached. */
async function listRivals({ manager, statuses }: ManagedServers, name: string): Promise<void> {
  const clients = statuses.filter(({ state }) => state !== 'failed').map((status) => manager.getClient(status.name));
  if (clients.every(({ protocolVersion }) => protocolVersion !== undefined)) return;
  const rivals = [];
  for (const client of clients) {
    if (client.protocolVersion === undefined) rivals.push(client);
    else if ((await client.listTools().catch(ignore))?.some((tool) => tool.name === name)) {
      if (rivals.length === 0) return;
      return waitAtMost(PATIENCE_MS, Promise.allSettled(rivals.map((rival) => rival.listTools())), manager);
    }
  }
}
