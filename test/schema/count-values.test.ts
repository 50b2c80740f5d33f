import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countValues } from '../../src/support/json/count-values.js';

function counted(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 1;
  const members = Object.values(value);
  const keys = Array.isArray(value) ? 0 : members.length;
  return members.reduce((sum: number, member) => sum + counted(member), members.length === 0 ? 2 : 1 + keys);
}

test('values and keys are counted, whatever the strings hold', () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\,:[{a'.split('')), maxLength: 200, size: 'max' });
  fc.assert(
    fc.property(fc.array(fc.oneof(text, fc.array(text), fc.integer())), (value) => {
      expect(countValues(JSON.stringify(value))).toBe(counted(value));
    }),
  );
});

test('white space and fractions of any length count as nothing, and hide no value', () => {
  const padded = (padding: string): string =>
    `[${padding}${'7'.repeat(100)}${padding},0.${'7'.repeat(padding.length + 1)},[0]]`;
  expect(countValues(padded(' '.repeat(5000)))).toBe(countValues(padded('')));
  expect(countValues(padded(''))).toBeGreaterThan(40);
  expect(countValues(`[${'{},'.repeat(10_000)}0]`, 500)).toBe(501);
});

test('rows that repeat their keys count as plain values, and keys that do not repeat as more', () => {
  const rows = (keyOf: (index: number) => string): number =>
    countValues(JSON.stringify(Array.from({ length: 1000 }, (_, index) => ({ [keyOf(index)]: index / 7 }))));
  expect(rows(() => 'id')).toBeLessThan(3100);
  expect(rows((index) => `id${index}`)).toBeGreaterThan(10_000);
});
