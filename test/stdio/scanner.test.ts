import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { inChunks, listen, play, receive, scenario } from '../fuzz/streams.js';

const json = (value) => JSON.stringify(value);
const request = (id, params = {}) => ({ jsonrpc: '2.0', id, method: 'work', params });
const answer = (id, result: unknown = 'real') => ({ jsonrpc: '2.0', id, result });
const note = (method = 'note') => ({ jsonrpc: '2.0', method });
const found = (text, sent = [request(1), request(2)]) => receive([text], sent).messages;

test('any messages come out whole and in order, under any framing, chunking and noise', () => {
  const property = fc.property(scenario, (given) => {
    const { found: messages, expected } = play(given);
    expect(messages).toEqual(expected);
  });
  fc.assert(property, { seed: 20_261_225, numRuns: 1000 });
});

test('a message is found after a JSON log that is cut short at any byte', () => {
  const log = json({ level: 30, list: [1, [true], { a: 'b\\"{' }], last: { jsonrpc: '2.0', id: 2 } });
  for (let cut = 0; cut <= log.length; cut++) {
    expect(found(`${log.slice(0, cut)}${json(answer(1))}\n`), `cut at ${cut}`).toEqual([answer(1)]);
  }
});

test.each([
  ['on one line', json([answer(1), note(), answer(2)])],
  ['pretty', JSON.stringify([answer(1), note(), answer(2)], null, 2)],
  ['after a log', `ready ${json([answer(1), note(), answer(2)])}`],
])('a batch %s gives each of its messages', (_, text) => {
  expect(found(text)).toEqual([answer(1), note(), answer(2)]);
});

test('invalid UTF-8 spoils only its own character', () => {
  const bytes = Buffer.from(`${json(answer(1, 'caf\xe9'))}\n`, 'latin1');
  expect(found(bytes)).toEqual([answer(1, 'caf\ufffd')]);
});

test('a JSON log with an id and a result is no response', () => {
  expect(found(`${json({ id: 1, result: 'logged' })}\n${json(answer(1))}\n`)).toEqual([answer(1)]);
});

test('what is not JSON is skipped with all that it holds', () => {
  expect(found(`{"a":NaN,"b":${json(answer(1, 'wrong'))}}\n${json(answer(1))}\n`)).toEqual([answer(1)]);
});

test('equal notifications all arrive', () => {
  expect(found(`${json(note())}\n`.repeat(3))).toHaveLength(3);
  expect(found(`text ${json(note())}\n`.repeat(3))).toHaveLength(3);
});

test("the child's own ping may have the id of ours", () => {
  const ping = { jsonrpc: '2.0', id: 1, method: 'ping' };
  expect(found(`got ${json(ping)}\n${json(ping)}\n`, [{ ...ping, params: {} }])).toEqual([ping]);
});

test('an argument that mentions list_changed does not mute the real one', () => {
  const changed = note('notifications/tools/list_changed');
  expect(found(`${json(changed)}\n`, [request(1, { text: json(changed) })])).toEqual([changed]);
});

test('an answer that is too large is refused by its id, wherever that stands and however it is split', () => {
  const large = 'x'.repeat(5000);
  const text = [answer(1, large), { result: { id: 3, large }, jsonrpc: '2.0', id: 'two' }, { id: 3, large }, answer(3)];
  for (const size of [1, 700, 100_000]) {
    const chunks = inChunks(Buffer.from(text.map(json).join('\n')), [size]);
    const outcome = receive(chunks, [request(1), request('two'), request(3)], 1000);
    expect(outcome).toEqual({ refused: [1, 'two'], messages: [answer(3)] });
  }
});

function listenInFakeTime() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { inbox, messages } = listen([1, 2, 3, 4, 5].map((id) => request(id)));
  return (text, ms) => {
    inbox.push(Buffer.from(text));
    vi.advanceTimersByTime(ms);
    return messages.splice(0);
  };
}

