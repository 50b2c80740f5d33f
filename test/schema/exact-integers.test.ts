import { describe, expect, it } from 'vitest';
import { testManager } from '../support/manager.js';
import { text, tool } from '../support/puppet.js';
import { raw, startRawPuppet } from './raw-integers.js';
import { OK, outcomeOf, taking } from './support.js';

const DIGITS = '1234567890123456789';
const ID = BigInt(DIGITS);
const id = raw(DIGITS);

async function connected(puppetOptions, managerOptions) {
  const puppet = await startRawPuppet(puppetOptions);
  const manager = testManager(managerOptions);
  await manager.connectServer('s', puppet.config());
  const lastCall = () => puppet.lines.findLast((line) => line.includes('tools/call'));
  return { puppet, manager, lastCall };
}

const giving = (structuredContent, outputSchema) => ({
  tools: [tool('t', { outputSchema })],
  answers: { 'tools/call': () => ({ ...text('done'), structuredContent }) },
});

describe.each([
  ['by default', false, DIGITS],
  ['with bigIntegers', true, ID],
])('%s', (_, bigIntegers, expected) => {
  it.each(['handshake', 'stateless'])('a result of the %s era keeps its digits and passes its schema', async (era) => {
    const schema = taking({ id: { type: 'integer', const: id }, name: { type: 'string' }, small: { type: 'integer' } });
    const given = giving({ id, name: DIGITS, small: 7, list: [raw(`-${DIGITS}`), 0.5] }, schema);
    const { manager } = await connected({ ...given, era }, { bigIntegers });
    const whole = { id: expected, name: DIGITS, small: 7, list: [bigIntegers ? -ID : `-${DIGITS}`, 0.5] };
    expect((await manager.executeTool('t')).structuredContent).toEqual(whole);
    const stored = JSON.stringify(await manager.startTask('t'));
    expect((await (await manager.resumeTask(stored)).result()).structuredContent).toEqual(whole);
    const exact = await manager.resumeTask(stored, { bigIntegers: true });
    expect((await exact.result()).structuredContent).toMatchObject({ id: ID, name: DIGITS });
  });

  it('reads, prompts, plain requests and errors keep their digits', async () => {
    const answers = {
      'resources/read': () => ({ contents: [], _meta: { id } }),
      'prompts/get': () => ({ messages: [], _meta: { id } }),
      'acme/get': () => ({ id }),
      'tools/call': () => Promise.reject({ code: -32000, message: 'No.', data: { id } }),
    };
    const { manager } = await connected({ answers, prompts: [{ name: 'p' }] }, { bigIntegers });
    expect([
      (await manager.readResource('a://b', { server: 's' }))._meta,
      (await manager.getPrompt('p'))._meta,
      await manager.request('s', 'acme/get'),
      await manager.executeTool('echo').catch((error) => error.cause.data),
    ]).toEqual(Array(4).fill({ id: expected }));
  });

  it('a definition keeps its digits', async () => {
    const inputSchema = taking({ id: { enum: [id], default: id, maximum: id } });
    const { manager } = await connected({ tools: [tool('t', { inputSchema })] }, { bigIntegers });
    const shown = [
      (await manager.getAllTools()).t,
      (await manager.getClient('s').listTools())[0],
      (await manager.searchTools('t'))[0].tool,
    ];
    expect(shown.map((each) => each.inputSchema.properties.id)).toEqual(
      Array(3).fill({ enum: [expected], default: expected, maximum: expected }),
    );
  });
});

it.each([
  ['a real string for an integer', DIGITS, { type: 'integer' }, 'must be integer'],
  ['an integer for a string', id, { type: 'string' }, 'must be string'],
  ['a neighbour', id, { const: raw(ID + 1n) }, `(${ID + 1n})`],
])('refuses a result with %s', async (_, value, schema, problem) => {
  const { manager } = await connected(giving({ value }, taking({ value: schema })));
  expect(await outcomeOf(manager.executeTool('t'))).toContain(problem);
});

