import { setTimeout as sleep } from 'node:timers/promises';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { InMemoryTransportPlugin } from 'mcp-patchbay';
import { DEFAULT_LIMITS, NotDeliveredError, stringifyExactly } from 'mcp-patchbay/plugin';
import { checkTransportPlugin } from 'mcp-patchbay/testing';
import { describe, expect, test, vi } from 'vitest';
import { SCRIPTED_RULES } from '../../src/testing/checkers/scripted-rules.js';
import { FIRST_TRANSPORT_RULE, optionalRules, TRANSPORT_RULES } from '../../src/testing/checkers/transport-rules.js';

// The checks mostly wait.
vi.setConfig({ maxConcurrency: 100 });

/** Each hook gets the connection: `inner` is a sound transport, `outer` the one under test, and `shared` the plugin's. */
const SOUND = {
  context: (context) => context,
  create() {},
  start: ({ inner }) => inner.start(),
  send: ({ inner }, message) => inner.send(message),
  deliver: ({ outer }, message) => outer.onmessage(message),
  close: ({ inner }) => inner.close(),
  closed: ({ outer }) => outer.onclose(),
};

function pluginWith(fault) {
  const [hooks, shared] = [{ ...SOUND, ...fault }, {}];
  const create = async (config, context) => {
    const inner = await new InMemoryTransportPlugin().create(config, hooks.context(context));
    const outer = {
      start: () => hooks.start(link),
      send: (message) => hooks.send(link, message),
      close: () => hooks.close(link),
    };
    const link = { inner, outer, shared };
    inner.onmessage = (message) => hooks.deliver(link, message);
    inner.onclose = () => hooks.closed(link);
    return (await hooks.create(link)) ?? outer;
  };
  return { type: 'broken', create };
}

const isRequest = (message) => message.method !== undefined && message.id !== undefined;
const isNotification = (message) => message.id === undefined;
/** `change` returns the message to pass on, or nothing to drop it. */
const inward = (change) => ({
  deliver: ({ outer }, message) => (message = change(message)) && outer.onmessage(message),
});
const outward = (change) => ({
  send: async ({ inner }, message) => (message = change(message)) && inner.send(message),
});
const asText = (change) => (message) => JSON.parse(change(stringifyExactly(message)));
const without = (member) => asText((json) => json.replaceAll(`"${member}":`, '"lost":'));
const only = (applies, change) => (message) => (applies(message) ? change(message) : message);
const dropping = (applies) => only(applies, () => undefined);
const numericId = only(
  ({ id }) => /^\d+$/.test(id),
  (message) => ({ ...message, id: Number(message.id) }),
);
const hasError = ({ error }) => error;

/** Only says that it has closed. */
const pretendsToClose = {
  send: async (link, message) => (link.isClosed ? Promise.reject(new Error('Closed')) : link.inner.send(message)),
  async close(link) {
    if (!link.isClosed) link.outer.onclose();
    link.isClosed = true;
  },
  closed() {},
};

/** A `send` that lasts until the response, as a POST does. */
const awaitsResponse = (errorOnClose) => ({
  create: (link) => void (link.open = new Map()),
  send: ({ inner, open }, message) =>
    isRequest(message)
      ? new Promise((resolve, reject) => [open.set(message.id, { resolve, reject }), inner.send(message).catch(reject)])
      : inner.send(message),
  deliver: ({ outer, open }, message) => [outer.onmessage(message), message.method || open.get(message.id)?.resolve()],
  closed: ({ outer, open }) => [open.forEach(({ reject }) => reject(errorOnClose)), outer.onclose()],
});

