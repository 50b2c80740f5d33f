import { Subscription, startWith } from 'rxjs';
import {
  CAPABILITIES_KEY,
  FIRST_STATELESS_VERSION,
  LIST_KINDS,
  LOG_LEVEL_KEY,
  SERVER_INFO_KEY,
  SUBSCRIPTION_KEY,
  TASKS_EXTENSION,
  UNSUPPORTED_VERSION,
  URL_ELICITATION_REQUIRED,
  VERSION_KEY,
} from '../../contracts/protocol.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { inTurn } from '../../support/async/turns.js';
import { onAbort } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { shownTool } from '../catalogue/definitions.js';
import { bytesOfWatch, ChangeFeed, MAX_WATCHES } from '../relay/change-feed.js';
import { ExtensionTask, findExtensionTask } from '../relay/extension-task.js';
import { toToolResult } from '../relay/failures.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { callTool, type TaskMode } from '../relay/requests.js';
import { ResumableCall } from '../relay/suspended-calls.js';
import { taskIdOf } from '../relay/task-ids.js';
import type { Exchange } from '../session/exchange.js';
import { hasExtension, metaOf, withMeta } from '../session/meta.js';
import { asLogLevel, invalidParams, objectParam } from '../session/parsing.js';
import { type ClientEra, COMMON_CAPABILITIES, type MethodHandler, methodTable } from './client-era.js';

const SUPPORTED_VERSIONS: readonly string[] = [FIRST_STATELESS_VERSION];

const relayed =
  (handler: (call: ResumableCall, state: GatewayState) => Promise<Fields>): MethodHandler =>
  (exchange, state) =>
    state.shared.suspendedCalls.serve(new ResumableCall(exchange, state), (call) => handler(call, state));

/**
 * Protocol 2026-07-28: each request carries its own version, capabilities and log level, and nothing is sent to the
 * client outside a request.
 */
export const statelessEra: ClientEra = {
  methods: methodTable(relayed, {
    async 'server/discover'(_exchange, { sharedToolbox, extensions }) {
      const instructions = (await sharedToolbox.instructions()) || undefined;
      const capabilities = { ...COMMON_CAPABILITIES, ...extensions.capabilities({ [TASKS_EXTENSION]: {} }) };
      return { supportedVersions: SUPPORTED_VERSIONS, capabilities, instructions, ...cacheFields() };
    },
    'subscriptions/listen': listen,
    'tools/list': async ({ settings }, { sharedToolbox }) => ({
      tools: await sharedToolbox.list(settings.capabilities),
      ...cacheFields(),
    }),
    'tools/call': relayed((call, state) => {
      const result = callTool(call, state, state.sharedToolbox, taskModeOf(call, state));
      return result.catch((error) => toToolResult(error, call.origin));
    }),
    'tasks/get': async (exchange, state) => (await findExtensionTask(exchange, state)).describe(),
    async 'tasks/update'(exchange, state) {
      const { call } = await findExtensionTask(exchange, state);
      call.provideInput(objectParam(exchange.params, 'inputResponses'));
      return {};
    },
    async 'tasks/cancel'(exchange, state) {
      await (await findExtensionTask(exchange, state)).cancel();
      return {};
    },
  }),
  extensionHandler: relayed((call, { extensions }) => extensions.request(call)),
  prepare({ params, settings: { logLevel }, session }, state) {
    checkRequestMeta(params);
    return logLevel && state.requestLogs(logLevel, session);
  },
  listenMethod: 'subscriptions/listen',
  pushTarget: () => undefined,
  settingsOf(params) {
    const { [CAPABILITIES_KEY]: capabilities, [LOG_LEVEL_KEY]: logLevel } = metaOf(params);
    // `prepare` checks them.
    return { capabilities, logLevel, forwardsLogs: logLevel !== undefined } as Exchange['settings'];
  },
  cacheFields,
  formatResult: (result) => withMeta({ resultType: 'complete', ...result }, { [SERVER_INFO_KEY]: PACKAGE_INFO }),
  formatStructuredContent: (content) => content,
  formatServerError(error, generic) {
    if (error.code !== URL_ELICITATION_REQUIRED) return error;
    // This era has no such error code, so the URLs go into the message.
    const elicitations = isRecord(error.data) && Array.isArray(error.data.elicitations) ? error.data.elicitations : [];
    const advice = elicitations.filter(isRecord).map(({ url }) => ` Open ${String(url)} and try again.`);
    return new RpcError(generic.code, generic.message + advice.join(''), generic.data);
  },
};

