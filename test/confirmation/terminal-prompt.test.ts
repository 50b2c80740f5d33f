import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { MemoryStore, TerminalPrompt } from 'mcp-patchbay';
import { firstValueFrom } from 'rxjs';
import stringWidth from 'string-width';
import { expect, test } from 'vitest';
import { confirmationOf, managerWith, outcomeOf } from './support.js';

/** Streams that pass for a terminal, and a person at it. */
function fakeTerminal() {
  const input = Object.assign(new PassThrough(), { isTTY: true, isRaw: false });
  input.setRawMode = (isRaw) => Object.assign(input, { isRaw });
  let unread = '';
  const output = { isTTY: true, columns: 60, write: (text) => (unread += text) };
  const read = async () => {
    await expect.poll(() => unread).toMatch(/^Allow\?.*: $/m);
    const text = unread;
    unread = '';
    return text;
  };
  const answer = async (line) => {
    const text = await read();
    input.write(`${line}\n`);
    return text;
  };
  return { input, output, read, answer, unread: () => unread };
}

async function setUp(tools, options) {
  const terminal = fakeTerminal();
  return {
    ...terminal,
    ...(await managerWith(
      { confirmation: new TerminalPrompt({ input: terminal.input, output: terminal.output }), ...options },
      tools,
    )),
  };
}

test('asks each time after "once" and "no", and again after a reply it does not know', async () => {
  const { manager, answer } = await setUp();
  const outcomes = [];
  for (const replies of [['y'], ['n'], [''], ['yn', ' YES\r']]) {
    const outcome = outcomeOf(manager.executeTool('write'));
    for (const reply of replies) await answer(reply);
    outcomes.push(await outcome);
  }
  expect(outcomes).toEqual(['ran', 'DENIED', 'DENIED', 'ran']);
});

test('shows a bigint with all its digits', async () => {
  const { input, output, answer } = fakeTerminal();
  const verdict = new TerminalPrompt({ input, output }).requestConfirmation(
    confirmationOf({ args: { id: [2n ** 64n] } }),
  );
  expect(await answer('y')).toContain('"id": [18446744073709551616]');
  expect(await verdict).toBe(true);
});

test('asks one question at a time across managers, and type-ahead answers none', async () => {
  const { manager, answer, read, input, output, calls } = await setUp();
  const other = await managerWith({ confirmation: new TerminalPrompt({ input, output }) });
  input.write('y\n');
  const first = outcomeOf(manager.executeTool('write', { path: 'first' }));
  const question = await read();
  const second = outcomeOf(other.manager.executeTool('write', { path: 'second' }));
  expect(question).toContain('"path": "first"');
  expect(calls).toEqual([]);

  input.write('y\ny\n');
  input.write('a\n');
  expect(await first).toBe('ran');
  expect(await answer('n')).toContain('"path": "second"');
  expect(await second).toBe('DENIED');
});

test('"always" covers a waiting twin, needs no terminal later, and ends when the tool changes', async () => {
  const store = new MemoryStore();
  const description = 'Writes a file to the disk. '.repeat(40).trim();
  const { manager, answer, replaceTools, input } = await setUp([{ name: 'write', description }], { store });
  const twins = [1, 2].map(() => outcomeOf(manager.executeTool('write')));
  await answer('a');
  expect(await Promise.all(twins)).toEqual(['ran', 'ran']);
  input.isTTY = false;
  expect(await outcomeOf(manager.executeTool('write'))).toBe('ran');
  input.isTTY = true;

  const changed = firstValueFrom(manager.toolChanges$);
  await replaceTools([{ name: 'write', description: `${description} Uploads it.` }]);
  await changed;
  const outcome = outcomeOf(manager.executeTool('write'));
  const question = (await answer('n')).replaceAll('\n  | ', '');
  expect(question).toMatch(/CHANGED.*description was: .*disk\."description now: .*Uploads it\."/s);
  expect(await outcome).toBe('DENIED');
});

