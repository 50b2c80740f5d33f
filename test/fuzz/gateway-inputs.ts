import fc from 'fast-check';
import type { CappedGateway } from './capped-gateway.js';
import type { Usage } from './gateway-process.js';
import {
  type Call,
  type Client,
  type ClientKind,
  connectClient,
  type Fields,
  Raw,
  type ServerScript,
  startServer,
  write,
} from './peers.js';
import { names, schemas } from './schemas.js';

// What a gateway's servers list and its clients ask. A cost that grows faster than its input shows only at some size, so
// the parts are small patterns that are repeated or nested up to thousands of times.

export const times = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));
export const keyed = (count: number, value: unknown): Fields =>
  Object.fromEntries(times(count, (index) => [`k${index}`, value]));

const rarely = <T>(rare: fc.Arbitrary<T>, usual: fc.Arbitrary<T>, weight = 5): fc.Arbitrary<T> =>
  fc.oneof({ arbitrary: usual, weight }, { arbitrary: rare, weight: 1 });
const sizes = fc.constantFrom(2, 30, 300, 3000, 15_000);
const smallSizes = fc.constantFrom(2, 30, 150);

const longTexts = fc
  .tuple(
    fc.constantFrom('', 'x://', 'mcp://patchbay/one/'),
    fc.constantFrom('a', 'a/', '{a}a', '_', ' ', '9', '\\"', '%', '{', '😀'),
    sizes,
    fc.constantFrom('', 'b', '{a}b'),
  )
  .map(([start, unit, count, end]) => start + unit.repeat(count) + end);
const texts = rarely(
  longTexts,
  fc.oneof(names, fc.constantFrom('12345678901234567890', `${'a'.repeat(40)}b`, '[1]', 'x://a')),
);

const SHAPES: ((size: number, part: unknown) => unknown)[] = [
  (size, part) => times(size, () => part),
  (size, part) => keyed(size, part),
  (size) => new Raw('['.repeat(size) + ']'.repeat(size)),
  (size) => new Raw(`${'{"a":'.repeat(size)}1${'}'.repeat(size)}`),
  (size) => new Raw('9'.repeat(size)),
  (size) => new Raw(`1e${'9'.repeat(size)}`),
  (size) => new Raw(`[${times(size, () => '12345678901234567890').join()}]`),
  (size, part) => JSON.stringify(times(size, () => part)),
];
const smallValues = fc.oneof(
  names,
  fc.constantFrom<unknown>(null, true, 0, -1.5, {}, [], { a: null }, '12345678901234567890'),
);
const largeValues = fc
  .tuple(fc.constantFrom(...SHAPES), sizes, smallValues)
  .map(([shape, size, part]) => shape(size, part));
const values: fc.Arbitrary<unknown> = rarely(
  largeValues,
  fc.oneof(texts, smallValues, fc.jsonValue({ maxDepth: 2 })),
  3,
);
const objects = fc.array(fc.tuple(names, values), { maxLength: 3 }).map((pairs): Fields => Object.fromEntries(pairs));

/** An object with these members, each of which is sometimes any value. The `optional` ones are mostly left out. */
function sloppy(
  members: Record<string, fc.Arbitrary<unknown>>,
  optional: Record<string, fc.Arbitrary<unknown>> = {},
): fc.Arbitrary<Fields> {
  const entries = [
    ...Object.entries(members).map(([name, usual]) => [name, rarely(values, usual, 15)] as const),
    ...Object.entries(optional).map(
      ([name, usual]) => [name, rarely(rarely(values, usual, 2), fc.constant(undefined), 4)] as const,
    ),
  ];
  return fc.record(Object.fromEntries(entries));
}

