// What era-server.mjs offers. The SDK turns `inputRequired` into a request to the client in the handshake era.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  inputRequired,
  ResourceNotFoundError,
  Server,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/server';

const reply = (value) => ({
  content: [{ type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value) }],
});

const form = (message) =>
  inputRequired.elicit({
    message,
    requestedSchema: {
      type: 'object',
      properties: { answer: { type: 'string' }, size: { type: 'string', default: 'medium' } },
    },
  });

/** Asks once, and gives `finish` the answer. */
const asking = (request, { inputResponses }, finish = reply) =>
  inputResponses?.only ? finish(inputResponses.only) : inputRequired({ inputRequests: { only: request } });

export function createFeatures({ name = 'era', ttl, scope, isStateless, record, notify, dropListens }) {
  const added = { tools: [], prompts: [], resources: [] };
  const subscribed = new Set();
  const status = `${name}://status`;
  let version = 0;

  const TOOLS = {
    echo: ({ text }) => reply(text),
    meta: (_, { _meta }) => reply(_meta ?? {}),
    add({ kind = 'tools', item, dropFirst }) {
      if (dropFirst) dropListens();
      added[kind].push(item);
      notify({ kind: `${kind}_list_changed` }, { method: `notifications/${kind}/list_changed` });
      return reply('added');
    },
    touch({ uri = status, dropFirst }) {
      if (dropFirst) dropListens();
      version++;
      if (isStateless || subscribed.has(uri))
        notify({ kind: 'resource_updated', uri }, { method: 'notifications/resources/updated', params: { uri } });
      return reply(String(version));
    },
    async count({ to, everyMs = 20 }, { _meta, notify: send }) {
      for (let progress = 1; progress <= to; progress++) {
        const params = { progressToken: _meta?.progressToken, progress, total: to, message: `step ${progress}` };
        await send({ method: 'notifications/progress', params });
        await sleep(everyMs);
      }
      return reply('counted');
    },
    async wait(_, { signal }) {
      record('waiting');
      await once(signal, 'abort');
      record('wait cancelled');
      return reply('too late');
    },
    ask: ({ message = 'Who?' }, request) => asking(form(message), request),
    interview(_, { inputResponses, requestState }) {
      const answers = JSON.parse(requestState() ?? '[]');
      if (inputResponses) answers.push(inputResponses.next.content.answer);
      if (answers.length === 2) return reply(answers);
      return inputRequired({
        inputRequests: { next: form(`Question ${answers.length + 1}`) },
        requestState: JSON.stringify(answers),
      });
    },
    visit: (_, request) =>
      asking(inputRequired.elicitUrl({ message: 'Sign in.', url: 'https://example.com/sign-in' }), request),
    demand_visit() {
      const page = { mode: 'url', elicitationId: 'pay-1', message: 'Pay.', url: 'https://example.com/pay' };
      throw new UrlElicitationRequiredError([page]);
    },
    sample(_, request) {
      const messages = [{ role: 'user', content: { type: 'text', text: 'Say hello.' } }];
      return asking(inputRequired.createMessage({ messages, maxTokens: 10 }), request);
    },
    roots: (_, request) => asking(inputRequired.listRoots(), request),
    async log({ text }, { log }) {
      await log('warning', text, 'fixture');
      return reply('logged');
    },
    primes: () => ({ ...reply([2, 3]), structuredContent: isStateless ? [2, 3] : { result: [2, 3] } }),
    link: () => ({ content: [{ type: 'resource_link', name: 'report', uri: `${name}://unlisted` }] }),
    fail() {
      throw new Error('The disk is full.');
    },
    crash: () => process.exit(3),
  };
  const DEFINITIONS = {
    echo: {
      description: 'Repeats a text like a parrot.',
      annotations: { readOnlyHint: true },
      inputSchema: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    },
    primes: { outputSchema: { type: 'array', items: { type: 'number' } } },
  };

  const hints = { ...(ttl && { ttlMs: Number(ttl) }), ...(scope && { cacheScope: scope }) };
  const message = (text) => ({ messages: [{ role: 'user', content: { type: 'text', text } }] });
  const contents = (uri, text) => ({ contents: [{ uri, text }], ...hints });
  const HANDLERS = {
    'tools/list': () => ({
      tools: [...Object.keys(TOOLS), ...added.tools].map((tool) => ({
        name: tool,
        inputSchema: { type: 'object' },
        ...DEFINITIONS[tool],
      })),
      ...hints,
    }),
    'tools/call': (params, request) => TOOLS[params.name]?.(params.arguments ?? {}, request) ?? reply(params.name),
    'prompts/list': () => ({
      prompts: [
        { name: 'greet', arguments: [{ name: 'who', required: true }] },
        ...['curious', ...added.prompts].map((prompt) => ({ name: prompt })),
      ],
      ...hints,
    }),
    'prompts/get': (params, request) =>
      params.name === 'curious'
        ? asking(form('Topic?'), request, ({ content }) => message(content.answer))
        : message(`Hello ${params.arguments.who}, from ${name}.`),
    'resources/list': () => ({ resources: [status, ...added.resources].map((uri) => ({ uri, name: uri })), ...hints }),
    'resources/templates/list': () => ({
      resourceTemplates: [{ name: 'note', uriTemplate: `${name}://notes/{id}` }],
      ...hints,
    }),
    'resources/read'({ uri }, request) {
      if (uri.endsWith('/missing')) throw new ResourceNotFoundError(uri);
      if (uri.endsWith('/locked')) return asking(form('Key?'), request, ({ content }) => contents(uri, content.answer));
      return contents(uri, `${uri} at version ${version}`);
    },
    'resources/subscribe': ({ uri }) => subscribed.add(uri) && {},
    'resources/unsubscribe': ({ uri }) => subscribed.delete(uri) && {},
    'completion/complete': ({ ref, argument }) => ({
      completion: { values: [`${argument.value} for ${ref.name ?? ref.uri}`] },
    }),
  };

  return () => {
    const changes = { listChanged: true };
    const server = new Server(
      { name, version: '1.0.0', description: 'Speaks one era.' },
      {
        instructions: `Be kind to ${name}.`,
        capabilities: {
          tools: changes,
          prompts: changes,
          resources: { ...changes, subscribe: true },
          completions: {},
          logging: {},
        },
      },
    );
    for (const [method, handle] of Object.entries(HANDLERS))
      server.setRequestHandler(method, ({ params }, { mcpReq }) => handle(params, mcpReq));
    return server;
  };
}