it('gives the digits in a result that is bare, or nested 10,000 deep', async () => {
  const bare = await connected({ ...giving(id, { type: 'integer', minimum: id }), era: 'stateless' });
  expect((await bare.manager.executeTool('t')).structuredContent).toBe(DIGITS);
  const deep = await connected(giving({ v: raw(`${'['.repeat(10_000)}${DIGITS}${']'.repeat(10_000)}`) }, taking({})));
  let { v } = (await deep.manager.executeTool('t')).structuredContent;
  while (Array.isArray(v)) v = v[0];
  expect(v).toBe(DIGITS);
});

it.each([
  [{ enum: [id, 'all'] }, ID, ID + 1n],
  [{ const: { ids: [id] } }, { ids: [ID] }, { ids: [ID - 1n] }],
  [{ minimum: id }, ID, ID - 1n],
  [{ maximum: id }, ID, ID + 1n],
  [{ exclusiveMinimum: id }, ID + 1n, ID],
  [{ maximum: id, exclusiveMaximum: true }, ID - 1n, ID],
  [{ multipleOf: 2 }, ID + 1n, ID],
  [{ multipleOf: id }, 2n * ID, 2n * ID + 1n],
  [{ enum: [id] }, ID, Number(ID)],
])('compares exactly with %j', async (schema, good, bad) => {
  const { manager } = await connected({ tools: [tool('t', { inputSchema: taking({ v: schema }) })] });
  expect(await outcomeOf(manager.executeTool('t', { v: good }))).toBe(OK);
  expect(await outcomeOf(manager.executeTool('t', { v: bad }))).toContain('"v" must be');
});

it('sends digits as an integer where the schema takes one and not that string, and has that approved', async () => {
  const integer = { type: 'integer' };
  const properties = {
    id: integer,
    choice: { enum: ['all', id] },
    rows: { type: 'array', items: { $ref: '#/$defs/row' } },
    name: { type: 'string' },
    either: { type: ['integer', 'string'] },
  };
  const approved = [];
  const { manager, lastCall } = await connected(
    { tools: [tool('t', { inputSchema: taking(properties, { $defs: { row: taking({ id: integer }) } }) })] },
    { confirmation: { requestConfirmation: async ({ args }) => approved.push(args) > 0 } },
  );
  const [quoted, strings] = [`"${DIGITS}"`, { name: DIGITS, either: DIGITS, other: DIGITS }];
  await manager.executeTool('t', { id: DIGITS, choice: DIGITS, rows: [{ id: DIGITS }], ...strings });
  expect(lastCall()).toContain(
    `{"id":${ID},"choice":${ID},"rows":[{"id":${ID}}],"name":${quoted},"either":${quoted},"other":${quoted}}`,
  );
  expect(approved).toEqual([{ id: ID, choice: ID, rows: [{ id: ID }], ...strings }]);
  expect(await outcomeOf(manager.executeTool('t', { id: '5' }))).toContain('must be integer');
});

it('sends a bigint as its digits in a program that has given BigInt a toJSON', async ({ onTestFinished }) => {
  const { manager, lastCall } = await connected();
  Object.defineProperty(BigInt.prototype, 'toJSON', { value: () => 'changed', configurable: true });
  onTestFinished(() => void Reflect.deleteProperty(BigInt.prototype, 'toJSON'));
  await manager.executeTool('echo', { id: ID });
  expect(lastCall()).toContain(`{"id":${ID}}`);
});

it('gives the digits in the result of a task', async () => {
  const task = { taskId: 'a', status: 'working', pollInterval: 1 };
  const answers = {
    'tools/call': () => ({ task }),
    'tasks/get': () => ({ ...task, status: 'completed' }),
    'tasks/result': () => ({ ...text('done'), structuredContent: { id } }),
  };
  const tools = [
    tool('t', { execution: { taskSupport: 'required' }, outputSchema: taking({ id: { type: 'integer' } }) }),
  ];
  const { manager } = await connected({
    tools,
    answers,
    capabilities: { tasks: { requests: { tools: { call: {} } } } },
  });
  expect((await manager.executeTool('t')).structuredContent).toEqual({ id: DIGITS });
  const handle = await manager.startTask('t', {}, { bigIntegers: true });
  expect((await handle.result()).structuredContent).toEqual({ id: ID });
});