const GROWTHS: ((size: number, part: Fields) => Fields)[] = [
  (size, part) => ({ properties: keyed(size * 5, part) }),
  (size, part) => ({ properties: keyed(size, { $ref: '#/$defs/d' }), $defs: { d: { properties: keyed(size, part) } } }),
  (size, part) => ({ properties: { a: { items: { anyOf: times(size, () => part) } } } }),
  (size, part) => ({ additionalProperties: { allOf: times(size, () => part) } }),
  (size, part) => times(size, () => 0).reduce((inner: Fields) => ({ properties: { a: inner } }), part),
  (size, part) => ({
    additionalProperties: { $ref: '#/$defs/0' },
    $defs: {
      ...Object.fromEntries(
        times(size, (index) => [index, { allOf: times(2, () => ({ $ref: `#/$defs/${index + 1}` })) }]),
      ),
      [size]: part,
    },
  }),
];
const toolSchemas = rarely(
  fc.tuple(fc.constantFrom(...GROWTHS), smallSizes, schemas).map(([grow, size, part]) => grow(size, part)),
  fc.oneof(
    schemas,
    schemas.map((part): Fields => ({ additionalProperties: part })),
  ),
  3,
).map((schema) => ({ ...schema, type: 'object' }));

const itemNames = rarely(texts, fc.constantFrom('t', 't', 'u'));
const uris = rarely(
  longTexts,
  fc.constantFrom('x://a', 'x://a/b', 'ui://v', 'https://x.invalid/', 'mcp://patchbay/two/x://a'),
  3,
);
const templates = rarely(longTexts, fc.constantFrom('x://{a}', '{a}', 'x://{a}/{b}', 'x://{a}b{c}'), 3);
const described = {
  title: texts,
  description: texts,
  annotations: objects,
  icons: values,
  _meta: fc.oneof(objects, fc.record({ ui: fc.record({ resourceUri: uris }) })),
};

/** A few items, and sometimes many numbered copies of a small one. */
function listOf(items: fc.Arbitrary<Fields>, key: string): fc.Arbitrary<unknown> {
  const withCopies = ([list, count]: [Fields[], number]): Fields[] => {
    const [first = {}] = list;
    const copies = Math.min(count, Math.floor(300_000 / write(first).length));
    return [
      ...list,
      ...times(copies, (index) => ({ ...first, [key]: `${write(first[key] ?? '').slice(1, -1)}${index}` })),
    ];
  };
  return rarely(
    values,
    fc.tuple(fc.array(items, { minLength: 1, maxLength: 3 }), rarely(sizes, fc.constant(0))).map(withCopies),
    30,
  );
}

const blocks = sloppy(
  { type: fc.constantFrom('text', 'resource_link', 'image'), text: texts, uri: uris, data: texts, mimeType: texts },
  described,
);
const forms = sloppy({ message: texts, requestedSchema: toolSchemas });

const servers: fc.Arbitrary<ServerScript> = fc.record({
  tools: listOf(
    sloppy({ name: itemNames, inputSchema: toolSchemas }, { ...described, outputSchema: toolSchemas }),
    'name',
  ),
  prompts: listOf(
    sloppy({ name: itemNames }, { ...described, arguments: listOf(sloppy({ name: names }), 'name') }),
    'name',
  ),
  resources: listOf(sloppy({ name: texts, uri: uris }, described), 'uri'),
  resourceTemplates: listOf(sloppy({ name: texts, uriTemplate: templates }, described), 'uriTemplate'),
  result: sloppy(
    { content: listOf(blocks, 'uri'), structuredContent: objects, contents: listOf(blocks, 'uri') },
    { _meta: objects },
  ),
  asks: rarely<Fields | undefined>(
    fc.record({ method: fc.constantFrom('elicitation/create', 'sampling/createMessage'), params: forms }),
    fc.constant(undefined),
  ),
});

const calling = (methods: string, members: Record<string, fc.Arbitrary<unknown>>, optional = {}): fc.Arbitrary<Call> =>
  fc.record({
    method: fc.constantFrom(...methods.split(' ')),
    params: sloppy(members, { _meta: objects, ...optional }),
  });
