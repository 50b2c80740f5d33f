import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  withBigInts,
  parseExactly,
  parseMessage,
  stringifyExactly,
  withDigits,
} from '../../src/support/json/exact-json.js';

const ID = 1234567890123456789n;

test.each([
  ['9007199254740991', 9007199254740991],
  ['9007199254740992', 9007199254740992n],
  [' -9007199254740993\n', -9007199254740993n],
  [`[${ID},${ID}, {"a"\n:\t${ID} }]`, [ID, ID, { a: ID }]],
  [`[0.${ID}, ${ID}.5, ${ID}e2, 1e30]`, [Number(`0.${ID}`), Number(ID), Number(`${ID}e2`), 1e30]],
  [`["[${ID}]", "\\":${ID},", "\\\\",${ID}]`, [`[${ID}]`, `":${ID},`, '\\', ID]],
  [`{"a":1,"a":${ID}}`, { a: ID }],
  [`{"__proto__":${ID}}`, Object.fromEntries([['__proto__', ID]])],
])('%s is parsed exactly', (text, value) => {
  expect(parseExactly(text)).toEqual(value);
});

test.each([`[0${ID}]`, `{"a":1,${ID}:2}`, `[${ID},]`])('%s is not JSON', (text) => {
  expect(() => parseExactly(text)).toThrow(SyntaxError);
});

test('an integer is exact however deep it lies', () => {
  let value = parseExactly(`${'['.repeat(50_000)}${ID}${']'.repeat(50_000)}`);
  while (Array.isArray(value)) [value] = value;
  expect(value).toBe(ID);
});

test('a value with a bigint is written as JSON.stringify writes the rest', () => {
  const rest = { when: new Date(0), gone: undefined, holes: [undefined, NaN], text: '$1 "' };
  expect(stringifyExactly({ ...rest, id: -5n }, 2)).toBe(JSON.stringify({ ...rest, id: -5 }, null, 2));
  const cycle = { id: ID, cycle: undefined };
  cycle.cycle = cycle;
  expect(() => stringifyExactly(cycle)).toThrow(/circular/);
});

test('any value survives the way there and back', () => {
  const unsafe = fc.bigInt(2n ** 53n, 10n ** 40n).chain((size) => fc.constantFrom(size, -size));
  const text = fc.string({ unit: fc.constantFrom('"', '\\', ':', ',', '[', ']', ' ', String(ID), 'é') });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(unsafe, text, fc.maxSafeInteger(), fc.double({ min: 0.001, max: 1000, noNaN: true }), fc.constant(null)),
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(text, tie('value'), { maxKeys: 4, noNullPrototype: true }),
    ),
  }));
  fc.assert(
    fc.property(value, fc.constantFrom(0, 2), (result, indent) => {
      const json = stringifyExactly({ result }, indent);
      expect(parseMessage(json)).toEqual(withDigits({ result }));
      expect(withBigInts(parseMessage(json) as object)).toEqual({ result });
    }),
    { seed: 7, numRuns: 500 },
  );
});

test.each([0, 100_000])(
  'a message of %i more bytes has digits, and a bigint if it is asked for one, also in a batch',
  (length) => {
    const [large, ordinary] = [ID, 1].map((id) => ({ padding: 'x'.repeat(length), id }));
    const batch = parseMessage(stringifyExactly([ordinary, null, large])) as object[];
    expect(batch[2]).toMatchObject({ id: String(ID) });
    expect([withBigInts(batch[0]), withBigInts(batch[2])]).toEqual([ordinary, large]);
    expect(withBigInts(parseMessage(stringifyExactly(large)) as object)).toEqual(large);
    const message = parseMessage(JSON.stringify(ordinary)) as object;
    expect(withBigInts(message)).toBe(message);
  },
);
