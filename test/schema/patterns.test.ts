import fc from 'fast-check';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { tool } from '../support/puppet.js';
import { patterns, regExpOf, texts } from './pattern-arbitraries.js';
import { checking, OK, outcomeOf, serving, taking, UNFINISHED } from './support.js';

const matching = (pattern) => taking({ v: { type: 'string', pattern } });

it('accepts and refuses exactly what RegExp does', { timeout: 120_000 }, async () => {
  const sources = fc.sample(patterns, { seed: 12, numRuns: 250 });
  const samples = [...new Set(fc.sample(texts, { seed: 12, numRuns: 300 }))];
  const sorting = (pattern) => taking({ accepted: { items: { pattern } }, refused: { items: { not: { pattern } } } });
  const { manager, warnings } = await serving(
    sources.map((source, n) => tool(`t${n}`, { inputSchema: sorting(source) })),
  );

  for (const [n, source] of sources.entries()) {
    const regExp = regExpOf(source);
    const accepted = samples.filter((sample) => regExp.test(sample));
    const refused = samples.filter((sample) => !regExp.test(sample));
    expect(await outcomeOf(manager.executeTool(`t${n}`, { accepted, refused }))).toBe(OK);
    const swapped = await outcomeOf(manager.executeTool(`t${n}`, { accepted: refused, refused: accepted }));
    expect([source, swapped]).toEqual([source, expect.stringContaining(`and ${samples.length - 5} more`)]);
  }
  expect(warnings()).toEqual([]);
});

it.each([
  ['uuid', z.uuid(), '123e4567-e89b-42d3-a456-426614174000', '123e4567-e89b-42d3-a456-42661417400g'],
  ['email', z.email(), 'a.b@example.com', 'a..b@example.com'],
  ['date', z.iso.date(), '2024-02-29', '2023-02-29'],
  ['datetime', z.iso.datetime(), '2024-02-29T12:00:00Z', '2024-02-29T12:00:00Z\n'],
  ['duration', z.iso.duration(), 'P1DT2H', 'PT'],
  ['hostname', z.hostname(), 'example.com', '-example.com'],
  ['emoji', z.emoji(), '😀', 'a'],
])("enforces Zod's %s", async (_, type, good, bad) => {
  const { call } = await checking(z.toJSONSchema(z.object({ v: type })));
  expect([await call({ v: good }), await call({ v: bad })]).toEqual([
    OK,
    expect.stringContaining('must match pattern'),
  ]);
});

// RegExp would hold the event loop on each of these, in matching or in compiling.
it.each([
  ['^(a+)+$', `${'a'.repeat(60)}b`, 'aaa'],
  ['^(\\w+-?)+$', `${'a'.repeat(5000)}!`, 'a-b'],
  ['^(a|a)*$', `${'a'.repeat(60)}b`, 'aa'],
  ['^(\\p{L}+ ?)+$', `${'é'.repeat(60)}!`, 'é 中'],
  ['^(?:[^,]+,?)+\\-$', '😀'.repeat(60), '😀,-'],
  ['\\p{L}{3}'.repeat(3), 'Āa', '1Āaaaaaaaa'],
  ['\\S+@\\S+', 'a'.repeat(100_000), 'a@b'],
  ['^(\\8+\\c?\\k?)+$', `${'8'.repeat(60)}b`, '8\\ck'],
  ['a*a*a*a*b', 'a'.repeat(5000), 'ab'],
  [`^${'a?'.repeat(50)}a{50}$`, `${'a'.repeat(50)}b`, 'a'.repeat(50)],
  [`^x${'(?:a?|b?)'.repeat(40)}c`, 'xd', 'xabc'],
  [`^${'.?'.repeat(500)}c`, 'Ā', 'Āc'],
])('gives the right answer for hostile pattern %#', async (pattern, bad, good) => {
  const { call, warnings } = await checking(matching(pattern));
  expect([await call({ v: bad }), await call({ v: good })]).toEqual([expect.stringContaining('must match'), OK]);
  expect(warnings()).toEqual([]);
});

it('matches the names of properties in linear time too', async () => {
  const { call } = await checking({ patternProperties: { '^(a+)+$': {} }, additionalProperties: false });
  expect(await call({ aaa: 1 })).toBe(OK);
  expect(await call({ [`${'a'.repeat(60)}b`]: 1 })).toContain('must NOT have additional properties');
});

it.each([
  ['a lookahead', '^(?=(a+)+$)', `${'a'.repeat(60)}b`],
  ['a lookbehind', '(?<=^(a+)+)$', `b${'a'.repeat(60)}`],
  ['a backreference', '^(a+)+\\1$', `${'a'.repeat(60)}b`],
  ['a long text', '(?=a*c)|^a+$', `${'a'.repeat(1_000_000)}b`],
])('refuses only the one value whose check runs away with %s', async (_, pattern, hostile) => {
  const { call } = await checking(matching(pattern));
  for (let round = 0; round < 2; round++) {
    expect(await call({ v: hostile })).toEqual(UNFINISHED);
    expect([await call({ v: 'b' }), await call({ v: 'aa' })]).toEqual([expect.stringContaining('must match'), OK]);
  }
});

it('answers rightly after the linear engine has been interrupted', async () => {
  const { call } = await checking(matching('(?:a|b)*a[ab]{900}c'));
  const noise = Array.from({ length: 100_000 }, (_, n) => n.toString(2)).join('');
  expect(await call({ v: `${noise.replaceAll('0', 'a').replaceAll('1', 'b')}-c` })).toContain('timed out');
  expect([await call({ v: 'abc' }), await call({ v: `a${'b'.repeat(900)}c` })]).toEqual([
    expect.stringContaining('must match'),
    OK,
  ]);
});

it.each([
  ['RegExp could not compile in time and RE2 cannot express', `^(?=x)x${'(?:a?|b?)'.repeat(40)}c`],
  ['is too large to read', '\\p{L}'.repeat(5000)],
])('refuses a value that reaches a pattern which %s, and checks the others', async (_, pattern) => {
  const { call } = await checking(taking({ v: { pattern }, n: { type: 'number' } }));
  expect([await call({ v: 'xd' }), await call({ n: 'one' }), await call({ n: 1 })]).toEqual([
    expect.stringContaining('is too complex'),
    expect.stringContaining('must be number'),
    OK,
  ]);
});