/** The faults that the plain call catches, under the rule that catches them. */
const PLAIN = {
  'It connects and carries a request': {
    'is no transport': { create: () => ({}) },
    'fails in create()': { create: () => Promise.reject(new Error('No licence')) },
    'delivers nothing': { deliver() {} },
    'delivers text': inward(JSON.stringify),
    'returns no promise from send()': { send: ({ inner }, message) => void inner.send(message) },
    'reads onmessage in create()': { create: ({ inner, outer }) => void (inner.onmessage = outer.onmessage) },
    'turns numeric ids into strings': inward((message) => ({ ...message, id: String(message.id) })),
    'strips params': outward((message) => ({ ...message, params: undefined })),
    'empties results': inward((message) => ({ ...message, result: {} })),
  },
  'Text arrives unchanged': {
    'reads ASCII': inward(asText((json) => json.replace('é', '?'))),
    'writes Latin-1': outward(asText((json) => Buffer.from(json).toString('latin1'))),
  },
  'An id of digits stays a string': { 'turns string ids into numbers': inward(numericId) },
  'U+2028 does not end a message, as it does in node:readline': {
    'splits there': inward(dropping(({ id }) => id === '\u2028')),
  },
  'A message that takes many reads arrives whole': {
    'decodes each chunk alone': inward(
      asText((json) =>
        [[0, 65_536], [65_536, 65_537], [65_537]].map((at) => Buffer.from(json).subarray(...at)).join(''),
      ),
    ),
    'drops a long message': outward(dropping((message) => stringifyExactly(message).length > 16_384)),
  },
  'Requests sent together are each answered once': {
    'delivers twice': { deliver: ({ outer }, message) => [outer.onmessage(message), outer.onmessage(message)] },
    'refuses a send during another': {
      async send(link, message) {
        if (link.isBusy) throw new Error('Busy');
        link.isBusy = true;
        await link.inner.send(message).finally(() => (link.isBusy = false));
      },
    },
  },
  'An error response is a message like any other': {
    'drops it': inward(dropping(hasError)),
    'turns it into a result': inward(only(hasError, ({ id, error }) => ({ jsonrpc: '2.0', id, result: error }))),
    'turns it into text': inward(only(hasError, (message) => ({ ...message, error: message.error.message }))),
    'gives it to onerror': {
      deliver: ({ outer }, message) => (message.error ? outer.onerror(message.error) : outer.onmessage(message)),
    },
  },
  'send() leaves its message as it was': {
    'stamps it': outward((message) => Object.assign(message, { params: { ...message.params, stamp: 1 } })),
  },
  'onclose is not called while the connection is open': {
    'calls it after an error': {
      deliver: ({ outer }, message) => [outer.onmessage(message), message.error && outer.onclose()],
    },
  },
  'close() calls onclose once, and may be repeated': {
    'never calls it': { closed() {} },
    'calls it twice': { close: ({ inner, outer }) => inner.close().then(() => outer.onclose()) },
  },
  'send() rejects after close()': {
    'swallows failures': { send: ({ inner }, message) => inner.send(message).catch(() => {}) },
    'answers pings itself': {
      send: async ({ inner, outer }, { id, ...message }) =>
        message.method === 'ping' ? outer.onmessage({ id, result: {} }) : inner.send({ ...message, id }),
    },
    'drops notifications': outward(dropping(isNotification)),
    'drops responses': outward(dropping(({ method }) => !method)),
  },
  'Nothing arrives after onclose': { 'leaves its connection open': pretendsToClose },
  'close() works before start()': {
    'closes a socket that it does not have': {
      start: (link) => (link.socket = link.inner).start(),
      close: async ({ socket }) => socket.close(),
    },
  },
  'close() works while start() is under way': {
    'leaves start() waiting': {
      start: (link) => sleep(1).then(() => (link.isClosed ? new Promise(() => {}) : link.inner.start())),
      close: (link) => Object.assign(link, { isClosed: true }).inner.close(),
    },
  },
  'create() gives a new, working transport for a reconnect': {
    'returns the same one': { create: ({ outer, shared }) => (shared.first ??= outer) },
  },
  'One transport does not disturb another': {
    "closes the plugin's latest socket": {
      start: ({ inner, shared }) => (shared.socket = inner).start(),
      close: async ({ shared }) => shared.socket?.close(),
    },
    'delivers to the latest transport': {
      create: ({ outer, shared }) => void (shared.latest = outer),
      deliver: ({ shared }, message) => shared.latest.onmessage(message),
    },
  },
};

