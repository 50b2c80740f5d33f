import { expect, it } from 'vitest';
import { checking, OK, taking } from './support.js';

it('checks a bigint as an integer', async () => {
  const { call, warnings } = await checking(
    taking({ id: { type: 'integer', minimum: 0 }, name: { type: 'string' }, ids: { uniqueItems: true } }),
  );
  const big = 2n ** 60n;
  expect(await call({ id: big + 1n, ids: [big, big + 1n, { big }, { big: big + 1n }] })).toBe(OK);
  expect(await call({ id: -big })).toContain('"id" must be >= 0');
  expect(await call({ name: big })).toContain('"name" must be string');
  expect(await call({ ids: [big + 1n, big + 1n] })).toContain('duplicate items');
  expect(warnings()).toEqual([]);
});
