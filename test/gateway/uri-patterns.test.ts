import fc from 'fast-check';
import { expect, test } from 'vitest';
import { UriPattern } from '../../src/support/mcp/uris.js';

test('a template matches the URIs that its regular expression does', () => {
  const textOf = (...units: string[]): fc.Arbitrary<string> =>
    fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });
  fc.assert(
    fc.property(textOf('a', 'a', 'b', '{x}'), textOf('a', 'a', 'b', 'aab'), (template, uri) => {
      const expected = new RegExp(`^${template.replaceAll('{x}', '.*')}$`).test(uri);
      expect(new UriPattern(template).matches(uri)).toBe(expected);
    }),
    { seed: 24, numRuns: 10_000 },
  );
});
