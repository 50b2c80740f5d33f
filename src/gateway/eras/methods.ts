import type { CompleteRequest, ReadResourceResult } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { isRecord } from '../../support/json/json.js';
import { listen } from '../relay/change-feed.js';
import { forHandshakeEra } from '../catalogue/definitions.js';
import type { Exchange } from '../session/exchange.js';
import { callExtension } from '../relay/extensions.js';
import { methodNotFound } from '../relay/failures.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { discover, initialize } from './initialize.js';
import { type Fields, invalidParams, objectParam, textParam } from '../session/json-rpc.js';
import { asLogLevel } from '../session/meta.js';
import type { RelayedTask } from '../relay/relayed-task.js';
import { shownCompletion, shownContents, shownMessages } from '../relay/results.js';
import { relay } from '../relay/suspended-calls.js';
import { callTool } from '../relay/tool-calls.js';
import { mapPromptUris, mapUri } from '../catalogue/uri-fields.js';

/** With no result, the request stays open. */
type Handler = (exchange: Exchange) => Fields | undefined | Promise<Fields | undefined>;

/** The gateway's lists change whenever a server's do, and may be one tenant's own. */
const UNCACHEABLE = { ttlMs: 0, cacheScope: 'private' };

const list =
  (field: string, items: (exchange: Exchange) => Promise<unknown[]>): Handler =>
  async (exchange) => ({ [field]: await items(exchange), ...(exchange.isStateless && UNCACHEABLE) });

const onTask =
  (handle: (task: RelayedTask, exchange: Exchange) => Fields | Promise<Fields>): Handler =>
  async (exchange) =>
    handle(await exchange.state.tasks.named(exchange), exchange);

const BOTH_ERAS: Record<string, Handler> = {
  'tools/list': list('tools', async ({ toolbox, capabilities, isStateless }) => {
    const tools = await toolbox.list(capabilities);
    return isStateless ? tools : tools.map(forHandshakeEra);
  }),
  'prompts/list': list('prompts', ({ state }) => state.listings.prompts()),
  'resources/list': list('resources', ({ state }) => state.listings.resources()),
  'resources/templates/list': list('resourceTemplates', ({ state }) => state.listings.resourceTemplates()),
  'tools/call': callTool,
  'prompts/get': getPrompt,
  'resources/read': readResource,
  'completion/complete': complete,
  'tasks/get': onTask((task) => task.describe()),
};

const HANDSHAKE_ERA = new Map<string, Handler>(
  Object.entries({
    ...BOTH_ERAS,
    initialize,
    ping: () => ({}),
    async 'logging/setLevel'({ session, state, params }) {
      session.logLevel = asLogLevel(params.level);
      await state.logLevels.want(session.logLevel, session);
      return {};
    },
    'resources/subscribe'({ session, state, toolbox, params }) {
      session.feed.follow(state, toolbox).watch(textParam(params, 'uri'));
      return {};
    },
    'resources/unsubscribe'({ session, params }) {
      session.feed.unwatch(textParam(params, 'uri'));
      return {};
    },
    'tasks/list': (exchange) => ({ tasks: exchange.state.tasks.list(exchange).map((task) => task.summarize()) }),
    'tasks/result': onTask((task, exchange) => task.result(exchange)),
    'tasks/cancel': onTask(async (task) => {
      if (task.isFinished) throw invalidParams('The task has already ended.');
      await task.cancel();
      return task.summarize();
    }),
  } satisfies Record<string, Handler>),
);

const STATELESS_ERA = new Map<string, Handler>(
  Object.entries({
    ...BOTH_ERAS,
    'server/discover': async (exchange) => ({ ...(await discover(exchange)), ...UNCACHEABLE }),
    'subscriptions/listen': listen,
    'tasks/update': onTask((task, { params }) => {
      task.call.inputRequests.answer(objectParam(params, 'inputResponses'));
      return {};
    }),
    'tasks/cancel': onTask((task) => task.cancel().then(() => ({}))),
  } satisfies Record<string, Handler>),
);

export function handlerOf(method: string, isStateless: boolean): Handler {
  const handler = (isStateless ? STATELESS_ERA : HANDSHAKE_ERA).get(method);
  if (handler) return handler;
  if (HANDSHAKE_ERA.has(method) || STATELESS_ERA.has(method)) throw methodNotFound(method);
  return callExtension;
}

function getPrompt(exchange: Exchange): Promise<Fields> {
  const { params, state } = exchange;
  const name = textParam(params, 'name');
  const args = objectParam(params, 'arguments') as Record<string, string>;
  return relay(exchange, async ({ options }) => {
    const result = await state.manager.getPrompt(name, args, options);
    const server = state.manager.getPromptClient(name)?.name;
    return shownMessages(server === undefined ? result : mapPromptUris(result, state.uris.shownBy(server)));
  });
}

function readResource(exchange: Exchange): Promise<Fields> {
  const { params, state, isStateless } = exchange;
  const uri = textParam(params, 'uri');
  return relay(exchange, async ({ options }) => {
    try {
      const result = await readFromOwner(state, uri, options);
      if (!isStateless) return shownContents(result, uri);
      const ttlMs = Number.isSafeInteger(result.ttlMs) ? Math.max(0, Number(result.ttlMs)) : 0;
      return { ...shownContents(result, uri), ...UNCACHEABLE, ttlMs };
    } catch (error) {
      const isMissing = error instanceof PatchbayError && error.code === 'NOT_FOUND';
      throw isMissing ? invalidParams(`Resource not found: ${uri}`, { uri }) : error;
    }
  });
}

async function readFromOwner(
  { manager, uris, tools }: GatewayState,
  asked: string,
  options: RequestOptions,
): Promise<ReadResourceResult> {
  const { uri, server: owner } = uris.locate(asked);
  const server = owner ?? (manager.getResourceClient(uri) ? undefined : await tools.serverOfView(uri));
  const result = await manager.readResource(uri, { ...options, server });
  const reader = server ?? manager.getResourceClient(uri)?.name;
  if (reader === undefined) return result;
  const show = uris.shownInAnswer(reader, asked);
  return { ...result, contents: result.contents.map((item) => mapUri(item, show)) };
}

function complete(exchange: Exchange): Promise<Fields> {
  const { _meta, ...params } = exchange.params;
  const { ref, argument } = params;
  if (!isRecord(ref) || !isRecord(argument)) throw invalidParams('A completion needs a "ref" and an "argument".');
  const { manager, uris } = exchange.state;
  const isTemplate = ref.type === 'ref/resource';
  const target = textParam(ref, isTemplate ? 'uri' : 'name');
  const { server, uri } = isTemplate ? uris.locate(target) : {};
  const request = (isTemplate ? { ...params, ref: { ...ref, uri } } : params) as CompleteRequest['params'];
  const completer = server === undefined ? manager : manager.getClient(server);
  return relay(exchange, async ({ options }) => shownCompletion(await completer.complete(request, options)));
}
