import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { join } from 'node:path';
import { inspect, promisify } from 'node:util';
import { WebSocketTransportPlugin } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fixture, projectRoot, recordingLogger, tempDir, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { never, startPuppet, text, tool } from '../support/puppet.js';

const taking = (properties, more = {}) => ({ inputSchema: { type: 'object', properties, ...more } });
const codeOf = (work) =>
  work.then(
    () => 'ok',
    ({ code }) => code,
  );

async function setUp(tools, options = {}) {
  const puppet = await startPuppet({ tools });
  const log = recordingLogger();
  const manager = testManager({ logger: log.logger, ...options });
  await manager.connectServer('s', puppet.config());
  return { puppet, manager, ...log };
}

describe('schemas', () => {
  const pair = [{ type: 'string' }, { type: 'number' }];

  it.each([
    ['draft-07', taking({ v: { items: pair } }, { $schema: 'http://json-schema.org/draft-07/schema#' })],
    ['draft-07 that does not say so', taking({ v: { items: pair } })],
    ['2020-12', taking({ v: { prefixItems: pair } })],
    ['a local reference', taking({ v: { $ref: '#/$defs/pair' } }, { $defs: { pair: { prefixItems: pair } } })],
  ])('are enforced in %s', async (_, definition) => {
    const { manager } = await setUp([tool('t', definition)]);
    expect(await codeOf(manager.executeTool('t', { v: ['a', 1] }))).toBe('ok');
    await expect(manager.executeTool('t', { v: ['a', 'b'] })).rejects.toThrow(/"v.1" must be number/);
  });

  it('are skipped with one warning, at first use, if they need a remote reference', async () => {
    let fetches = 0;
    const host = createServer((_, response) => response.end(`${++fetches}`)).listen(0, '127.0.0.1');
    onTestFinished(() => void host.close());
    await once(host, 'listening');
    const { manager, warnings } = await setUp([
      tool('t', taking({ v: { $ref: `http://127.0.0.1:${host.address().port}/s` } })),
    ]);
    expect(warnings()).toEqual([]);
    for (const v of [1, 2]) await manager.executeTool('t', { v });
    expect([warnings(), fetches]).toEqual([[expect.stringContaining('cannot be checked')], 0]);
  });

  it('cannot freeze the host with a pattern', async () => {
    const { manager, warnings } = await setUp([tool('t', taking({ v: { type: 'string', pattern: '^(a+)+$' } }))]);
    expect(await codeOf(manager.executeTool('t', { v: 'b' }))).toBe('INVALID_ARGUMENTS');
    expect(await codeOf(manager.executeTool('t', { v: `${'a'.repeat(60)}b` }))).toBe('INVALID_ARGUMENTS');
    expect(warnings()).toEqual([]);
  });

  it('with one $id do not mix', async () => {
    const tools = ['string', 'number'].map((type) => tool(type, taking({ v: { type } }, { $id: 'urn:test:same' })));
    const { manager } = await setUp(tools);
    expect(await Promise.all(tools.map(({ name }) => codeOf(manager.executeTool(name, { v: 1 }))))).toEqual([
      'INVALID_ARGUMENTS',
      'ok',
    ]);
  });

  it('check a result, but not an error result', async () => {
    const outputSchema = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
    const { manager, puppet } = await setUp([tool('t', { outputSchema })]);
    puppet.answers['tools/call'] = ({ arguments: result }) => result;
    const failed = { ...text('No.'), isError: true, structuredContent: { why: 'x' } };
    expect(await manager.executeTool('t', failed)).toEqual(failed);
    const results = [{ structuredContent: { n: 1 } }, { structuredContent: { n: '1' } }, text('1'), { content: 'x' }];
    expect(await Promise.all(results.map((result) => codeOf(manager.executeTool('t', result))))).toEqual([
      'ok',
      ...Array(3).fill('INVALID_RESULT'),
    ]);
  });
});

