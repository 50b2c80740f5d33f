// The servers, on the official SDKs. Each records every request that uses it, as `{ server, method, params }`.

import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { marker, sharedUri, toolsOf } from './catalogue.mjs';

export const extensionOf = (server) => `${marker('extension', server)}/ping`;

export const settingsOf = (server) => ({
  instructions: marker('instructions', server),
  capabilities: {
    tools: {},
    prompts: {},
    resources: {},
    completions: {},
    experimental: { [marker('extension', server)]: {} },
  },
});

/** `state` has the current `edits`, and an `edition` that changes the prompts and resources. */
export function handlersOf(server, state, record) {
  const described = (kind) => ({ description: `${marker(kind, server)} ${state.edition}` });
  const uses = {
    'tools/call': ({ name }) => ({ content: [{ type: 'text', text: `ran <${server}/${name}>` }] }),
    'prompts/get': () => ({ messages: [{ role: 'user', content: { type: 'text', text: marker('said', server) } }] }),
    'resources/read': ({ uri }) => ({ contents: [{ uri, text: marker('contents', server) }] }),
    'completion/complete': () => ({ completion: { values: [marker('completion', server)] } }),
    [extensionOf(server)]: () => ({ pong: marker('pong', server) }),
  };
  const recorded = Object.entries(uses).map(([method, answer]) => [
    method,
    (params) => {
      record({ server, method, params });
      return answer(params);
    },
  ]);
  return {
    ...Object.fromEntries(recorded),
    'tools/list': () => ({ tools: toolsOf(server, state.edits) }),
    'prompts/list': () => ({
      prompts: ['greeting', `brief_${server}`].map((name) => ({ name, ...described('prompt') })),
    }),
    'resources/list': () => ({
      resources: [`notes://${server}/index`, ...(server === 'ledger' ? [] : [sharedUri(state)])].map((uri) => ({
        uri,
        name: uri,
        ...described('resource'),
      })),
    }),
    'resources/templates/list': () => ({
      resourceTemplates: [{ uriTemplate: `notes://${server}/page/{id}`, name: 'page', ...described('template') }],
    }),
  };
}

/** A server of the handshake era, which also has logs, subscriptions and tasks. */
export function inMemoryServer(name, state, record) {
  const { instructions, capabilities } = settingsOf(name);
  const taskStore = new InMemoryTaskStore();
  const tasks = { requests: { tools: { call: {} } } };
  const server = new Server(
    { name, version: '1.0.0' },
    { instructions, taskStore, capabilities: { ...capabilities, resources: { subscribe: true }, logging: {}, tasks } },
  );
  const handlers = {
    ...handlersOf(name, state, record),
    'resources/subscribe': (params) => {
      record({ server: name, method: 'resources/subscribe', params });
      return {};
    },
    'resources/unsubscribe': () => ({}),
  };
  const getTask = taskStore.getTask.bind(taskStore);
  const toolOfTask = new Map();
  taskStore.getTask = (id) => {
    record({ server: name, method: 'tasks/get', params: { name: toolOfTask.get(id) } });
    return getTask(id);
  };
  server.fallbackRequestHandler = async (request, { requestId }) => {
    const { method, params } = request;
    if (!handlers[method]) throw Object.assign(new Error('Method not found'), { code: -32601 });
    const result = handlers[method](params);
    if (!params?.task) return result;
    const { taskId } = await taskStore.createTask({}, requestId, request);
    toolOfTask.set(taskId, params.name);
    await taskStore.storeTaskResult(taskId, 'completed', result);
    return { task: await getTask(taskId) };
  };
  return server;
}
