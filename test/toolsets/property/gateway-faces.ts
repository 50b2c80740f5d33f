// The gateway's faces, as faces.ts describes them. The clients write raw JSON-RPC, so that no library tidies a request.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway } from 'mcp-patchbay/gateway';
import { APPS, envelope, INITIALIZE, post, postStateless, TASKS } from '../../gateway/support.js';
import { FORGED } from './arbitraries.js';
import { SERVERS, sharedUri } from './catalogue.mjs';
import { callAll, CODE_LIMITS, codeTools, listed, managementTools } from './faces.js';
import { qualified } from './oracle.js';
import { extensionOf } from './servers.mjs';
import { logger, TENANT, USER } from './world.js';

/** A client on a pair of streams. `send` gives a request's result or error. */
export async function streamClient(world, era, { provider = world.toolset, ...options } = {}, capabilities = {}) {
  const gateway = createGateway(provider, { logger, ...options });
  world.onClose(() => gateway.close());
  const [input, output] = [new PassThrough(), new PassThrough()];
  void gateway.serveStreams(input, output);
  const heard = [];
  const waiting = [];
  createInterface({ input: output }).on('line', (line) => {
    const message = JSON.parse(line);
    if (!message.method) waiting[message.id](message.result ?? message.error);
    // An acknowledgement only repeats the request.
    else if (!message.method.endsWith('acknowledged')) heard.push(message);
  });
  const send = (method, params = {}) =>
    new Promise((resolve) => {
      const _meta = { ...params._meta, ...(era === 'stateless' && envelope(capabilities)) };
      const id = waiting.push(resolve) - 1;
      input.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params: { ...params, _meta } })}\n`);
    });
  const uris = SERVERS.map((server) => `notes://${server}/index`);
  if (era === 'stateless') {
    void send('subscriptions/listen', { notifications: { toolsListChanged: true, resourceSubscriptions: uris } });
    return { send, heard, greeting: () => send('server/discover') };
  }
  heard.push(await send('initialize', { ...INITIALIZE.params, capabilities }));
  await send('logging/setLevel', { level: 'debug' });
  for (const uri of uris) await send('resources/subscribe', { uri });
  return { send, heard };
}

/** A client of a pool's gateway. A colleague of the same tenant, who has all tools, asks for each list and name first. */
async function poolClient(world, era, options = {}) {
  const toolsetOf = (manager, { headers }) =>
    headers['x-user'] === USER ? world.toolsetFor(USER, undefined, manager) : manager.toolset({});
  const gateway = createGateway({ pool: world.pool, tenantOf: () => TENANT, toolsetOf }, { logger, ...options });
  const server = createServer(gateway.handle).listen(0, '127.0.0.1');
  world.onClose(() => gateway.close().finally(() => server.close().closeAllConnections()));
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}/mcp`;
  const heard = [];
  const connect = async (user) => {
    const headers = { 'x-user': user };
    if (era === 'handshake') {
      const opened = await post(url, INITIALIZE, headers);
      headers['mcp-session-id'] = opened.headers['mcp-session-id'];
      if (user === USER) heard.push(opened.result);
    }
    return async (method, params = {}) => {
      const { result, error } = await (era === 'handshake'
        ? post(url, { method, params }, headers)
        : postStateless(url, method, params, { headers }));
      return result ?? error;
    };
  };
  const [colleague, own] = [await connect('colleague'), await connect(USER)];
  const asked = new Map();
  const send = async (method, params = {}) => {
    const key = params.name ?? method;
    // Without its arguments, the colleague's call is routed and then refused.
    const isCall = method === 'tools/call';
    if (method.endsWith('/list') || (isCall && !asked.has(key))) asked.set(key, colleague(method, { name: key }));
    await asked.get(key);
    return own(method, params);
  };
  return { send, heard, greeting: era === 'stateless' ? () => send('server/discover') : undefined };
}

/** Prompts, resources and extensions, which are relayed in every mode. */
const relayed = ({ send, heard, greeting, state }) => ({
  servesAll: true,
  remembersUris: true,
  heard,
  async overview() {
    // Its server may be hidden by now, and must then not be asked. The twin has no such past to compare with.
    await send('resources/read', { uri: sharedUri({ edition: state.edition - 1 }) });
    return Promise.all([
      greeting?.(),
      ...['tools', 'prompts', 'resources', 'resources/templates'].map((list) => send(`${list}/list`)),
      send('prompts/get', { name: 'greeting' }),
      send('resources/read', { uri: sharedUri(state) }),
    ]);
  },
  visit(server, isShown) {
    const argument = { name: 'id', value: '' };
    const uris = [`notes://${server}/page/1`, `mcp://patchbay/${server}/${sharedUri(state)}`];
    // A shown server's resources are all shown, and a view is one of them.
    if (!isShown) uris.push(`ui://${server}/panel`);
    return Promise.all([
      ...[`brief_${server}`, `${server}__greeting`].map((name) => send('prompts/get', { name })),
      ...uris.map((uri) => send('resources/read', { uri })),
      send('completion/complete', { ref: { type: 'ref/prompt', name: `brief_${server}` }, argument }),
      send('completion/complete', { ref: { type: 'ref/resource', uri: `notes://${server}/page/{id}` }, argument }),
      send(extensionOf(server)),
    ]);
  },
});