/** Throws unless the request's `_meta` is complete and names a version that the gateway supports. */
export function checkRequestMeta(params: Fields | undefined): void {
  const { [VERSION_KEY]: requested, [CAPABILITIES_KEY]: capabilities, [LOG_LEVEL_KEY]: level } = metaOf(params);
  if (typeof requested !== 'string' || !isRecord(capabilities))
    throw invalidParams(`The request's _meta needs the string "${VERSION_KEY}" and the object "${CAPABILITIES_KEY}".`);
  const supported = SUPPORTED_VERSIONS;
  if (!supported.includes(requested))
    throw new RpcError(UNSUPPORTED_VERSION, 'Unsupported protocol version.', { supported, requested });
  if (level !== undefined) asLogLevel(level);
}

/** Any result may be private to a tenant. A list gets no `ttlMs`, since it changes whenever a server's list does. */
function cacheFields(ttlMs?: unknown): Fields {
  return { ttlMs: Number.isSafeInteger(ttlMs) ? Math.max(0, Number(ttlMs)) : 0, cacheScope: 'private' };
}

/** A server with the tasks extension decides at each call. An older one declares which of its tools support tasks. */
function taskModeOf(call: ResumableCall, { provider, shared }: GatewayState): TaskMode | undefined {
  if (!hasExtension(call.origin.settings.capabilities, TASKS_EXTENSION)) return undefined;
  return {
    appliesTo: (tool) =>
      (shownTool(tool).execution?.taskSupport ?? 'forbidden') !== 'forbidden' ||
      hasExtension(provider.servers({ server: tool.server })[0]?.capabilities ?? {}, TASKS_EXTENSION),
    async onStarted(handle, format) {
      const hasAnsweredAtOnce = handle.toJSON().result !== undefined;
      if (hasAnsweredAtOnce) return format(await handle.result());
      const id = await taskIdOf(call, handle.toJSON());
      return { resultType: 'task', ...shared.tasks.add(new ExtensionTask(id, call, handle, format)).summarize() };
    },
  };
}

/** Serves `subscriptions/listen`, which stays open until it is cancelled. */
async function listen(exchange: Exchange, state: GatewayState): Promise<undefined> {
  const { notifications: filter } = exchange.params;
  if (!isRecord(filter)) throw invalidParams('The parameter "notifications" must be an object.');
  const lists = LIST_KINDS.filter((list) => filter[`${list}ListChanged`] === true);
  const uris = watchedIn(filter.resourceSubscriptions);
  exchange.session.budget.assertRoom(
    'bytes',
    uris.reduce((sum, uri) => sum + bytesOfWatch(uri), 0),
  );
  const ids = watchedIn(filter.taskIds).slice(0, exchange.session.budget.maxOf('tasks'));
  const found = await Promise.allSettled(ids.map((id) => findExtensionTask(exchange, state, id)));
  const tasks = found.flatMap((lookup) => (lookup.status === 'fulfilled' ? [lookup.value] : []));
  let isAcknowledged = false;
  const early = new Map<unknown, RpcNotification>();
  const publish = ({ method, params }: RpcNotification, key: unknown): void => {
    if (isAcknowledged) exchange.notify({ method, params: withMeta(params, { [SUBSCRIPTION_KEY]: exchange.id }) }, key);
    else early.set(key, { method, params });
  };
  const feed = new ChangeFeed(publish, lists).follow(state, state.sharedToolbox);
  const subscriptions = new Subscription(() => feed.close());
  onAbort(exchange.signal, () => subscriptions.unsubscribe());
  // Before the acknowledgement, since the budget may refuse them.
  try {
    for (const uri of uris) await inTurn(exchange, () => feed.watch(uri));
  } catch (error) {
    feed.close();
    throw error;
  }

  const notifications = {
    ...Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true])),
    ...(uris.length > 0 && { resourceSubscriptions: uris }),
    ...(tasks.length > 0 && { taskIds: tasks.map(({ id }) => id) }),
  };
  isAcknowledged = true;
  publish({ method: 'notifications/subscriptions/acknowledged', params: { notifications } }, exchange);
  for (const [key, notification] of early) publish(notification, key);
  for (const task of tasks) {
    const announce = (): void => publish({ method: 'notifications/tasks', params: task.describe() }, task);
    // Announce it at once too, since it may have changed after the client's last `tasks/get`.
    subscriptions.add(task.changes$.pipe(startWith(undefined)).subscribe(announce));
  }
}

function watchedIn(list: unknown): string[] {
  return Array.isArray(list) ? [...new Set(list.filter((item) => typeof item === 'string'))].slice(0, MAX_WATCHES) : [];
}