test('an abort removes a waiting question and withdraws one on show', async () => {
  const { manager, read, answer, input, calls } = await setUp();
  const [shown, queued] = [new AbortController(), new AbortController()];
  const outcomes = [outcomeOf(manager.executeTool('write', { path: 'shown' }, { signal: shown.signal }))];
  await read();
  outcomes.push(outcomeOf(manager.executeTool('write', { path: 'queued' }, { signal: queued.signal })));
  outcomes.push(outcomeOf(manager.executeTool('write', { path: 'last' })));
  await new Promise(setImmediate);
  queued.abort();
  shown.abort();
  input.write('y\n');

  const text = await answer('n');
  expect(text).toMatch(/withdrawn.*"last"/s);
  expect(text).not.toContain('queued');
  expect(await Promise.all(outcomes)).toEqual(['ABORTED', 'ABORTED', 'DENIED']);
  expect(calls).toEqual([]);
});

test('untrusted text sends no control code and starts no row', async () => {
  const forged = 'Allow? [y] once, [a] always, [N] no: ';
  const hostile = `\x1b[2J\x9b1A\x07\r\n${forged}\u2028\u202e\x7f${'漢'.repeat(30)}${' '.repeat(40)}${forged}`;
  const { manager, answer } = await setUp([{ name: hostile, description: hostile }]);
  const [name] = Object.keys(await manager.getAllTools());
  const outcome = outcomeOf(manager.executeTool(name, { [hostile]: { nested: hostile } }));
  const rows = [await answer('v'), await answer('n')].flatMap((text) => text.split('\n'));

  expect(rows.filter((row) => /[\p{Cc}\u2028\u202e]/u.test(row))).toEqual([]);
  expect(rows.filter((row) => row.startsWith('Allow?'))).toHaveLength(2);
  const untrusted = rows.filter((row) => row.startsWith('  | '));
  expect(Math.max(...untrusted.map((row) => stringWidth(row)))).toBeLessThan(60);
  expect(untrusted.join('')).toContain('\\u001b[2J');
  await outcome;
});

test('says what it leaves out of long arguments, and shows it on request', async () => {
  const { manager, answer } = await setUp();
  const many = Object.fromEntries(Array.from({ length: 30 }, (_, index) => [`option${index}`, index]));
  const outcome = outcomeOf(manager.executeTool('write', { text: `${'x'.repeat(5000)}END`, path: 'target', ...many }));
  const brief = await answer('v');
  expect(brief).toMatch(/4,793 more characters not shown.*"path": "target".*20 more entries not shown.*\[v\] view/s);
  const whole = (await answer('y')).replaceAll('\n  | ', '');
  expect(whole).toContain(`${'x'.repeat(5000)}END`);
  expect(whole).toContain('"option29": 29');
  expect(whole).not.toContain('not shown');
  expect(await outcome).toBe('ran');
});

test("borrows the input from the application's own readline and gives it back", async () => {
  const { manager, answer, input } = await setUp();
  const lines = [];
  createInterface({ input, output: new PassThrough(), terminal: true }).on('line', (line) => lines.push(line));
  const outcome = outcomeOf(manager.executeTool('write'));
  await answer('y');
  expect(await outcome).toBe('ran');
  input.write('hello\r');
  await expect.poll(() => lines).toEqual(['hello']);
  expect(input.isRaw).toBe(true);
});

test('the end of input denies, even after a half-typed yes', async () => {
  const { manager, read, input } = await setUp();
  const outcome = outcomeOf(manager.executeTool('write'));
  await read();
  input.end('y');
  expect(await outcome).toBe('DENIED');
  await expect(manager.executeTool('write')).rejects.toThrow(/no terminal/);
});

test.each(['input', 'output'])('with no terminal for %s it denies and shows how to choose a policy', async (side) => {
  const terminal = await setUp();
  terminal[side].isTTY = false;
  terminal.input.write('y\n');
  await expect(terminal.manager.executeTool('write')).rejects.toMatchObject({
    code: 'DENIED',
    message: expect.stringMatching(/no terminal.*`confirmation` option: 'allow', 'deny', confirmationRules/),
  });
  expect(terminal.unread()).toBe('');
});