test.each([
  ['with no line break', '', 0],
  ['after an open brace', 'config { retries: ', 110],
  ['after an open string', '{"msg":"wait', 110],
  ['where a value is due', '{"msg":', 220],
])('a message %s needs no further input', (_, noise, ms) => {
  expect(listenInFakeTime()(noise + json(answer(1)), ms)).toEqual([answer(1)]);
});

test('an answer quoted in the middle of a line yields to a real one that comes late', () => {
  const print = listenInFakeTime();
  print(`${json(answer(1))}\n`, 0);
  expect(print(`cache had ${json(answer(2, 'stale'))} for it\n`, 900)).toEqual([]);
  expect(print(`${json(answer(2))}\n`, 0)).toEqual([answer(2)]);
});

test('a child that often leaves a line open is soon not kept waiting', () => {
  const print = listenInFakeTime();
  for (const id of [1, 2, 3]) print(`working... ${json(answer(id))}\n${json(note())}\n`, 110);
  expect(print(`working... ${json(answer(4))}\n`, 0)).toEqual([answer(4)]);
});

test('a message where a value is due is not put off by a trickle of blank lines', () => {
  const print = listenInFakeTime();
  const messages = print(`{\n  "request": ${json(answer(1))}`, 0);
  for (let line = 0; line < 30; line++) messages.push(...print('\n', 10));
  expect(messages).toEqual([answer(1)]);
});

test('an abridged copy yields to the answer that is read with it, also where open lines are common', () => {
  const print = listenInFakeTime();
  print(`working... ${json(answer(1))}\n`, 110);
  expect(print(`--> ${json(answer(2, 'abridged'))}\n${json(answer(2))}\n`, 0)).toEqual([answer(2)]);
});

test('the limit is exact', () => {
  const { length } = json(answer(1));
  expect(receive([`${json(answer(1))}\n`], [request(1)], length).messages).toHaveLength(1);
  expect(receive([`${json(answer(1))}\n`], [request(1)], length - 1).refused).toEqual([1]);
});

test.each([
  ['one long line', (n) => `${json(answer(2, 'x'.repeat(n)))}\n`],
  ['open braces', (n) => '{'.repeat(n)],
  ['open objects', (n) => '{"a":'.repeat(n)],
  ['objects that close line by line', (n) => `${'{"a":'.repeat(n)}1${'}\n'.repeat(n)}`],
  ['objects on one line', (n) => '{}'.repeat(n)],
  ['braces in open strings', (n) => '{"{"x'.repeat(n)],
])('the bytes that are decoded, searched and copied grow in step with %s', (_, noise) => {
  const stream = Buffer.from(`${noise(20_000)}#${json(answer(1))}\n`);
  let touched = 0;
  const costs = {
    toString: (_bytes, text) => text.length,
    copy: (_bytes, count) => count,
    indexOf: (bytes, index, [, from]) => (index < 0 ? bytes.length : index) - from,
  };
  const originals = Object.fromEntries(Object.keys(costs).map((name) => [name, Buffer.prototype[name]]));
  for (const [name, cost] of Object.entries(costs)) {
    Buffer.prototype[name] = function (...args) {
      const result = originals[name].apply(this, args);
      touched += cost(this, result, args as [number, number]);
      return result;
    };
  }
  try {
    expect(receive(inChunks(stream, [100]), [request(1)]).messages.at(-1)).toEqual(answer(1));
  } finally {
    Object.assign(Buffer.prototype, originals);
  }
  expect(touched).toBeLessThan(stream.length * 8);
});

test.each(['level', 'msg', 'message', 'severity', 'levelname', 'log.level', 'event'])(
  'a log record that merges in a response is no message, even if its %s is null',
  (member) => {
    const log = json({ [member]: null, ...answer(1, 'logged') });
    expect(found(`${log}\n${json(answer(1))}\n`)).toEqual([answer(1)]);
  },
);