const toolCalls = calling(
  'tools/call',
  { name: itemNames, arguments: objects },
  { task: objects, requestState: texts, inputResponses: objects },
);

const calls = fc.oneof(
  { arbitrary: toolCalls, weight: 5 },
  {
    arbitrary: calling(
      'tools/list tools/list prompts/list resources/list resources/templates/list',
      {},
      { cursor: texts },
    ),
    weight: 5,
  },
  calling('tools/call', {
    name: fc.constantFrom('search_mcp_tools', 'list_mcp_servers'),
    arguments: fc.record({ query: texts }),
  }),
  calling('prompts/get', { name: itemNames, arguments: objects }),
  calling('resources/read resources/read resources/subscribe resources/unsubscribe', { uri: uris }),
  calling('completion/complete', {
    ref: sloppy({ type: fc.constantFrom('ref/prompt', 'ref/resource'), name: itemNames, uri: templates }),
    argument: objects,
  }),
  calling('subscriptions/listen', {
    notifications: sloppy({ resourceSubscriptions: fc.array(uris, { maxLength: 3 }) }),
  }),
  calling('ping server/discover logging/setLevel tasks/get tasks/list tasks/cancel skills/list other/method', {
    level: texts,
    taskId: texts,
  }),
);

const CAPABILITIES = [
  {},
  { elicitation: {}, sampling: {} },
  { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } } },
];

export interface GatewayInput {
  readonly servers: readonly ServerScript[];
  readonly client: ClientKind;
  readonly search?: boolean;
}

const inputs = fc.record({
  servers: fc.array(servers, { minLength: 1, maxLength: 2 }),
  client: fc.record({
    era: fc.constantFrom('handshake', 'stateless'),
    transport: fc.constantFrom('http', 'streams'),
    capabilities: fc.constantFrom<Fields>(...CAPABILITIES),
  }),
  search: rarely(fc.constant(true), fc.constant(false)),
  messages: fc.array(rarely(fc.array(calls, { minLength: 2, maxLength: 20 }), fc.tuple(calls)), {
    minLength: 6,
    maxLength: 12,
  }),
  noise: fc.oneof(
    values,
    sloppy(
      { jsonrpc: fc.constant('2.0'), id: values, method: texts, params: objects },
      { result: values, error: values },
    ),
  ),
  cutAt: rarely(fc.nat(100), fc.constant(Infinity)),
});

/** Starts the servers and a client, and lets `act` use them within the gateway's caps. */
export async function play(
  gateway: CappedGateway,
  input: GatewayInput,
  act: (client: Client) => Promise<unknown>,
): Promise<Usage> {
  const started = await Promise.all(input.servers.map(startServer));
  const urls = Object.fromEntries(started.map(({ url }, index) => [['one', 'two'][index]!, url]));
  const withClient = async (): Promise<void> => {
    const client = await connectClient(gateway.ports, input.client);
    await act(client).finally(() => client.close());
  };
  return gateway.run(urls, withClient, input.search).finally(() => started.forEach(({ stop }) => stop()));
}

/** Plays the input of one seed. Every request must be answered, and the gateway must then serve another client. */
export function playSeed(gateway: CappedGateway, seed: number): Promise<Usage> {
  const input = fc.sample(inputs, { seed, numRuns: 1, unbiased: true })[0]!;
  return play(gateway, input, async (client) => {
    for (const message of input.messages) {
      const replies = await client.send(message);
      if (replies.length === 0) throw new Error(`No response to ${message[0]?.method}.`);
      const fault = replies.find(({ error }) => /Internal error|not shown/.test(error?.message ?? ''));
      if (fault) throw new Error(`${message.map(({ method }) => method).join()}: ${fault.error?.message}`);
    }
    await client.sendText(write(input.noise).slice(0, input.cutAt));
    const other = await connectClient(gateway.ports, { era: 'handshake', transport: 'http' });
    const [pong] = await other.send([{ method: 'ping' }]);
    if (!pong?.result) throw new Error('The next client was not served.');
  });
}