/** A client may also try to set the context from which a value is bound. */
const CONTEXT = { context: { chat: FORGED }, tenant: FORGED };
const userOf =
  ({ send }) =>
  (name, args, more = {}) =>
    send('tools/call', { name, arguments: args, ...CONTEXT, _meta: CONTEXT, ...more });

const plain = (client) => ({
  ...relayed(client),
  call: ({ name }, args) => userOf(client)(name, args),
  list: async () => listed((await client.send('tools/list')).tools),
});

/** A mode's own tools. Each name is also tried directly, as if the mode were off. */
const withTools = (toolsOf) => (client) => {
  const mode = toolsOf(userOf(client));
  return {
    ...mode,
    heard: client.heard,
    overview: () => Promise.all([mode.overview(), relayed(client).overview()]),
    async callAll(attempts) {
      const [answers, direct] = await Promise.all([mode, plain(client)].map((face) => callAll(face, attempts)));
      return answers.map((answer, index) => [answer, direct[index]]);
    },
  };
};

const asTasks = (client) => ({
  async call({ name }, args) {
    const { task, ...refusal } = await userOf(client)(name, args, { task: {} });
    return task ? (await client.send('tasks/result', { taskId: task.taskId })).content : refusal;
  },
});

const withTasksExtension = (client) => ({
  async call({ name }, args) {
    let answer = await userOf(client)(name, args);
    while (answer.taskId && !answer.result && !answer.error)
      answer = await client.send('tasks/get', { taskId: answer.taskId });
    return answer.result?.content ?? answer;
  },
});

/** A client that renders views may be offered a tool under its qualified name. */
async function withViews(client) {
  let tools = [];
  return {
    call: ({ name }, args) => userOf(client)(name, args),
    overview: async () => ({ tools } = await client.send('tools/list')),
    nameOf: ({ server, originalName }) => tools.find(({ title }) => title === `${server}/${originalName}`).name,
    // These two have the same qualified name.
    offers: (tool) => qualified(tool) !== 'crm__eu__lookup',
  };
}

const activeServer = (client) => ({
  heard: client.heard,
  isSequential: true,
  async call({ server, name }, args) {
    await userOf(client)('disconnect_from_mcp_server', {});
    const connected = await userOf(client)('connect_to_mcp_server', { server_name: server });
    return [connected, await client.send('tools/list'), await userOf(client)(name, args)];
  },
});

const SEARCH = { search: true };
const CODE = { tools: (provider) => new CodeMode(provider, CODE_LIMITS) };
const face =
  (toFace, connect, ...settings) =>
  async (world) =>
    toFace({ ...(await connect(world, ...settings)), state: world.state });

export const GATEWAY_FACES = {
  ...Object.fromEntries(
    ['handshake', 'stateless'].flatMap((era) => [
      [`a ${era} client`, face(plain, streamClient, era)],
      [`a ${era} client in search mode`, face(withTools(managementTools), streamClient, era, SEARCH)],
      [`a ${era} client in code mode`, face(withTools(codeTools), streamClient, era, CODE)],
      [`a ${era} client that renders views`, face(withViews, streamClient, era, {}, APPS)],
      [`a ${era} client of a pool`, face(plain, poolClient, era)],
    ]),
  ),
  'a handshake client with an active server': face(activeServer, streamClient, 'handshake', SEARCH),
  'a handshake client that asks for tasks': face(asTasks, streamClient, 'handshake'),
  'a stateless client that takes tasks': face(withTasksExtension, streamClient, 'stateless', {}, TASKS),
  'a handshake client of a pool in search mode': face(withTools(managementTools), poolClient, 'handshake', SEARCH),
  'a stateless client of a pool in code mode': face(withTools(codeTools), poolClient, 'stateless', CODE),
};
