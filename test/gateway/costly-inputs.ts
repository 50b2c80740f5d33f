import { type GatewayInput, keyed, times } from '../fuzz/gateway-inputs.js';
import { type Call, type Fields, Raw, type ServerScript } from '../fuzz/peers.js';

/** Inputs whose cost could grow faster than their size. `reply` matches the JSON of the response to the last call. */
export interface CostlyInput extends GatewayInput {
  readonly calls: readonly Call[];
  readonly reply: RegExp;
}

const OK = /"result"/;
const TOO_MANY_VALUES = /at most 250000 JSON values/;
const TEXT = { type: 'string' };
const DIGITS = '12345678901234567890';
const LIST_TOOLS = { method: 'tools/list' };
const LIST_TEMPLATES = { method: 'resources/templates/list' };
const LIST_RESOURCES = { method: 'resources/list' };

const object = (properties: Fields, more = {}): Fields => ({ type: 'object', properties, ...more });
const tool = (inputSchema: Fields = object({}), more = {}): Fields => ({ name: 't', inputSchema, ...more });
const call = (args: unknown, name = 't'): Call => ({ method: 'tools/call', params: { name, arguments: args } });
const read = (uri: string): Call => ({ method: 'resources/read', params: { uri } });
const templates = (count: number, make: (index: number) => string): ServerScript => ({
  resourceTemplates: times(count, (index) => ({ name: 'r', uriTemplate: make(index) })),
});
const referring = (count: number): Fields =>
  object(keyed(count, { $ref: '#/$defs/d' }), { $defs: { d: object(keyed(count, TEXT)) } });

const input = (
  servers: ServerScript | ServerScript[],
  calls: Call[],
  reply: RegExp,
  capabilities = {},
): CostlyInput => ({
  servers: [servers].flat(),
  client: { era: 'handshake', transport: 'http', capabilities },
  calls,
  reply,
});
const sending = (value: unknown, reply: RegExp, schema: Fields = {}): CostlyInput =>
  input({ tools: [tool(object({ v: schema }))] }, [call({ v: value })], reply);
const listing = (outputSchema: Fields, reply: RegExp): CostlyInput =>
  input({ tools: [tool(object({}), { outputSchema })] }, [LIST_TOOLS], reply);
const asking = (properties: Fields, reply: RegExp): CostlyInput => {
  const asks = { method: 'elicitation/create', params: { message: '?', requestedSchema: object(properties) } };
  return input({ tools: [tool()], asks }, [call({})], reply, { elicitation: {} });
};
const LISTED = /"outputSchema"/;
const LEFT_OUT = /^(?!.*"outputSchema").*"name":"t"/;

