import { createServer } from 'node:http';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { onTestFinished } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { form, startPuppet, text, tool } from '../support/puppet.js';
import { listenOn, postStateless, TASKS } from './support.js';

const inputSchema = { type: 'object', properties: { account: { type: 'string' }, query: { type: 'string' } } };
const asTask = { inputSchema, execution: { taskSupport: 'required' } };
const TASK = { status: 'working', createdAt: '2026-01-01T00:00:00Z', ttl: 60_000, pollInterval: 50 };

/** A server whose tools answer `<label>:<tool>:<account>`. `ask` asks a question first, and `export` and `audit` are tasks. */
export async function startServer(label, tools, more = {}) {
  const tasks = [];
  const puppet = await startPuppet({
    label,
    tools: tools.map((name) =>
      name.name ? name : tool(name, ['export', 'audit'].includes(name) ? asTask : { inputSchema }),
    ),
    prompts: [{ name: `${label}_prompt` }],
    resources: [
      { name: label, uri: 'x://note' },
      { name: label, uri: `x://${label}` },
    ],
    resourceTemplates: [{ name: label, uriTemplate: 'x://users/{id}' }],
    answers: {
      initialize: ({ protocolVersion }) => ({
        protocolVersion,
        serverInfo: { name: label, version: '1' },
        instructions: `How to use ${label}.`,
        capabilities: {
          ...{ tools: { listChanged: true }, prompts: { listChanged: true }, resources: { subscribe: true } },
          ...{ completions: {}, logging: {}, extensions: { [`com.example/${label}`]: {} } },
          tasks: { cancel: {}, requests: { tools: { call: {} } } },
        },
      }),
      async 'tools/call'({ name, arguments: args, task }) {
        if (task) return { task: tasks[tasks.push({ ...TASK, taskId: `task-${tasks.length}` }) - 1] };
        const answer = name === 'ask' && (await puppet.ask('elicitation/create', form('Sure?')));
        return text(`${label}:${name}:${args?.account}${answer ? `:${answer.result?.action ?? 'error'}` : ''}`);
      },
      'tasks/get': ({ taskId }) => tasks.find((task) => task.taskId === taskId),
      'completion/complete': () => ({ completion: { values: [label] } }),
    },
    ...more,
  });
  return Object.assign(puppet, { tasks });
}

export async function serve(source, options = {}) {
  const { logger, warnings } = recordingLogger();
  const gateway = createGateway(source, { logger, ...options });
  onTestFinished(() => gateway.close());
  return { url: await listenOn(createServer(gateway.handle)), gateway, warnings };
}

export const CRM = [{ server: 'crm' }];
export const binding = (account, more = {}) => ({
  include: CRM,
  overrides: [{ server: 'crm', bind: { account } }],
  ...more,
});

/** One tenant with the servers `vault` and `crm`. A request's `x-user` header picks its toolset's options from `users`. */
export async function startTeam(users, options = {}) {
  const vault = await startServer('vault', ['unlock']);
  const crm = await startServer('crm', ['find', 'refund', 'ask', 'export', 'audit']);
  const servers = () => ({ vault: vault.config(), crm: crm.config() });
  const pool = testPool({ ...gatewayHandlers, servers });
  const toolsetOf = async (manager, { headers }) =>
    users[headers['x-user']] && manager.toolset(users[headers['x-user']]);
  return { vault, crm, pool, ...(await serve({ pool, tenantOf: () => 'team', toolsetOf }, options)) };
}

export const as = (user) => ({ headers: { 'x-user': user } });

/** Sends one stateless request, as a client that takes tasks and questions. */
export const sender =
  (url, user = '') =>
  (method, params?) =>
    postStateless(url, method, params, { capabilities: { ...TASKS, elicitation: {} }, ...as(user) });
