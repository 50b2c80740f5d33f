import { HANDSHAKE_VERSIONS } from '../../contracts/protocol.js';
import type { Fields } from '../../rpc/messages.js';
import { inTurn } from '../../support/async/turns.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { forHandshakeEra, needsWrapping } from '../catalogue/definitions.js';
import { ChangeFeed } from '../relay/change-feed.js';
import { toToolResult } from '../relay/failures.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { RelayedCall } from '../relay/relayed-call.js';
import { callTool } from '../relay/requests.js';
import { SessionTask } from '../relay/session-task.js';
import { unknownTask } from '../relay/task-table.js';
import type { ClientSession } from '../session/client-session.js';
import type { Exchange } from '../session/exchange.js';
import { asLogLevel, invalidParams, objectParam, textParam } from '../session/parsing.js';
import { type ClientEra, COMMON_CAPABILITIES, type MethodHandler, methodTable } from './client-era.js';

const TASK_CAPABILITIES = { list: {}, cancel: {}, requests: { tools: { call: {} } } };

const feeds = new WeakMap<ClientSession, ChangeFeed>();

const relayed =
  (handler: (call: RelayedCall, state: GatewayState) => Promise<Fields>): MethodHandler =>
  (exchange, state) =>
    handler(new RelayedCall(exchange, state), state);

/** Protocol 2025-11-25 and earlier: `initialize` opens a session, on which the gateway can send requests too. */
export const handshakeEra: ClientEra = {
  methods: methodTable(relayed, {
    initialize,
    ping: () => ({}),
    async 'logging/setLevel'({ session, params }, state) {
      session.logLevel = asLogLevel(params.level);
      await state.requestLogs(session.logLevel, session);
      return {};
    },
    'tools/list': async ({ session }, state) => ({
      tools: (await state.toolboxOf(session).list(session.capabilities)).map(forHandshakeEra),
    }),
    'tools/call': relayed(callToolOrStartTask),
    // Matching a URI against many templates takes time. Both wait for a turn, so that they stay in order.
    async 'resources/subscribe'(exchange, state) {
      const uri = textParam(exchange.params, 'uri');
      await inTurn(exchange, () => followChanges(exchange.session, state)?.watch(uri));
      return {};
    },
    async 'resources/unsubscribe'(exchange) {
      const uri = textParam(exchange.params, 'uri');
      await inTurn(exchange, () => feeds.get(exchange.session)?.unwatch(uri));
      return {};
    },
    async 'tasks/list'(exchange, state) {
      const call = new RelayedCall(exchange, state);
      const tasks = state.shared.tasks.list(exchange.session);
      const allowed = await Promise.all(tasks.map(({ access }) => access.allows(call)));
      return { tasks: tasks.filter((_, index) => allowed[index]).map((task) => task.describe()) };
    },
    'tasks/get': async (exchange, state) => (await findTask(exchange, state)).describe(),
    'tasks/result': async (exchange, state) => (await findTask(exchange, state)).result(exchange),
    async 'tasks/cancel'(exchange, state) {
      const task = await findTask(exchange, state);
      if (task.isFinished) throw invalidParams('The task has already ended.');
      await task.cancel();
      return task.describe();
    },
  }),
  extensionHandler: relayed((call, { extensions }) => extensions.request(call)),
  // A request's toolset may have servers that the session's had not when it set its log level.
  prepare: ({ session }, state) =>
    session.initializing ??
    (session.logLevel && state.provider !== state.shared.source
      ? state.requestLogs(session.logLevel, session)
      : undefined),
  pushTarget: (session) => session,
  settingsOf: (_params, session) => session,
  cacheFields: () => ({}),
  formatResult: (result) => result,
  // Structured content must be an object.
  formatStructuredContent: (content, schema) =>
    isRecord(content) && !needsWrapping(schema) ? content : { result: content },
  formatServerError: (error) => error,
};

/** Moves a session's subscriptions to `state`, in case it has another toolset, or a pool has reopened the manager. */
export function reattachSession(session: ClientSession, state: GatewayState): void {
  session.useProvider(state.provider, state.shared.closed);
  feeds.get(session)?.follow(state, state.toolboxOf(session));
}

function followChanges(session: ClientSession, state: GatewayState): ChangeFeed | undefined {
  if (session.isClosed) return undefined;
  if (!feeds.has(session)) {
    const feed = new ChangeFeed((notification, key) => session.writer?.notify(notification, key));
    feeds.set(session, feed);
    onAbort(session.ended, () => feed.close());
  }
  reattachSession(session, state);
  return feeds.get(session);
}

/** Sends the response itself, because list changes may be announced only after it. */
async function initialize(exchange: Exchange, state: GatewayState): Promise<undefined> {
  const { session, params } = exchange;
  const requested = textParam(params, 'protocolVersion');
  session.capabilities = objectParam(params, 'capabilities');
  const protocolVersion = HANDSHAKE_VERSIONS.includes(requested) ? requested : HANDSHAKE_VERSIONS[0];
  session.protocolVersion = protocolVersion;
  const answered = state
    .toolboxOf(session)
    .instructions()
    .then((text) => {
      const capabilities = { ...COMMON_CAPABILITIES, tasks: TASK_CAPABILITIES, ...state.extensions.capabilities() };
      exchange.answer({ protocolVersion, serverInfo: PACKAGE_INFO, capabilities, instructions: text || undefined });
      session.isInitialized = true;
      followChanges(session, state);
    });
  session.initializing = answered.catch(ignore).then(() => (session.initializing = undefined));
  await answered;
}

function callToolOrStartTask(call: RelayedCall, state: GatewayState): Promise<Fields> {
  const { session, params } = call.origin;
  const toolbox = state.toolboxOf(session);
  if (!isRecord(params.task)) return callTool(call, state, toolbox).catch((error) => toToolResult(error, call.origin));
  // A client that asks for a task would reject a tool result, so a failure stays a JSON-RPC error.
  const { tasks } = state.shared;
  return callTool(call, state, toolbox, {
    appliesTo: () => true,
    onStarted: (handle, format) => ({ task: tasks.add(new SessionTask(call, handle, format), session).describe() }),
  });
}

async function findTask(exchange: Exchange, state: GatewayState): Promise<SessionTask> {
  const task = state.shared.tasks.get(textParam(exchange.params, 'taskId'), exchange.session);
  if (task instanceof SessionTask && (await task.access.allows(new RelayedCall(exchange, state)))) return task;
  throw unknownTask();
}
