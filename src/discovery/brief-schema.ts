import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../support/json.js';
import { printable, truncate } from '../support/text.js';

const BRIEF_CHARS = 1500;
const NAMED_CHARS = 30_000;
/** The lengths to which descriptions are cut, in turn, until the schema fits. */
const DESCRIPTION_LENGTHS = [Infinity, 120, 40, 0];
/** These hold an argument's values, in which a `title` is data. */
const VALUE_KEYWORDS = new Set(['const', 'default', 'enum', 'examples']);

/** One line of JSON Schema. Prose gives way first; a schema that is still too long is reduced to its parameters. */
export function briefSchema(schema: Tool['inputSchema'], isNamed: boolean): string {
  const mostChars = isNamed ? NAMED_CHARS : BRIEF_CHARS;
  for (const length of DESCRIPTION_LENGTHS) {
    const json = JSON.stringify(withShortProse(schema, length));
    if (json.length <= mostChars) return printable(json);
  }
  const required = new Set(schema.required);
  const parameters = Object.entries(schema.properties ?? {})
    .sort(([a], [b]) => Number(required.has(b)) - Number(required.has(a)))
    .map(([name, part]) => {
      const type = isRecord(part) && part.type ? `: ${JSON.stringify(part.type)}` : '';
      return `${JSON.stringify(name)}${required.has(name) ? '' : '?'}${type}`;
    });
  const advice = isNamed ? '' : " Search for the tool's exact name to see its whole schema.";
  return `{${printable(truncate(parameters.join(', '), mostChars))}} (shortened; ? marks an optional one).${advice}`;
}

function withShortProse(value: unknown, length: number, keysAreNames = false): unknown {
  if (Array.isArray(value)) return value.map((item) => withShortProse(item, length));
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, part]) => {
    if (keysAreNames) return [key, withShortProse(part, length)];
    if (VALUE_KEYWORDS.has(key)) return [key, part];
    if (typeof part !== 'string') return [key, withShortProse(part, length, key === 'properties')];
    if (key === 'description') return [key, length > 0 ? truncate(part, length) : undefined];
    return [key, ['$schema', '$comment', 'title'].includes(key) ? undefined : part];
  });
  return Object.fromEntries(entries);
}