/** The faults that need the options. */
const SERVED = {
  'A message over limits.maxMessageBytes is refused': {
    'ignores the limit': { context: (context) => ({ ...context, limits: DEFAULT_LIMITS }) },
  },
  'Requests reach the server unchanged': {
    'strips _meta': outward(without('_meta')),
    'answers pings itself while it is open': {
      send: async (link, { id, ...message }) =>
        message.method === 'ping' ? link.outer.onmessage({ id, result: {} }) : link.inner.send({ ...message, id }),
    },
  },
  'Notifications reach the server unchanged': {
    'strips their params': outward(only(isNotification, (message) => ({ ...message, params: undefined }))),
  },
  'A cancellation reaches the server': {
    'keeps it to itself': outward(dropping(({ method }) => method === 'notifications/cancelled')),
  },
  'Messages reach the server once each, and in order': {
    'sends notifications twice': {
      send: ({ inner }, message) => inner.send(message).then(() => isNotification(message) && inner.send(message)),
    },
  },
  'A result arrives unchanged': {
    'strips _meta': inward(without('_meta')),
    'drops nulls': inward((message) => JSON.parse(stringifyExactly(message), (_, value) => value ?? undefined)),
  },
  'A large result arrives whole': {
    'truncates it': inward(
      only(
        ({ result }) => result?.text,
        (m) => ({ ...m, result: { ...m.result, text: m.result.text.slice(0, 65_536) } }),
      ),
    ),
  },
  'An error arrives with its code, message and data': {
    'strips its data': inward(only(hasError, without('data'))),
    'turns it into an empty result': inward(only(hasError, ({ id }) => ({ jsonrpc: '2.0', id, result: {} }))),
  },
  "The server's notifications arrive unchanged": {
    'drops them': inward(dropping(isNotification)),
    'strips their params': inward(only(isNotification, without('params'))),
  },
  'A notification arrives while no request is open': {
    'reads only while it waits for a response': {
      send: (link, message) => [(link.isWaiting ||= isRequest(message)), link.inner.send(message)][1],
      deliver(link, message) {
        if (link.isWaiting || !message.method) link.outer.onmessage(message);
        if (!message.method) link.isWaiting = false;
      },
    },
  },
  "The server's requests arrive, and their responses go back": {
    'drops the requests': inward(dropping(isRequest)),
    'takes the id 0 for none': inward(only(isRequest, (message) => ({ ...message, id: message.id || undefined }))),
    'turns their ids into numbers': inward(only(isRequest, numericId)),
    'drops error responses': outward(dropping(hasError)),
  },
  "The server's messages arrive once each, and in order": {
    'lets a response overtake progress': {
      deliver: ({ outer }, message) =>
        message.method ? setImmediate(() => outer.onmessage(message)) : outer.onmessage(message),
    },
  },
  'A slow request does not hold up another': {
    'sends one request at a time': {
      ...awaitsResponse(new Error('Closed')),
      send(link, message) {
        const send = () => awaitsResponse().send(link, message);
        return isRequest(message) ? (link.queue = Promise.resolve(link.queue).then(send)) : send();
      },
    },
  },
  'Two open transports each get their own answers': {
    'delivers to the one that started last': {
      start: ({ inner, outer, shared }) => (shared.latest = outer) && inner.start(),
      deliver: ({ shared }, message) => shared.latest.onmessage(message),
    },
  },
  'A request that reached the server is not called undelivered or sent again': {
    'rejects open requests with NotDeliveredError': awaitsResponse(new NotDeliveredError('Closed')),
  },
  'A request fails when the server closes the connection': {
    'reports only its own close': {
      close: (link) => Object.assign(link, { isClosing: true }).inner.close(),
      closed: (link) => link.isClosing && link.outer.onclose(),
    },
  },
  'A transport that is closed as it starts stays closed': {
    'has no socket to close yet': {
      start: (link) => sleep(1).then(() => Object.assign(link, { hasSocket: true }).inner.start()),
      close: async (link) => link.hasSocket && link.inner.close(),
    },
  },
  'close() ends the connection at the server': {
    'only stops listening': {
      ...pretendsToClose,
      deliver: (link, message) => link.isClosed || link.outer.onmessage(message),
    },
  },
  'Large integers stay exact': { 'reads with JSON.parse': inward((message) => JSON.parse(JSON.stringify(message))) },
  'A lost connection is reported': {
    'ignores the loss': { closed() {}, send: ({ inner }, message) => inner.send(message).catch(() => {}) },
  },
};

const checkPlainly = (fault, timeout) =>
  checkTransportPlugin(
    pluginWith(fault),
    { server: () => new McpServer({ name: 'empty', version: '1' }) },
    { timeout },
  );

function checkWithOptions(fault, timeout) {
  let server, latest;
  const config = { server: { connect: (transport) => server.connect((latest = transport)) } };
  const options = {
    serve: (given) => (server = given),
    dropConnection: () => latest.close(),
    echoTool: 'echo',
    timeout,
  };
  return checkTransportPlugin(pluginWith(fault), config, options);
}

test('every rule has a broken transport', () => {
  expect(Object.keys(PLAIN)).toEqual([FIRST_TRANSPORT_RULE, ...Object.keys(TRANSPORT_RULES)]);
  expect(Object.keys(SERVED)).toEqual(Object.keys({ ...SCRIPTED_RULES, ...optionalRules('echo', () => {}) }));
});

describe.concurrent.each([
  ['the plain call', checkPlainly, PLAIN],
  ['a call with every option', checkWithOptions, SERVED],
])('%s', (_, check, table) => {
  const cases = Object.entries(table).flatMap(([rule, faults]) =>
    Object.entries(faults).map((each) => [rule, ...each]),
  );

  test.each(cases)('%s: fails a transport that %s', async (rule, _name, fault) => {
    await expect(check(fault, 400)).rejects.toThrow(`\n- ${String(rule)}: `);
  });

  test.each([
    ['has no fault', {}],
    ['connects in create()', { create: ({ inner }) => inner.start(), start: async () => {} }],
    ['resolves send() with the response', awaitsResponse(new Error('Closed'))],
    [
      'adds to _meta',
      outward(only(isRequest, (m) => ({ ...m, params: { ...m.params, _meta: { ...m.params?._meta, a: 1 } } }))),
    ],
    ['has a server that ends a line at U+2028', outward(dropping(({ params }) => params?._meta?.text === '\u2028'))],
  ])('passes a transport that %s', async (_name, variation) => {
    await expect(check(variation, 20_000)).resolves.toBeUndefined();
  });
});
