import type { McpClient } from '../../contracts/client.js';
import { HANDSHAKE_VERSIONS, TASKS_EXTENSION } from '../../contracts/protocol.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { ignore } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { type Fields, objectParam, textParam } from '../session/json-rpc.js';
import { STATELESS_VERSIONS } from '../session/meta.js';

const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

const HANDSHAKE_ERA_TASKS = { list: {}, cancel: {}, requests: { tools: { call: {} } } };

/** Answers by itself, since changes may be announced only after the answer. */
export async function initialize(exchange: Exchange): Promise<undefined> {
  const { session, params, state, toolbox } = exchange;
  const requested = textParam(params, 'protocolVersion');
  session.capabilities = objectParam(params, 'capabilities');
  const protocolVersion = HANDSHAKE_VERSIONS.includes(requested) ? requested : HANDSHAKE_VERSIONS[0];
  const answered = describe(exchange).then((description) => {
    exchange.answer({ protocolVersion, serverInfo: PACKAGE_INFO, ...description });
    session.isInitialized = true;
    if (!session.isClosed) session.feed.follow(state, toolbox);
  });
  session.initializing = answered.catch(ignore).then(() => (session.initializing = undefined));
  await answered;
}

export async function discover(exchange: Exchange): Promise<Fields> {
  return { supportedVersions: STATELESS_VERSIONS, ...(await describe(exchange)) };
}

async function describe({ toolbox, state, isStateless }: Exchange): Promise<Fields> {
  const instructions = (await toolbox.instructions()) || undefined;
  const servers = [...state.manager.getClients().values()];
  // Of two servers with one extension, the first gives its settings.
  const merged = (part: (server: McpClient) => object | undefined): Fields =>
    Object.fromEntries(servers.toReversed().flatMap((server) => Object.entries(part(server) ?? {})));
  const { [TASKS_EXTENSION]: _tasks, ...extensions } = merged((server) => server.extensions);
  if (isStateless) extensions[TASKS_EXTENSION] = {};
  const experimental = merged((server) => server.capabilities?.experimental);
  const capabilities = {
    ...CAPABILITIES,
    ...(!isStateless && { tasks: HANDSHAKE_ERA_TASKS }),
    ...(Object.keys(extensions).length > 0 && { extensions }),
    ...(Object.keys(experimental).length > 0 && { experimental }),
  };
  return { capabilities, instructions };
}
