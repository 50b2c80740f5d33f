import type { Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type { ClientManager, PatchbayError, RequestOptions, ServerStatus } from '../../index.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { onAbort } from '../../support/async/waiting.js';
import { explainMissingTool, findPrompt, findTool, type ManagedServers } from './find-tool.js';
import { keepConnected } from './reconnect.js';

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
  findTool: taking<{ name: string }>()((servers, { name }) => findTool(servers, name)),
  explainMissingTool: taking<{ name: string }>()(async ({ manager }, { name }) => explainMissingTool(manager, name)),
  findPrompt: taking<{ name: string }>()(({ manager }, { name }) => findPrompt(manager, name)),
  searchTools: taking<{ query: string; limit: number }>()(({ manager }, { query, limit }) =>
    manager.searchTools(query, { limit }),
  ),
  callTool: taking<{ server: string; name: string; args: object }>()(({ manager }, { server, name, args }, options) =>
    manager.executeTool(name, args, { ...options, server }),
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
