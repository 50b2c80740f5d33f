import { quote } from 'shlex';
import { describe, expect, it } from 'vitest';
import { helper, user } from './support.js';
import { isWindows } from '../support/platform.js';

const commandOf = (script, rest = '') => `${quote(process.execPath)} ${quote(helper(script))} ${rest}`;
const linesFor = (requests) =>
  requests.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\n');

async function send(command, requests, options = [], env = {}) {
  const result = await user().run(['run', command, '--json', ...options], { input: linesFor(requests), env });
  const responses = result.stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  return { ...result, responses, results: responses.map((response) => response.result) };
}

const LABEL = { jsonrpc: '2.0', id: 'a', method: 'tools/call', params: { name: 'label' } };
const LABELLED = { content: [{ type: 'text', text: 'shop' }] };

describe('run', () => {
  it('does the handshake, and prints only the responses to the input, indented', async () => {
    const { stdout, code } = await user().run(['run', commandOf('shop-server.mjs')], { input: linesFor([LABEL]) });
    expect(stdout).toBe(`${JSON.stringify({ jsonrpc: '2.0', id: 'a', result: LABELLED }, null, 2)}\n`);
    expect(code).toBe(0);
  });

  it('speaks to a server that has only the stateless era', async () => {
    expect((await send(commandOf('shop-server.mjs', '--stateless'), [LABEL])).results).toMatchObject([LABELLED]);
  });

  it.each([[[]], [[{ method: 'notifications/initialized' }]]])(
    'leaves the handshake to an input that has one',
    async (more) => {
      const plain = commandOf('plain-server.mjs', 'refuse');
      const initialize = { id: 1, method: 'initialize', params: {} };
      expect((await send(commandOf('shop-server.mjs'), [initialize, ...more, LABEL])).results[1]).toEqual(LABELLED);
      const { results } = await send(plain, [initialize, ...more, { id: 2, method: 'seen' }]);
      expect(results[1]).toEqual(['initialize', ...more.map(({ method }) => method), 'seen']);
    },
  );

  it.each(['refuse', 'ignore', 'die'])(
    'works with a plain server whose answer to initialize is to %s',
    async (mode) => {
      const result = await send(commandOf('plain-server.mjs', mode), [{ id: 1, method: 'add', params: [2, 3] }]);
      expect(result).toMatchObject({ results: [5], code: 0 });
    },
  );

  it('keeps the order, prints errors, and reports a bad line by its number', async () => {
    const lines = [
      '\ufeff{"id":1,"method":"slow"}\r',
      '',
      '{oops',
      { id: 1, method: 'nope' },
      '[]',
      { method: 'note' },
      { method: 'tools/list' },
      { id: 0, method: 'add', params: [1, 1] },
    ];
    const { responses, stderr, code } = await send(commandOf('plain-server.mjs', 'refuse'), lines);
    expect(responses).toMatchObject([{ result: 'late' }, { id: 1, error: { code: -32601 } }, { id: 0, result: 2 }]);
    expect(stderr.match(/\w+: line \d+/g)).toEqual(['error: line 3', 'error: line 5', 'warning: line 7']);
    expect(code).toBe(1);
  });

  it('refuses a line that it could not send as it was written', async () => {
    const lines = ['{"id":1,"method":"caf\xe9"}', '{"id":2,"method":"add","params":[1e400,0]}'];
    const input = Buffer.from(linesFor([...lines, { id: 3, method: 'seen' }]), 'latin1');
    const { stdout, stderr } = await user().run(['run', commandOf('plain-server.mjs'), '--no-handshake'], { input });
    expect(stderr).toMatch(/line 1: .*not UTF-8.*\n.*line 2: .*too large/);
    expect(JSON.parse(stdout).result).toEqual(['seen']);
  });

  it('keeps a long integer exact, in both directions', async () => {
    const input = '{"id":1,"method":"tools/call","params":{"name":"raw","arguments":{"id":12345678901234567891}}}';
    const { stdout } = await user().run(['run', commandOf('desk-server.mjs'), '--json'], { input });
    expect(stdout).toMatch(/12345678901234567891.*"id":9007199254740993/);
  });

  it('splits the command as a shell would, runs no shell, and passes on only the variables that are named', async () => {
    const command = `GREETING='hello you' ${commandOf('plain-server.mjs', `refuse "a b" ${isWindows ? 'c" "d' : 'c\\ d'} '' $HOME ; *`)}`;
    const { results } = await send(command, [{ id: 1, method: 'argv' }], [], { UNRELATED: 'set' });
    expect(results).toEqual([['a b', 'c d', '', '$HOME', ';', '*', 'hello you', null]]);
  });

  it('goes on after a timeout, and stops when the program has ended', async () => {
    const requests = ['never', 'seen', 'quit', 'seen'].map((method, id) => ({ id, method }));
    const result = await send(commandOf('plain-server.mjs', 'refuse'), requests, ['--no-handshake', '--timeout', '2']);
    expect(result).toMatchObject({ results: [['never', 'seen']], code: 1 });
    expect(result.stderr).toMatch(/^error: line 1: .*--timeout.*\nerror: line 3: .*code 4.*\n$/);
  });

  it('names a program that does not exist', async () => {
    const result = await user().run(['run', 'no-such-program --flag']);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('no-such-program') });
  });
});
