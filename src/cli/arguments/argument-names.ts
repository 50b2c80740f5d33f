import { distance } from 'fastest-levenshtein';
import { isRecord } from '../../support/json/json.js';
import { plainSpelling, suggestionFor } from '../../support/text/suggest.js';
import { quoted } from '../../support/text/text.js';
import { UsageError } from '../terminal/invocation.js';
import { SchemaView } from './schema-view.js';

/** In a shorter name, a difference of one letter is more likely another word than a typo. */
const MIN_MISSPELT_LENGTH = 5;
const MAX_NAMES_SHOWN = 20;

/**
 * Refuses an argument that the schema does not name, at any depth. Most servers ignore unknown arguments, so a mistyped
 * `dryRun` would run the tool for real. If the schema allows other names, only a likely typo is refused.
 */
export function checkArgumentNames(subject: string, args: object, inputSchema: unknown): void {
  const check = (value: unknown, view: SchemaView, path: string): void => {
    const schema = view.withConditions;
    if (Array.isArray(value))
      return value.forEach((item, index) => check(item, schema.item(index), `${path}[${index}]`));
    if (!isRecord(value)) return;
    const names = [...new Set([...schema.names, ...schema.required.map(String)])];
    // Some schema generators write a nested map as an object with empty `properties`.
    const isClosed =
      (path ? schema.names.length > 0 : schema.listsNames) &&
      !schema.takesOtherNames &&
      !schema.isPartial &&
      !schema.hasOpenBranch;
    for (const [name, part] of Object.entries(value)) {
      const place = path ? `${path}.${name}` : name;
      if (!names.includes(name) && (isClosed || names.some((own) => !(own in value) && isTypoOf(own, name)))) {
        throw new UsageError(
          `${subject} has no parameter ${quoted(place)}.${suggestionFor(name, names) || listOf(names)} ` +
            'If it is new, add --refresh. To send it all the same, add --allow-unknown.',
        );
      }
      if (typeof part === 'object') check(part, schema.property(name), place);
    }
  };
  check(args, new SchemaView(inputSchema), '');
}

function isTypoOf(own: string, typed: string): boolean {
  const [a, b] = [plainSpelling(own), plainSpelling(typed)];
  if (a === b) return true;
  // Numbered names, such as `label2` beside `label`, are not typos.
  if (a.replace(/\d/g, '') === b.replace(/\d/g, '')) return false;
  return a.length >= MIN_MISSPELT_LENGTH && Math.abs(a.length - b.length) <= 1 && distance(a, b) === 1;
}

function listOf(names: string[]): string {
  if (names.length === 0) return ' It takes none.';
  return names.length > MAX_NAMES_SHOWN ? '' : ` It takes ${names.map(quoted).join(', ')}.`;
}
