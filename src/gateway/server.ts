import type { CompleteRequest } from '@modelcontextprotocol/sdk/types.js';
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type jsonSchemaValidator,
  ResourceNotFoundError,
  Server,
  type ServerContext,
  type ServerEvent,
  type Tool,
} from '@modelcontextprotocol/server';
import type { RequestOptions } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { PACKAGE_INFO } from '../support/version.js';
import { ChangeFeed } from './changes.js';
import { toProtocolError, toToolResult } from './failures.js';
import type { Hub } from './hub.js';
import type { Caller } from './relayed-call.js';
import { type Toolbox, toolboxFor } from './toolbox.js';

const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
};

/** Answers are checked by the server that asked. Without this, each stateless request would build a validator. */
const NO_VALIDATOR: jsonSchemaValidator = {
  getValidator() {
    throw new Error('The gateway validates no answers.');
  },
};

/** The MCP server that one stdio connection, HTTP session or stateless HTTP request talks to. */
export class GatewayServer extends Server {
  readonly #hub: Hub;
  readonly #toolbox: Toolbox;
  readonly #caller: Caller;

  constructor(hub: Hub, isStateless: boolean) {
    const toolbox = toolboxFor(hub, isStateless);
    const instructions = toolbox.instructions();
    super(PACKAGE_INFO, { capabilities: CAPABILITIES, instructions, jsonSchemaValidator: NO_VALIDATOR });
    this.#hub = hub;
    this.#toolbox = toolbox;
    this.#caller = {
      isStateless,
      capabilities: (context) => (isStateless ? declaredBy(context) : this.getClientCapabilities()),
    };
    this.onerror = hub.note;
    this.#serveTools();
    this.#servePromptsAndResources();
  }

  /** Sends changes to the client until this server closes. It is for a connection that outlasts a request. */
  announceChanges(): ChangeFeed {
    const feed = new ChangeFeed(this.#hub, this.#toolbox.changes$, (event) => {
      // A handshake-era client is told nothing before its `initialize`.
      if (this.getNegotiatedProtocolVersion()) this.#announce(event).catch(this.#hub.note);
    });
    this.onclose = () => feed.close();
    this.setRequestHandler('resources/subscribe', ({ params }) => {
      feed.watch(params.uri);
      return {};
    });
    this.setRequestHandler('resources/unsubscribe', ({ params }) => {
      feed.unwatch(params.uri);
      return {};
    });
    return feed;
  }

  #announce(event: ServerEvent): Promise<void> {
    if (event.kind === 'resource_updated') return this.sendResourceUpdated({ uri: event.uri });
    if (event.kind === 'tools_list_changed') return this.sendToolListChanged();
    return event.kind === 'prompts_list_changed' ? this.sendPromptListChanged() : this.sendResourceListChanged();
  }

  // The casts are between the two SDKs, which declare the same wire shapes with slightly different types.
  #serveTools(): void {
    const caller = this.#caller;
    const toolbox = this.#toolbox;
    this.setRequestHandler('tools/list', async () => ({ tools: (await toolbox.list()) as Tool[] }));
    this.setRequestHandler('tools/call', ({ params: { name, arguments: args = {}, _meta } }, context) => {
      const { progressToken: _token, ...forwarded } = _meta ?? {};
      const meta = Object.keys(forwarded).length > 0 ? forwarded : undefined;
      const { isLocal, target, outputSchema } = toolbox.route(name, args);
      const send = async (options: RequestOptions): Promise<CallToolResult> => {
        const result = await toolbox.call(name, args, { ...options, meta });
        if (target) this.#hub.links.note(target.name, result);
        // The handshake era takes only an object as structured content.
        return this.projectCallToolResult(result as CallToolResult, outputSchema);
      };
      const answer = isLocal
        ? send({ signal: context.mcpReq.signal })
        : this.#hub.relay.forward({ caller, context, params: [name, args], target, send });
      return answer.catch((error: unknown) => toToolResult(error, caller.isStateless) as CallToolResult);
    });
  }

  #servePromptsAndResources(): void {
    const { manager, listings, relay } = this.#hub;
    const caller = this.#caller;
    const fail = (error: unknown): never => {
      throw toProtocolError(error, caller.isStateless);
    };
    this.setRequestHandler('prompts/list', async () => ({ prompts: await listings.prompts() }));
    this.setRequestHandler('resources/list', async () => ({ resources: await listings.resources() }));
    this.setRequestHandler('resources/templates/list', async () => ({
      resourceTemplates: await listings.resourceTemplates(),
    }));
    this.setRequestHandler('prompts/get', ({ params: { name, arguments: args } }, context) =>
      relay
        .forward({
          caller,
          context,
          params: [name, args],
          target: manager.getPromptClient(name),
          send: (options) => manager.getPrompt(name, args, options),
        })
        .catch(fail),
    );
    this.setRequestHandler('resources/read', ({ params: { uri } }, context) => {
      const target = this.#hub.ownerOf(uri);
      return relay
        .forward({
          caller,
          context,
          params: uri,
          target,
          send: (options) => (target ?? manager).readResource(uri, options),
        })
        .catch((error: unknown) => {
          const isMissing = error instanceof PatchbayError && error.code === 'NOT_FOUND';
          return fail(isMissing ? new ResourceNotFoundError(uri) : error);
        });
    });
    this.setRequestHandler('completion/complete', ({ params: { _meta, ...params } }, { mcpReq: { signal } }) =>
      manager.complete(params as CompleteRequest['params'], { signal }).catch(fail),
    );
  }
}

function declaredBy({ mcpReq }: ServerContext): ClientCapabilities | undefined {
  return (mcpReq.envelope as Record<string, ClientCapabilities> | undefined)?.[CLIENT_CAPABILITIES_META_KEY];
}