describe('limits', () => {
  it('leave out a tool whose schema is too deep, and keep the rest', async () => {
    let schema = { type: 'object' };
    for (let level = 0; level < 200; level++) schema = { type: 'object', properties: { v: schema } };
    const { manager } = await setUp([tool('deep', { inputSchema: schema }), 'echo']);
    expect([await codeOf(manager.executeTool('deep')), await codeOf(manager.executeTool('echo'))]).toEqual([
      'TOO_LARGE',
      'ok',
    ]);
  });

  it.each([
    ['maxListItems', (page) => ({ tools: [tool(`a${page}`), tool(`b${page}`)], nextCursor: `${page}` })],
    ['maxListPages', (page) => ({ tools: [], nextCursor: `${page}` })],
  ])('end an endless list at %s, and the server stays usable', async (limit, pageOf) => {
    const { manager, puppet } = await setUp(['echo'], { limits: { [limit]: 10 } });
    let pages = 0;
    puppet.answers['tools/list'] = () => pageOf(++pages);
    await expect(manager.updateTools('s')).rejects.toMatchObject({
      code: 'TOO_LARGE',
      message: expect.stringContaining(limit),
    });
    expect(pages).toBeLessThanOrEqual(11);
    expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
  });
});

it('keeps secrets and escape codes out of logs, errors, streams and the cache, and leaves results alone', async () => {
  const secrets = ['header-secret-value', 'query-secret-value'];
  const told = `${secrets.join(' and ')} \u001b[2J 1`;
  const puppet = await startPuppet({
    tools: [tool('t', { description: told }), { name: `bad ${told}`, inputSchema: { type: 'array' } }],
  });
  const stateDir = tempDir();
  const { logger, entries } = recordingLogger();
  const manager = testManager({ logger, stateDir });
  const events = ['tools$', 'servers$', 'calls$', 'logs$'].map((name) => collect(manager[name]));
  const headers = { Authorization: `Bearer ${secrets[0]}`, 'X-Version': '1' };
  await manager.connectServer('s', puppet.config({ url: `${puppet.url}/?key=${secrets[1]}`, headers }));

  puppet.notify('notifications/message', { level: 'info', data: { told } });
  puppet.answers['tools/call'] = ({ arguments: { fail } }) => (fail ? Promise.reject(new Error(told)) : text(told));
  expect(textOf(await manager.executeTool('t'))).toBe(told);
  const error = await manager.executeTool('t', { fail: true }).catch((thrown) => thrown);
  await manager.close();

  const files = readdirSync(stateDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), 'utf8'));
  expect([files.filter(({ name }) => name.startsWith('catalogue')).length, events[3].length]).toEqual([1, 1]);
  for (const secret of secrets)
    expect(inspect([entries, events, error, stored], { depth: null })).not.toContain(secret);
  expect(error.message).toMatch(/\[redacted\] and \[redacted\] \\u\{1b\}\[2J 1$/);
  expect(entries.map(({ message }) => message).join()).not.toContain('\u001b');
});

it('leaves nothing behind after failed connects, re-lists and removals, and lets the process exit', async () => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--expose-gc', fixture('churn.mjs')], {
    cwd: projectRoot,
  });
  const { retainedDefinitions, resourcesLeft, listenersAdded } = JSON.parse(stdout);
  expect({ retainedDefinitions, resourcesLeft, listenersAdded, stderr }).toEqual({
    retainedDefinitions: 0,
    resourcesLeft: [],
    listenersAdded: [],
    stderr: '',
  });
});

const again = { items: { $ref: '#/properties/value' } };
it.each([
  ['recursion', { allOf: [again, again] }, JSON.parse('['.repeat(60) + ']'.repeat(60)), 'INVALID_RESULT'],
  ['uniqueItems', { uniqueItems: true }, Array.from({ length: 20_000 }, (_, n) => n), 'ok'],
])('is not frozen by %s in the schema of a result', async (_, schema, value, expected) => {
  const puppet = await startPuppet({
    tools: [tool('t', { outputSchema: { type: 'object', properties: { value: schema } } })],
    answers: { 'tools/call': () => ({ ...text('done'), structuredContent: { value } }) },
  });
  const manager = testManager();
  await manager.connectServer('s', puppet.config());
  expect(await codeOf(manager.executeTool('t'))).toBe(expected);
});

