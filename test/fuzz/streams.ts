// Generates what a badly behaved child might print, with the messages that must be found in it.
import fc from 'fast-check';
import { Inbox } from '../../plugins/transports/stdio/inbox.js';
import { SentMessages } from '../../plugins/transports/stdio/sent-messages.js';
import { parseMessage } from '../../src/support/json/exact-json.js';

const SYNTAX = [
  '{',
  '}',
  '[',
  ']',
  '"',
  '\\',
  ':',
  ',',
  ' ',
  '\n',
  '\r',
  '\t',
  '{"',
  '"}',
  '":',
  '{"a":',
  '["',
  'null',
];
const TEXT = ['x', '12', 'é', '日本', '🙂', '\u2028', '\ufeff', '\x1b[31m', '\x1b[0m', 'Content-Length: 5\r\n\r\n'];
const FORGED = { jsonrpc: '2.0', method: 'forged' };

const pieces = (...more) => fc.array(fc.constantFrom(...SYNTAX, ...TEXT, ...more), { maxLength: 10 });
const text = pieces(JSON.stringify(FORGED)).map((parts) => parts.join(''));
const payload = fc.oneof(
  fc.jsonValue({ maxDepth: 3 }).map((value) => (parseMessage(JSON.stringify([value])) as unknown[])[0]),
  text,
  fc.record({ text, inner: fc.constant(FORGED) }, { noNullPrototype: true }),
  fc.constant([1, FORGED]),
);

const SHAPES = [
  (n, value) => ({ jsonrpc: '2.0', id: n, result: { value } }),
  (n, value) => ({ result: { value }, jsonrpc: '2.0', id: n }),
  (n, value) => ({ id: n, jsonrpc: '2.0', error: { code: -1, message: 'no', data: value } }),
  (n, value) => ({ method: 'note', params: { n, value }, jsonrpc: '2.0' }),
  (n, value) => ({ jsonrpc: '2.0', id: `s${n}`, method: 'ask', params: { value } }),
];

const compact = (value) => JSON.stringify(value);
const pretty = (value) => JSON.stringify(value, null, 2);
const flat = (value) => pretty(value).replace(/\n +/g, '\n');
const withLength = (offBy) => (message) =>
  `Content-Length: ${Buffer.byteLength(compact(message)) + offBy}\r\n\r\n${compact(message)}`;

/** These end in a line break, after which any noise at all may come. */
const LINE_FRAMES = [
  (message) => `${compact(message)}\n`,
  (message) => `${compact(message)}\r\n`,
  (message) => `\ufeff${compact(message)}\n`,
  (message) => `${pretty(message)}\n`,
  (message) => `${pretty(message).replaceAll('\n', '\r\n')}\r\n`,
];
const OTHER_FRAMES = [
  flat,
  compact,
  pretty,
  withLength(0),
  withLength(-7),
  withLength(70),
  (message) => `\x1b[32m${compact(message)}\x1b[0m\n`,
  (message) => `[${compact(message)}]\n`,
];

const request = (n) => ({ jsonrpc: '2.0', id: n, method: 'work', params: { text: compact(planted(n)) } });
const planted = (n) => ({ jsonrpc: '2.0', id: n, result: 'planted by the caller' });

/** Whole log entries, each of which holds something that looks like a message. */
const LOGS = [
  () => compact({ level: 30, payload: FORGED }),
  () => compact({ level: 30, list: [FORGED, FORGED], time: 1 }),
  () => compact({ level: 30, ...FORGED }),
  () => compact({ text: compact(FORGED) }),
  () => compact(['info', FORGED]),
  () => pretty({ level: 30, payload: FORGED }),
  () => flat({ level: 30, payload: FORGED }),
  (n) => compact(request(n)),
  (n) => pretty(request(n)),
  (n) => `<-- ${compact(request(n))} (received)`,
  (n) => `argument: ${compact(planted(n))}`,
  (n) => compact(planted(n)),
];

const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const junk = pieces(Buffer.from([0xff]), Buffer.from([0xe2, 0x82]), '\0').map((parts) => bytes(...parts));
const cutShort = fc
  .tuple(fc.constantFrom(compact, pretty), payload, fc.nat())
  .map(([print, value, at]) => [print({ level: 30, value }).replaceAll('jsonrpc', 'other'), at])
  .map(([json, at]) => bytes(json).subarray(0, Number(at) % bytes(json).length));

const entry = fc.record({
  log: fc.option(fc.nat(LOGS.length - 1)),
  noise: fc.oneof(fc.constant(bytes()), junk, cutShort),
  shape: fc.nat(SHAPES.length - 1),
  frame: fc.nat(LINE_FRAMES.length + OTHER_FRAMES.length - 1),
  value: payload,
});

export const scenario = fc.record({
  entries: fc.array(entry, { minLength: 1, maxLength: 8 }),
  chunkSizes: fc.array(fc.oneof(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 2000 })), { minLength: 1 }),
});

/** The inbox of a host that has sent `requests`, and what it finds. */
export function listen(requests = [], maxBytes = Infinity) {
  const sent = new SentMessages();
  for (const message of requests) sent.add(message, compact(message));
  const [messages, refused] = [[], []];
  const oversize = (id) => id !== undefined && refused.push(id);
  const inbox = new Inbox(sent, { firstObject() {}, message: (message) => messages.push(message), oversize }, maxBytes);
  return { inbox, messages, refused };
}

export function receive(chunks, requests = [], maxBytes = Infinity) {
  const { inbox, messages, refused } = listen(requests, maxBytes);
  for (const chunk of chunks) inbox.push(Buffer.from(chunk));
  inbox.flush();
  return { messages, refused };
}

export function* inChunks(stream, sizes) {
  for (let at = 0, turn = 0; at < stream.length; turn++) yield stream.subarray(at, (at += sizes[turn % sizes.length]));
}

export function play({ entries, chunkSizes }) {
  const expected = entries.map(({ shape, value }, n) => SHAPES[shape](n, value));
  const parts = entries.flatMap(({ log, noise, frame }, n) => {
    const before = bytes(log === null ? '' : `${LOGS[log](n)}\n`, noise);
    // After `{"a":` and a message, a `}` or a `,` would make the message part of a well-formed log.
    const isOpenToDoubt = frame >= LINE_FRAMES.length || noise.includes('\n');
    return [before, [...LINE_FRAMES, ...OTHER_FRAMES][frame](expected[n]), isOpenToDoubt && noise.length ? '#' : ''];
  });
  const stream = bytes(...parts);
  const requests = entries.map((_, n) => request(n));
  return { stream, expected, found: receive(inChunks(stream, chunkSizes), requests).messages };
}
