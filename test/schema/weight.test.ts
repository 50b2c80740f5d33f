import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countValues, weightOf } from '../../src/support/json/weight.js';

function counted(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 1;
  const members = Object.values(value);
  const keys = Array.isArray(value) ? 0 : members.length;
  return members.reduce((sum: number, member) => sum + counted(member), members.length === 0 ? 2 : 1 + keys);
}

test('values and keys are counted, whatever the strings hold', () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\,:[{a'.split('')), maxLength: 200, size: 'max' });
  fc.assert(
    fc.property(fc.jsonValue(), text, text, (data, key, member) => {
      const value = [data, { [key]: member }, key];
      const json = JSON.stringify(value);
      expect(weightOf(json)).toBe(json.length + 40 * counted(value));
    }),
  );
});

test('a long string weighs about its length, and tiny values many times theirs', () => {
  const [long, tiny] = [JSON.stringify('{},'.repeat(10_000)), `[${'{},'.repeat(10_000)}0]`];
  expect(weightOf(long)).toBeLessThan(long.length * 1.01);
  expect(weightOf(tiny)).toBeGreaterThan(tiny.length * 20);
  expect(weightOf(tiny, 50_000)).toBeGreaterThan(50_000);
  expect(weightOf(tiny, 50_000)).toBeLessThan(51_000);
});

test('rows that repeat their keys count as plain values, and keys that do not repeat as more', () => {
  const rows = (keyOf: (index: number) => string): number =>
    countValues(JSON.stringify(Array.from({ length: 1000 }, (_, index) => ({ [keyOf(index)]: index / 7 }))));
  expect(rows(() => 'id')).toBeLessThan(3100);
  expect(rows((index) => `id${index}`)).toBeGreaterThan(10_000);
});