it('asks for no structured result of a tool whose outputSchema does not compile', async () => {
  const puppet = await startPuppet({ tools: [tool('t', { outputSchema: { type: 'thing' } })] });
  const manager = testManager();
  await manager.connectServer('s', puppet.config());
  expect(textOf(await manager.executeTool('t'))).toBe('puppet:t');
});

it.each([
  { capabilities: { tools: { listChanged: null }, prompts: null }, serverInfo: { name: 's', version: '1' } },
  { capabilities: { tools: [], experimental: [] }, serverInfo: { name: 's' }, instructions: null },
  { capabilities: { tools: true }, serverInfo: { name: 's', version: 1 } },
  {},
])('connects to a server that greets with %j', async (greeting) => {
  const puppet = await startPuppet({ answers: { initialize: () => ({ protocolVersion: '2025-06-18', ...greeting }) } });
  const manager = testManager();
  await manager.connectServer('s', puppet.config());
  expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
});

it('reports an error response that is nested 20,000 deep', async () => {
  const puppet = await startPuppet();
  puppet.answers['tools/call'] = () => {
    const error = `${'{"a":'.repeat(20_000)}1${'}'.repeat(20_000)}`;
    for (const socket of puppet.sockets)
      socket.send(`{"jsonrpc":"2.0","id":${puppet.received.at(-1).id},"error":${error}}`);
    return never();
  };
  const manager = testManager();
  await manager.connectServer('s', puppet.config());
  expect(await codeOf(manager.executeTool('echo'))).toBe('SERVER_ERROR');
});

it('keeps a secret out of metadata, comments, resource names and the keys of a log', async () => {
  const secret = 'sk-0123456789';
  const puppet = await startPuppet({
    tools: [tool('echo', { _meta: { key: secret }, ...taking({}, { $comment: secret }) })],
    resources: [{ uri: 'db://main', name: `Database ${secret}` }],
  });
  const manager = testManager();
  const seen = [manager.tools$, manager.resourceChanges$, manager.logs$].map(collect);
  await manager.connectServer('s', puppet.config({ headers: { 'x-key': secret } }));
  puppet.notify('notifications/message', { level: 'info', data: { [secret]: 'is valid' } });
  await manager.executeTool('echo');
  expect(seen.map((values) => JSON.stringify(values))).toEqual(Array(3).fill(expect.stringContaining('[redacted]')));
  expect(JSON.stringify(seen)).not.toContain(secret);
});

it('is not frozen by a schema with 20,000 properties', async () => {
  const { logger, warnings } = recordingLogger();
  const properties = Array.from({ length: 20_000 }, (_, n) => [`p${n}`, { type: 'string', minLength: 1 }]);
  const puppet = await startPuppet({ tools: [tool('t', taking(Object.fromEntries(properties)))] });
  const manager = testManager({ logger });
  await manager.connectServer('s', puppet.config());
  expect(textOf(await manager.executeTool('t'))).toBe('puppet:t');
  expect(warnings()).toEqual([]);
});

it('recognises a secret in the encodings in which servers print one', async () => {
  const secret = 'pa ss/w+rd"é!';
  const inJson = JSON.stringify(secret).slice(1, -1);
  const forms = [
    encodeURIComponent(secret),
    encodeURI(secret),
    JSON.stringify(inJson).slice(1, -1),
    inJson.replace('é', '\\u00e9'),
    inJson.replace('é', '\\u00e9').replace('/', '\\/'),
    Buffer.from(secret).toString('base64url').replaceAll('-', '+').replaceAll('_', '/'),
  ];
  const puppet = await startPuppet({ answers: { 'tools/call': () => Promise.reject(new Error(forms.join(' '))) } });
  const websocket = new WebSocketTransportPlugin();
  const manager = testManager({ transports: [{ type: 'mine', create: websocket.create.bind(websocket) }] });
  await manager.connectServer('s', puppet.config({ type: 'mine', password: secret }));
  await expect(manager.executeTool('echo')).rejects.toThrow(/: \[redacted\]( \[redacted\]){5}$/);
});
