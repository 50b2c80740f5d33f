// Each way to use a toolset in a program. A face is opened on a world, and has:
//   call({ server, name, tool }, args)  tries one spelling; `tool` is the manager's own object
//   nameOf(tool)                        the spelling that must work, if that is not the tool's name
//   offers(tool)                        whether it must work; by default, for the tools for models
//   list()                              `{ name, description, schema }` of each tool for models
//   find(query), visit(server, isShown) whatever it tells of a query or a server
//   overview()                          whatever else it tells
//   heard                               what it has emitted by itself
// Only `call` is required, or else `callAll(attempts)`. These flags may be set:
//   servesAll      it has prompts, resources and extensions too
//   isForCode      its answers go to the application, and not to a model
//   isSequential   a call changes its state
//   remembersUris  its answers depend on the URIs that it has shown
//   keepsOldTools  a tool that has left the set can still be tried

import { ServerManager } from 'mcp-patchbay';
import { anthropicTools, geminiTools, openAIChatTools, openAIResponsesTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { firstValueFrom } from 'rxjs';
import { collect } from '../../support/manager.js';
import { SERVERS, sharedUri } from './catalogue.mjs';
import { extensionOf } from './servers.mjs';

/** An error is an answer like any other. */
export const settled = async (work) => {
  try {
    return await work();
  } catch ({ code, message, server }) {
    return { code, message, server };
  }
};
export const allSettled = (...works) => Promise.all(works.map(settled));

export async function callAll(face, attempts) {
  if (face.callAll) return face.callAll(attempts);
  const call = (attempt) => settled(() => face.call(attempt, attempt.args));
  if (!face.isSequential) return Promise.all(attempts.map(call));
  const answers = [];
  for (const attempt of attempts) answers.push(await call(attempt));
  return answers;
}

export const listed = (tools, field = 'inputSchema') =>
  tools.map(({ name, description, [field]: schema }) => ({ name, description, schema }));

/** The members of `McpProvider` that call no tool, and the streams. */
function members({ toolset, state }) {
  const { tools$, toolChanges$, servers$, promptChanges$, resourceChanges$, logs$ } = toolset;
  const watches = SERVERS.map((server) => toolset.watchResource(`notes://${server}/index`));
  return {
    servesAll: true,
    isForCode: true,
    heard: [tools$, toolChanges$, servers$, promptChanges$, resourceChanges$, logs$, ...watches].map(collect),
    list: async () => listed(await firstValueFrom(tools$)),
    find: (query) => toolset.searchTools(query, { limit: 3 }),
    overview: () =>
      allSettled(
        () => toolset.servers(),
        () => firstValueFrom(servers$),
        () => toolset.getAllTools(),
        () => toolset.listTools({ audience: 'app' }),
        () => toolset.getAllPrompts(),
        () => toolset.getAllResources(),
        () => toolset.serverOfResource(sharedUri(state)),
        () => toolset.readResource(sharedUri(state)),
        () => toolset.getPrompt('greeting'),
      ),
    visit(server) {
      const [prompt, page] = [`brief_${server}`, `notes://${server}/page/1`];
      const argument = { name: 'id', value: '' };
      return allSettled(
        () => toolset.servers({ server }),
        () => toolset.whenListed({ server }),
        () => toolset.whenListed({ server: server.slice(0, -1) }),
        () => toolset.tools({ server }),
        () => toolset.listTools({ server, audience: 'app' }),
        () => toolset.searchTools('lookup', { server }),
        () => toolset.resolvePrompt(prompt),
        () => toolset.resolvePrompt(prompt.slice(0, -1)),
        () => toolset.getPrompt(prompt),
        () => toolset.getPrompt(`${server}__greeting`),
        () => toolset.serverOfResource(page),
        () => toolset.readResource(page),
        () => toolset.readResource(sharedUri(state), { server }),
        () => toolset.complete({ ref: { type: 'ref/prompt', name: prompt }, argument }),
        () => toolset.complete({ ref: { type: 'ref/resource', uri: `notes://${server}/page/{id}` }, argument }),
        () => toolset.request(server, extensionOf(server)),
        () => toolset.request(server, 'tools/list'),
        () => toolset.request(server, 'tools/call', { name: 'lookup', arguments: { account_id: 'a' } }),
      );
    },
  };
}

const calling =
  (call, nameOf?) =>
  ({ toolset }) => ({
    nameOf,
    isForCode: true,
    call: (attempt, args) => call(toolset, attempt, args),
    list: async () => listed(Object.values(await toolset.getAllTools())),
  });
const resolving = (scopeOf, nameOf?) =>
  calling(async (toolset, { server, name }, args) => {
    const tool = await toolset.resolveTool(name, scopeOf(server));
    return [tool, await settled(() => toolset.executeTool(tool, args))];
  }, nameOf);
const originalName = (tool) => tool.originalName;
const localName = (tool) => tool.localName;

const TOOLSET_FACES = {
  'executeTool, with the other members and the streams': (world) => ({
    ...members(world),
    call: ({ name }, args) => world.toolset.executeTool(name, args),
  }),
  'executeTool with a server': calling(
    (toolset, { server, name }, args) => toolset.executeTool(name, args, { server }),
    originalName,
  ),
  "executeTool with the manager's object": calling((toolset, { tool, name }, args) =>
    toolset.executeTool({ ...tool, name }, args),
  ),
  "executeTool with a forged object under a shown tool's name": calling(
    (toolset, { server, name }, args) =>
      toolset.executeTool({ ...toolset.tools()[0], server, originalName: name }, args),
    originalName,
  ),
  typed: calling((toolset, { name }, args) => toolset.typed().call(name, args)),
  startTask: calling(async (toolset, { name }, args) => (await toolset.startTask(name, args)).result()),
  resolveTool: resolving(() => ({})),
  'resolveTool with a server': resolving((server) => ({ server, wait: false })),
  'resolveTool for a view': resolving((server) => ({ server, audience: 'app', prefer: 'original' }), originalName),
};

/** With no limit, an adapter adds no tool of its own. */
const OPTIONS = { maxResultChars: Infinity, onError() {} };

/** `toCall` gives a model's call in the provider's format, and `toList` reads the definitions. */
const provider = (adapter, toCall, toList) => (source) => {
  const tools = adapter(source, OPTIONS);
  return {
    call: ({ name }, args) => tools.run([toCall(name, args)]),
    list: async () => toList(await tools.definitions()),
  };
};

const ADAPTERS = {
  openAIChatTools: provider(
    openAIChatTools,
    (name, args) => ({ id: '1', type: 'function', function: { name, arguments: JSON.stringify(args) } }),
    (definitions) =>
      listed(
        definitions.map((one) => one.function),
        'parameters',
      ),
  ),
  openAIResponsesTools: provider(
    openAIResponsesTools,
    (name, args) => ({ type: 'function_call', call_id: '1', name, arguments: JSON.stringify(args) }),
    (definitions) => listed(definitions, 'parameters'),
  ),
  anthropicTools: provider(
    anthropicTools,
    (name, input) => ({ type: 'tool_use', id: '1', name, input }),
    (definitions) => listed(definitions, 'input_schema'),
  ),
  geminiTools: provider(
    geminiTools,
    (name, args) => ({ functionCall: { name, args } }),
    (definitions) => listed(definitions, 'parametersJsonSchema'),
  ),
  async aiSdkTools(source) {
    const { tools, prepareStep } = await aiSdkTools(source, OPTIONS);
    return {
      // A tool that has left the set stays in `tools`, though not as an enumerable entry.
      call: ({ name }, args) => tools[name]?.execute(args, { toolCallId: '1', messages: [] }),
      keepsOldTools: true,
      async list() {
        await prepareStep();
        const entries = Object.entries(tools).map(([name, tool]) => ({
          ...tool,
          name,
          jsonSchema: tool.inputSchema.jsonSchema,
        }));
        return listed(entries, 'jsonSchema');
      },
    };
  },
  langChainTools(source) {
    // The list is fixed, so a program may still hold a tool of an earlier one.
    const made = new Map();
    return {
      call: ({ name }, args) => made.get(name)?.invoke(args),
      keepsOldTools: true,
      async list() {
        const tools = await langChainTools(source, OPTIONS);
        for (const tool of tools) made.set(tool.name, tool);
        return listed(tools, 'schema');
      },
    };
  },
  langChainMiddleware(source) {
    const middleware = langChainMiddleware(source, OPTIONS);
    return {
      call: ({ name }, args) =>
        middleware.wrapToolCall({ tool: undefined, toolCall: { id: '1', name } }, ({ tool }) => tool?.invoke(args)),
      list: () => middleware.wrapModelCall({ tools: [] }, ({ tools }) => listed(tools, 'schema')),
    };
  },
};

/** The Server Manager's tools, called through `use(name, args)`. */
export const managementTools = (use, asInput = (args) => args) => ({
  call: ({ server, name }, args) =>
    use('use_tool_from_server', { server_name: server, tool_name: name, tool_input: asInput(args) }),
  find: (query) => use('search_mcp_tools', { query }),
  overview: () => use('list_mcp_servers', {}),
});

/** One program that makes all the calls, since each program starts an engine. */
const programOf = (calls) => `
  const answers = [];
  for (const [server, name, args] of JSON.parse(${JSON.stringify(JSON.stringify(calls))}))
    answers.push(await tools[server][name](args).catch((error) => ({ ...error, message: error.message })));
  return JSON.stringify(answers);`;
const LIST_PROGRAM = 'return Object.entries(tools).map(([server, own]) => [server, Object.keys(own)])';

/** Code mode's two tools, called through `use(name, args)`. */
export const codeTools = (use) => ({
  nameOf: localName,
  async callAll(attempts) {
    const code = programOf(attempts.map(({ server, name, args }) => [server, name, args]));
    return JSON.parse((await use('run_code', { code })).content[0].text);
  },
  find: (query) => use('find_tools', { query }),
  visit: (server) => Promise.all([use('find_tools', { server }), use('find_tools', { server, query: 'lookup' })]),
  overview: () => Promise.all([use('find_tools', {}), use('run_code', { code: LIST_PROGRAM })]),
});
export const CODE_LIMITS = { maxCalls: Infinity, maxOutputChars: Infinity, timeout: 60_000 };

const userOf = (source) => (name, args) =>
  source
    .getAllTools()
    .find((tool) => tool.name === name)
    ?.execute(args);

const AGENT_FACES = {
  "ServerManager's tools"({ toolset }) {
    const use = userOf(new ServerManager(toolset));
    return {
      ...managementTools(use, JSON.stringify),
      visit: async (server) => [
        await use('connect_to_mcp_server', { server_name: server }),
        await use('get_active_mcp_server', {}),
        await use('disconnect_from_mcp_server', {}),
      ],
    };
  },
  "ServerManager's active server"({ toolset }) {
    const servers = new ServerManager(toolset);
    return {
      heard: collect(servers.tools$),
      isSequential: true,
      async call({ server, name }, args) {
        await servers.connectToServer(server);
        return userOf(servers)(name, args);
      },
      async list() {
        const usable = servers.listServers().filter(({ state }) => state !== 'failed');
        return listed((await Promise.all(usable.map(({ name }) => servers.connectToServer(name)))).flat());
      },
    };
  },
  "ServerManager's methods"({ toolset }) {
    const servers = new ServerManager(toolset);
    return {
      nameOf: localName,
      isForCode: true,
      call: ({ server, name }, args) => servers.useToolFromServer(server, name, args),
      find: (query) => servers.searchTools(query),
      overview: () => servers.listServers(),
    };
  },
  CodeMode: ({ toolset }) => codeTools(userOf(new CodeMode(toolset, CODE_LIMITS))),
};

export const FACES = {
  ...TOOLSET_FACES,
  ...Object.fromEntries(Object.entries(ADAPTERS).map(([name, open]) => [name, ({ toolset }) => open(toolset)])),
  ...AGENT_FACES,
};
