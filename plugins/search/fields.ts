import { isRecord, localNameOf, type RegisteredTool } from '../../src/plugin/index.js';
import type { Analyzer } from './analyzer.js';
import { examplesOf } from './examples.js';

interface IndexedField {
  readonly weight: number;
  /** The typical number of terms. It is a constant, not the catalogue's average, so that each tool is indexed alone. */
  readonly usualLength: number;
  textOf(tool: RegisteredTool): string;
}

/** BM25's `b`: how far a match in a long field counts for less. */
const LENGTH_PENALTY = 0.45;
/** Per field. Megabytes of distinct words would block the event loop for seconds, and barely affect the score. */
const MAX_INDEXED_CHARS = 10_000;

export const DEFINITION_FIELDS: readonly IndexedField[] = [
  { weight: 2, usualLength: 3, textOf: localNameOf },
  { weight: 1, usualLength: 3, textOf: (tool) => tool.title ?? tool.annotations?.title ?? '' },
  { weight: 2, usualLength: 2, textOf: (tool) => tool.server },
  { weight: 1, usualLength: 12, textOf: (tool) => tool.description ?? '' },
  { weight: 0.3, usualLength: 20, textOf: parameterText },
];

export const FIELDS_WITH_EXAMPLES: readonly IndexedField[] = [
  ...DEFINITION_FIELDS,
  { weight: 0.7, usualLength: 40, textOf: (tool) => examplesOf(tool).join(' ') },
];

/** The BM25F term frequency of each of a tool's terms. */
export function frequenciesOf(
  tool: RegisteredTool,
  fields: readonly IndexedField[],
  analyzer: Analyzer,
): Map<string, number> {
  const frequencies = new Map<string, number>();
  for (const field of fields) {
    const terms = analyzer.termsOf(field.textOf(tool).slice(0, MAX_INDEXED_CHARS));
    const each = field.weight / (1 - LENGTH_PENALTY + (LENGTH_PENALTY * terms.length) / field.usualLength);
    for (const term of terms) frequencies.set(term, (frequencies.get(term) ?? 0) + each);
  }
  return frequencies;
}

function parameterText({ inputSchema }: RegisteredTool): string {
  return Object.entries(inputSchema.properties ?? {})
    .flatMap(([name, schema]) => (isRecord(schema) ? [name, schema.description, schema.enum].flat() : name))
    .filter((part) => typeof part === 'string')
    .join(' ');
}
