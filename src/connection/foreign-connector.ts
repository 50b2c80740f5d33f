import type { ToolArguments } from '../contracts/calls.js';
import type { McpClient, McpClientLike } from '../contracts/client.js';
import type { TransportConfig } from '../contracts/config.js';
import { messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { Connector, Reply, Session, SessionContext, SessionRequest } from '../contracts/session.js';
import { CLOSE_BOUND_MS, ignore, settledWithin, untilAborted } from '../support/waiting.js';

type Foreign = McpClientLike & Partial<Omit<McpClient, keyof McpClientLike>>;

const METHODS = ['connect', 'disconnect', 'isConnected', 'listTools', 'callTool'] as const;

/** Puts a user's own client object behind the session port, so that it is treated like any other server. */
export class ForeignConnector implements Connector {
  readonly transportTypes = [];
  readonly #client: Foreign;

  constructor(client: McpClientLike) {
    const missing = METHODS.filter((method) => typeof client?.[method] !== 'function');
    if (missing.length > 0) {
      throw new PatchbayError(
        'INVALID_CONFIG',
        `Give a script's path, or a client object. This one lacks ${missing.join(', ')}.`,
      );
    }
    this.#client = client;
  }

  async open(_: TransportConfig, { transport: { signal, logger }, events }: SessionContext): Promise<Session> {
    const client = this.#client;
    const disconnect = async (): Promise<void> => {
      try {
        await client.disconnect();
      } catch (error) {
        logger.warn(`The client did not disconnect cleanly: ${messageOf(error)}`);
      }
    };
    const connecting = Promise.resolve(client.isConnected() ? undefined : client.connect());
    await untilAborted(connecting, signal).catch((error: unknown) => {
      connecting.then(disconnect, ignore);
      throw error;
    });

    // A client that denies being connected even now does not keep track of it.
    const keepsTrack = client.isConnected();
    let wasLost = false;
    // For good, since the client may by now be connected again, for the next session.
    const isLost = (): boolean => (wasLost ||= keepsTrack && !client.isConnected());
    const send = async (request: SessionRequest, cancelled: AbortSignal): Promise<unknown> => {
      if (!isLost()) return relay(client, request, cancelled);
      const error = new NotDeliveredError('The client is not connected.');
      events.lost(error);
      throw error;
    };
    return {
      profile: {
        capabilities: { tools: {}, prompts: client.listPrompts && {}, resources: client.listResources && {} },
        protocolVersion: client.protocolVersion,
        instructions: client.instructions,
      },
      request(request): Reply {
        const cancellation = new AbortController();
        const result = untilAborted(send(request, cancellation.signal), cancellation.signal);
        return { result, cancel: (reason) => cancellation.abort(reason) };
      },
      close: () =>
        settledWithin(
          Promise.resolve().then(() => (isLost() ? undefined : disconnect())),
          CLOSE_BOUND_MS,
        ),
    };
  }
}

async function relay(
  client: Foreign,
  { method, params = {}, onProgress }: SessionRequest,
  signal: AbortSignal,
): Promise<unknown> {
  const name = params.name as string;
  switch (method) {
    case 'tools/list':
      return { tools: await client.listTools() };
    case 'prompts/list':
      return { prompts: await client.listPrompts?.() };
    case 'resources/list':
      return { resources: await client.listResources?.() };
    case 'resources/templates/list':
      return { resourceTemplates: await client.listResourceTemplates?.() };
    case 'tools/call': {
      const args = params.arguments as ToolArguments;
      // Only a full client is known to take options.
      return client.watchResource
        ? (client as McpClient).callTool(name, args, { signal, onProgress })
        : client.callTool(name, args);
    }
    case 'prompts/get':
      return client.getPrompt?.(name, params.arguments as Record<string, string>);
    case 'resources/read':
      return client.readResource?.(params.uri as string);
    default:
      throw new PatchbayError('NOT_FOUND', `This client does not offer ${method}.`);
  }
}
