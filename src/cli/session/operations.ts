import type { Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type { PatchbayError, RequestOptions, ServerDetails, ToolProvider, ToolReference } from '../../index.js';
import { onAbort } from '../../support/async/waiting.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { type ConnectingProvider, keepConnected } from './reconnect.js';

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

type Operation<Params> = (provider: ConnectingProvider, params: Params, options: RequestOptions) => Promise<unknown>;

/** All that commands ask of their servers. Params and results are JSON with `bigint`s, so the daemon can run these too. */
const OPERATIONS = {
  describeServers: (provider) => Promise.all(provider.servers().map((server) => rowOf(provider, server))),
  async listTools(provider) {
    await provider.whenListed();
    return provider.listTools();
  },
  resolveTool: (provider, { name }: { name: string }) => provider.resolveTool(name),
  searchTools: (provider, { query, limit }: { query: string; limit: number }) => provider.searchTools(query, { limit }),
  callTool: (provider, { tool, args }: { tool: ToolReference; args: object }, options) =>
    provider.executeTool(tool, args, options),
  countTools,
  watchTools,
  listPrompts: async (provider) => Object.values(await provider.getAllPrompts()),
  resolvePrompt: (provider, { name }: { name: string }) => provider.resolvePrompt(name),
  getPrompt: (provider, { name, args }: { name: string; args: Record<string, string> }, options) =>
    provider.getPrompt(name, args, options),
  listResources: async (provider): Promise<ListedResource[]> =>
    (await provider.getAllResources()).flatMap(({ server, resources, resourceTemplates }) =>
      [...resources, ...resourceTemplates].map((item) => ({ ...item, server })),
    ),
  readResource: (provider, { server, uri }: { server?: string; uri: string }, options) =>
    provider.readResource(uri, { ...options, server }),
} satisfies Record<string, Operation<never>>;

export type OperationName = keyof typeof OPERATIONS;
export type OperationParams<Name extends OperationName> = Parameters<(typeof OPERATIONS)[Name]>[1];
export type OperationResult<Name extends OperationName> = ReturnType<(typeof OPERATIONS)[Name]>;

export function runOperation(
  provider: ConnectingProvider,
  name: OperationName,
  params: unknown,
  options: RequestOptions,
): Promise<unknown> {
  const operation = OPERATIONS[name] as Operation<unknown>;
  return operation(provider, params, { ...options, bigIntegers: true }).then(withBigInts);
}

/** Counts a server's tools for models and for apps. Rejects if it cannot list them. */
async function countTools(provider: ToolProvider, { server }: { server: string }): Promise<number> {
  await provider.whenListed({ server });
  const lists = await Promise.all([provider.listTools({ server }), provider.listTools({ server, audience: 'app' })]);
  return new Set(lists.flat().map(({ originalName }) => originalName)).size;
}

async function rowOf(provider: ToolProvider, server: ServerDetails): Promise<ServerRow> {
  const { name, state, error, protocolVersion } = server;
  if (state === 'failed' || !protocolVersion) return { name, state, code: error?.code, error: error?.message };
  const era = protocolVersion < FIRST_STATELESS_VERSION ? 'handshake' : 'stateless';
  return countTools(provider, { server: name }).then(
    (tools) => ({ name, state, era, protocolVersion, tools }),
    ({ code, message }: PatchbayError) => ({ name, state, era, protocolVersion, code, error: message }),
  );
}

/** Notifies `watching` with the number of tools, and then `changed` with each `ToolChange`, until it is aborted. */
async function watchTools(provider: ConnectingProvider, _: undefined, options: RequestOptions): Promise<void> {
  const { signal, onNotification } = options;
  onNotification?.({ method: 'watching', params: { count: provider.tools().length } });
  const changes = provider.toolChanges$.subscribe((change) =>
    onNotification?.({ method: 'changed', params: { change: withBigInts(change) } }),
  );
  changes.add(keepConnected(provider));
  await new Promise<void>((resolve) => onAbort(signal, resolve));
  changes.unsubscribe();
}