export const COSTLY_INPUTS: Record<string, () => CostlyInput> = {
  'an integer of 3 million digits': () => sending(new Raw('9'.repeat(3e6)), TOO_MANY_VALUES),
  'an integer of 15 million digits': () => sending(new Raw('9'.repeat(15e6)), TOO_MANY_VALUES),
  'a thousand integers of 10,000 digits': () =>
    sending(
      times(1000, () => new Raw('9'.repeat(1e4))),
      TOO_MANY_VALUES,
    ),
  'as many long integers as are allowed': () =>
    sending(
      times(49, () => new Raw('9'.repeat(1e4))),
      OK,
      { items: { multipleOf: 3 } },
    ),
  'as many large integers as are allowed': () =>
    sending(
      times(30_000, () => new Raw(DIGITS)),
      OK,
      { items: { type: 'integer' } },
    ),
  'strings of digits for integers': () =>
    sending(
      times(1000, () => '9'.repeat(1e4)),
      /must be integer/,
      { items: { type: 'integer' } },
    ),
  'a string full of integers': () => sending(`${DIGITS},`.repeat(700_000), OK),
  'a string full of quotes': () => sending('"'.repeat(4e6), OK),
  'a huge exponent': () => sending(new Raw(`1e${'9'.repeat(1e5)}`), /Infinity/),
  '15 MB of empty objects': () => sending(new Raw(`[${'{},'.repeat(5e6)}0]`), TOO_MANY_VALUES),
  '15 MB of nested lists': () => sending(new Raw('['.repeat(7e6) + ']'.repeat(7e6)), TOO_MANY_VALUES),
  'a list that is 249,000 deep': () => sending(new Raw('['.repeat(249_000) + ']'.repeat(249_000)), /too deeply/),
  'as many keys as are allowed': () => sending(keyed(24_000, 1), OK, { additionalProperties: { type: 'number' } }),
  'as many rows as are allowed': () =>
    sending(
      times(35_000, (id) => ({ id, a: 'b', c: true })),
      OK,
      { items: object({ a: TEXT }) },
    ),
  'as many shapes as are allowed': () =>
    sending(
      times(22_000, (index) => ({ [`k${index}`]: 1 })),
      OK,
    ),
  'as many empty objects as are allowed': () =>
    sending(
      times(124_000, () => ({})),
      OK,
    ),
  'keys that are too long to hash': () =>
    sending(new Raw(`{${times(900, (index) => `"${String(index).padStart(17_000)}":1`).join()}}`), TOO_MANY_VALUES),
  'digits under wide unions': () =>
    sending(
      times(20_000, () => ({ a: DIGITS })),
      OK,
      { items: { anyOf: times(250, () => object({ a: TEXT })) } },
    ),
  'digits under a long allOf': () => sending(DIGITS, OK, { allOf: times(20_000, () => ({ title: 'a' })) }),

  'an outputSchema with 90 references to 90 fields': () => listing(referring(90), LISTED),
  'an outputSchema with 900 references to 900 fields': () => listing(referring(900), LEFT_OUT),
  'an outputSchema with a chain of 10,000 references': () =>
    listing(
      object(
        { a: { $ref: '#/$defs/0' } },
        { $defs: { ...(times(1e4, (index) => ({ $ref: `#/$defs/${index + 1}` })) as object) } },
      ),
      LEFT_OUT,
    ),
  'an outputSchema with 5,000 Unicode patterns': () =>
    listing(
      { type: 'object', allOf: times(5000, (index) => ({ pattern: `${'\\p{L}'.repeat(50)}${index}` })) },
      LEFT_OUT,
    ),
  '500 tools with a medium outputSchema': () =>
    input(
      { tools: times(500, (index) => tool(object({}), { name: `t${index}`, outputSchema: referring(30) })) },
      [LIST_TOOLS],
      LISTED,
    ),
  'a result for 900 references to 900 fields': () =>
    input(
      { tools: [tool(object({}), { outputSchema: referring(900) })], result: { structuredContent: { k1: { k2: 3 } } } },
      [call({})],
      /k1.k2.{2} must be string/,
    ),
  'a tool with 20,000 properties': () =>
    input(
      { tools: [tool(object(keyed(20_000, TEXT)))] },
      [LIST_TOOLS, call({ k1: 'a' }), call({ k1: 1 })],
      /must be string/,
    ),
  'a tool with 60,000 properties': () =>
    input({ tools: [tool(object(keyed(60_000, TEXT)))] }, [LIST_TOOLS, call({})], /100000 JSON values/),
  'a tool with 90,000 malformed icons': () =>
    input({ tools: [tool(object({}), { icons: times(90_000, () => ({})) })] }, [LIST_TOOLS], OK),
  'a form with 3,000 fields': () => asking(keyed(3000, { type: 'boolean' }), OK),
  'a form with 30,000 malformed fields': () => asking(keyed(30_000, {}), OK),
  'a field with 9,000 malformed choices': () =>
    asking({ a: { type: 'array', items: { anyOf: times(9000, () => ({})) } } }, OK),
  'a sampling message with 9,000 malformed blocks': () => {
    const params = {
      maxTokens: 1,
      messages: [{ role: 'user', content: [{ type: 'tool_result', content: times(9000, () => ({})) }] }],
    };
    return input({ tools: [tool()], asks: { method: 'sampling/createMessage', params } }, [call({})], OK, {
      sampling: {},
    });
  },
  '10,000 tools whose names need a hash': () =>
    input({ tools: times(10_000, (index) => tool(object({ a: TEXT }), { name: `é${index}` })) }, [LIST_TOOLS], OK),
  '3,000 tools that only views may call': () => {
    const tools = times(6000, (index) =>
      tool(object({}), { name: `t${index}`, _meta: { ui: { visibility: [index % 2 ? 'app' : 'model'] } } }),
    );
    return input({ tools }, [LIST_TOOLS], OK, {
      extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } },
    });
  },
  'a huge name among 10,000 long ones': () =>
    input(
      { tools: times(10_000, (index) => tool(object({}), { name: String(index).padStart(64, 'a') })) },
      [call({}, 'a'.repeat(1e7))],
      /No server offers/,
    ),

  'a template that is a large integer': () =>
    input(
      { resourceTemplates: [{ name: 'r', uriTemplate: new Raw(DIGITS) }] },
      [LIST_TEMPLATES, read('x://a')],
      /not found/,
    ),
  'a 4 KB template and a 15 KB URI': () =>
    input(
      templates(1, () => `x://{a}${'a'.repeat(4000)}b{c}`),
      [LIST_TEMPLATES, read(`x://${'a'.repeat(15_000)}`)],
      /not found/,
    ),
  'a 16 KB template and a 150 KB URI that it matches': () =>
    input(
      templates(1, () => `x://{a}${'a'.repeat(8000)}b${'a'.repeat(8000)}{c}`),
      [LIST_TEMPLATES, read(`x://${'a'.repeat(150_000)}b${'a'.repeat(8000)}`)],
      OK,
    ),
  'a 40 KB template and a 150 KB URI': () =>
    input(
      templates(1, () => `x://{a}${'a'.repeat(40_000)}b{c}`),
      [LIST_TEMPLATES, read(`x://${'a'.repeat(150_000)}`)],
      /not found/,
    ),
  '5,000 templates and a 150 KB URI': () =>
    input(
      templates(5000, (index) => `x://{a}b${index}{c}`),
      [LIST_TEMPLATES, read(`x://${'a'.repeat(150_000)}`)],
      /takes too long/,
    ),
  '10,000 templates of two servers': () =>
    input(
      ['a', 'b'].map((end) => templates(10_000, (index) => `x://{a}${index}${end}`)),
      [LIST_TEMPLATES],
      OK,
    ),
  '5,000 templates and 5,000 resources and links': () => {
    const resources = times(5000, (index) => ({ type: 'resource_link', name: 'r', uri: `x://${index}` }));
    const content = resources.map((link) => ({ ...link, uri: `${link.uri}/` }));
    const servers = [
      templates(5000, (index) => `x://{a}b${index}{c}`),
      { tools: [tool()], resources, result: { content } },
    ];
    return input(servers, [LIST_TEMPLATES, LIST_RESOURCES, call({})], OK);
  },
};
