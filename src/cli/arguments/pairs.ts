import { quoted } from '../../support/text/text.js';
import { UsageError } from '../terminal/invocation.js';

/** Splits each `name=value` at its first `=`. An error gives the word's position and not its text, which may be a secret. */
export function parsePairs(words: readonly string[], what: string, separator = /=/): [string, string][] {
  return words.map((word, index) => {
    const at = word.search(separator);
    if (at < 1) throw new UsageError(`${what} ${index + 1} must look like name=value. Quote a value that has spaces.`);
    return [word.slice(0, at), word.slice(at + 1)];
  });
}

export const parseNamed = (words: readonly string[], what: string): Record<string, string> =>
  byName(parsePairs(words, what), what);

/** The pairs as an object. A name with two different values is refused, since one of them would be lost. */
export function byName(
  pairs: [string, string][],
  what: string,
  keyOf = (name: string) => name,
): Record<string, string> {
  const values = new Map<string, string>();
  for (const [name, value] of pairs) {
    if ((values.get(keyOf(name)) ?? value) !== value) throw new UsageError(`${what} ${quoted(name)} is given twice.`);
    values.set(keyOf(name), value);
  }
  return Object.fromEntries(pairs);
}

function ownVariable(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new UsageError(`--env names the variable ${quoted(name)}, which is not set.`);
  return value;
}

/** `--env NAME=value`, or `--env NAME` to pass on this process's value. */
export function parseEnvOptions(words: readonly string[] = [], valueOf = ownVariable): Record<string, string> {
  const withValues = words.map((word) => (/^[A-Za-z_]\w*$/.test(word) ? `${word}=${valueOf(word)}` : word));
  return parseNamed(withValues, '--env option');
}

export function parseHeaderOptions(words: readonly string[] = []): Record<string, string> {
  const pairs = parsePairs(words, '--header option', /[:=]/);
  const trimmed = pairs.map(([name, value]): [string, string] => [name.trim(), value.trim()]);
  return byName(trimmed, '--header option', (name) => name.toLowerCase());
}
