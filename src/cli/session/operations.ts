import type { Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type {
  ClientManager,
  PatchbayError,
  RegisteredPrompt,
  RequestOptions,
  ServerStatus,
  ToolReference,
} from '../../index.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { onAbort } from '../../support/async/waiting.js';
import { keepConnected } from './reconnect.js';

/** How long an earlier server, which may have a prompt of the same name, has to start and claim it. */
const RIVAL_START_MS = 3000;

export interface ManagedServers {
  readonly manager: ClientManager;
  readonly statuses: readonly ServerStatus[];
}

export interface ServerRow {
  readonly name: string;
  readonly state: string;
  readonly era?: 'handshake' | 'stateless';
  readonly protocolVersion?: string;
  readonly tools?: number;
  readonly code?: PatchbayError['code'];
  readonly error?: string;
}

export type ListedResource = (Resource | ResourceTemplate) & { readonly server: string };

type Operation<Given, Value> = (servers: ManagedServers, params: Given, options: RequestOptions) => Promise<Value>;

const taking =
  <Given = object>() =>
  <Value>(operation: Operation<Given, Value>): Operation<Given, Value> =>
    operation;

/** All that commands ask of a manager. Params and answers are JSON with `bigint`s, so the same code runs under `patchbay up`. */
const OPERATIONS = {
  describeServers: taking()(({ manager, statuses }) => Promise.all(statuses.map((status) => rowOf(manager, status)))),
  listTools: taking()(async ({ manager }) => Object.values(await manager.getAllTools())),
  listPrompts: taking()(async ({ manager }) => Object.values(await manager.getAllPrompts())),
  listResources: taking()(listResources),
  findTool: taking<{ name: string }>()(({ manager }, { name }) => manager.resolveTool(name)),
  findPrompt: taking<{ name: string }>()(({ manager }, { name }) => findPrompt(manager, name)),
  searchTools: taking<{ query: string; limit: number }>()(({ manager }, { query, limit }) =>
    manager.searchTools(query, { limit }),
  ),
  callTool: taking<{ tool: ToolReference; args: object }>()(({ manager }, { tool, args }, options) =>
    manager.executeTool(tool, args, options),
  ),
  readResource: taking<{ server?: string; uri: string }>()(({ manager }, { server, uri }, options) =>
    manager.readResource(uri, { ...options, server }),
  ),
  getPrompt: taking<{ name: string; args: Record<string, string> }>()(({ manager }, { name, args }, options) =>
    manager.getPrompt(name, args, options),
  ),
  watchTools: taking()(watchTools),
};

export type OperationName = keyof typeof OPERATIONS;
export type Params<Name extends OperationName> = Parameters<(typeof OPERATIONS)[Name]>[1];
export type Answer<Name extends OperationName> = ReturnType<(typeof OPERATIONS)[Name]>;

export const OPERATION_NAMES = Object.keys(OPERATIONS) as OperationName[];

export function runOperation<Name extends OperationName>(
  servers: ManagedServers,
  name: Name,
  params: Params<Name>,
  options: RequestOptions,
): Answer<Name> {
  const operation = OPERATIONS[name] as Operation<Params<Name>, unknown>;
  return operation(servers, params, options).then(withBigInts) as Answer<Name>;
}

async function rowOf(manager: ClientManager, { name, state, error }: ServerStatus): Promise<ServerRow> {
  const client = manager.getClient(name);
  const { protocolVersion } = client;
  if (state === 'failed' || !protocolVersion) return { name, state, code: error?.code, error: error?.message };
  const era = protocolVersion < FIRST_STATELESS_VERSION ? 'handshake' : 'stateless';
  return client.listTools().then(
    (tools) => ({ name, state, era, protocolVersion, tools: tools.length }),
    ({ code, message }: PatchbayError) => ({ name, state, era, protocolVersion, code, error: message }),
  );
}

/** A server that never answers does not hold up another's prompt. */
async function findPrompt(manager: ClientManager, name: string): Promise<RegisteredPrompt | undefined> {
  const among = (prompts: object): RegisteredPrompt | undefined => new Map(Object.entries(prompts)).get(name);
  const waitMs = manager.getPromptClient(name) ? 0 : RIVAL_START_MS;
  return among(await manager.getAllPrompts({ waitMs })) ?? among(await manager.getAllPrompts());
}

async function listResources({ manager }: ManagedServers): Promise<ListedResource[]> {
  await manager.listAllResources();
  const lists = [...manager.getClients()].map(async ([server, client]) =>
    [...(await client.listResources()), ...(await client.listResourceTemplates())].map((item) => ({ ...item, server })),
  );
  return (await Promise.all(lists)).flat();
}

/** Notifies `watching` with the number of tools, and then `changed` with each `ToolChange`, until it is aborted. */
async function watchTools(
  servers: ManagedServers,
  _: object,
  { signal, onNotification }: RequestOptions,
): Promise<void> {
  const { toolsManager, toolChanges$ } = servers.manager;
  onNotification?.({ method: 'watching', params: { count: Object.keys(toolsManager.getTools()).length } });
  const changes = toolChanges$.subscribe((change) =>
    onNotification?.({ method: 'changed', params: { change: withBigInts(change) } }),
  );
  const stopConnecting = keepConnected(servers);
  await new Promise<void>((resolve) => onAbort(signal, resolve));
  stopConnecting();
  changes.unsubscribe();
}
