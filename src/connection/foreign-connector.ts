import type { Logger } from 'winston';
import type { RequestOptions, ToolArguments } from '../contracts/calls.js';
import type { ClientCallOptions, McpClient, McpClientLike } from '../contracts/client.js';
import { messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { Request } from '../protocol/request.js';
import { reportProgress } from '../protocol/server-messages.js';
import type { Connector, Session, SessionContext } from '../protocol/session.js';
import { CLOSE_BOUND_MS, ignore, settledWithin, untilAborted } from '../support/async/waiting.js';
import { inWantedForm } from '../support/json/exact-json.js';
import { isAppClient } from '../support/mcp/app-client.js';

type ForeignClient = McpClientLike & Partial<Omit<McpClient, keyof McpClientLike>>;

const REQUIRED_METHODS = ['connect', 'disconnect', 'isConnected', 'listTools', 'callTool'] as const;

/** The signals and callbacks that were given to a `callTool`, by which a copy of its options is recognised. */
const given = new WeakSet<object>();

/** Whether a client object is passing on the options that its `callTool` got. Only those may have a `tenant`. */
export function isPassedOn({ tenant, signal, onProgress }: ClientCallOptions): boolean {
  return tenant !== undefined && [signal, onProgress].some((member) => member && given.has(member));
}

/** Adapts a user's own client object to `Session`, so that it is treated like any other server. */
export function foreignConnector(client: ForeignClient): Connector {
  const missing = REQUIRED_METHODS.filter((method) => typeof client?.[method] !== 'function');
  if (missing.length > 0) {
    const message = `Give a script's path, or a client object. This one lacks ${missing.join(', ')}.`;
    throw new PatchbayError('INVALID_CONFIG', message);
  }
  return {
    isApp: isAppClient(client),
    open: (context) => open(client, context),
    checkArguments: ({ params = {} }) =>
      isAppClient(client) ? client.checkArguments(params.name as string, params.arguments as ToolArguments) : undefined,
  };
}

async function open(client: ForeignClient, { transport, events }: SessionContext): Promise<Session> {
  const { signal, logger } = transport;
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

  // If `isConnected` is false right after connecting, the client does not implement it.
  const keepsTrack = client.isConnected();
  let wasLost = false;
  // A loss is final, since a later `true` may describe the next session's connection.
  const isLost = (): boolean => (wasLost ||= keepsTrack && !client.isConnected());
  const send = async (request: Request): Promise<unknown> => {
    if (!isLost()) {
      request.deliveries++;
      return relay(client, request, logger);
    }
    const error = new NotDeliveredError('The client is not connected.');
    events.lost(error);
    throw error;
  };
  const close = async (): Promise<void> => (isLost() ? undefined : disconnect());
  return {
    serverInfo: {
      capabilities: { tools: {}, prompts: client.listPrompts && {}, resources: client.listResources && {} },
      protocolVersion: client.protocolVersion,
      instructions: client.instructions,
    },
    request: (request) => untilAborted(send(request), request.signal),
    close: () => settledWithin(close(), CLOSE_BOUND_MS),
  };
}

async function relay(client: ForeignClient, request: Request, logger: Logger): Promise<unknown> {
  const { method, params = {}, signal, caller } = request;
  const options: RequestOptions = { signal, onProgress: (progress) => reportProgress(request, progress, logger) };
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
      const call = { ...options, tenant: caller?.tenant, context: caller?.options.context };
      given.add(signal).add(options.onProgress!);
      const result = await client.callTool(name, params.arguments as ToolArguments, call);
      return isAppClient(client) ? inWantedForm(result, caller?.wantsBigIntegers) : result;
    }
    case 'prompts/get':
      return client.getPrompt?.(name, params.arguments as Record<string, string>, options);
    case 'resources/read':
      return client.readResource?.(params.uri as string, options);
    default:
      throw new PatchbayError('NOT_FOUND', `This client does not offer ${method}.`);
  }
}
