import { quoted } from '../../support/text/text.js';
import { UsageError } from '../terminal/invocation.js';
import type { SchemaView } from './schema-view.js';

/** A property name, an array index, or `null` for `[]` with no index. */
export type PathStep = string | number | null;

interface ArgumentPath {
  readonly steps: PathStep[];
  readonly schema: SchemaView;
}

const INDEX = /^\[(\d*)\]/;

/** Follows a key such as `items[0].sku` through the schema. A name that has a dot or a bracket in it stays whole. */
export function parsePath(key: string, root: SchemaView): ArgumentPath {
  const unclear = (advice: string): UsageError => new UsageError(`The path ${quoted(key)} is unclear. ${advice}`);
  const steps: PathStep[] = [];
  let schema = root;
  for (let rest = `.${key}`; rest !== ''; ) {
    const walked = key.slice(0, Math.max(0, key.length - rest.length));
    const { types, names } = schema;
    const mayBe = (type: string): boolean => types.size === 0 || types.has(type);
    const index = INDEX.exec(rest) ?? (mayBe('object') ? null : /^\.(\d+)(?=$|[.[])/.exec(rest));
    if (index) {
      if (!mayBe('array')) throw unclear(`${quoted(walked)} is not a list.`);
      steps.push(index[1] ? Number(index[1]) : null);
      schema = schema.item(Number(index[1]));
      rest = rest.slice(index[0].length);
      continue;
    }
    if (!/^\.[^.[]/.test(rest) && !names.includes(rest.slice(1)))
      throw unclear('Write it as in to.zip or items[0].sku.');
    if (!mayBe('object') && steps.length > 0) {
      throw unclear(
        types.has('array') ? `Say which item, as in ${walked}[0]${rest}.` : `${quoted(walked)} has no fields.`,
      );
    }
    const name = nextName(rest.slice(1), schema);
    // The schema does not have this name, so the rest of the path cannot be split and is kept whole.
    if (names.length > 0 && !names.includes(name) && !schema.takesOtherNames) {
      return { steps: [...steps, rest.slice(1)], schema: schema.property(name) };
    }
    steps.push(name);
    schema = schema.property(name);
    rest = rest.slice(name.length + 1);
  }
  return { steps, schema };
}

/** The longest of the object's own names that starts the path. In a free-form object, a dot is part of a name. */
function nextName(path: string, object: SchemaView): string {
  const starts = (name: string): boolean => path.startsWith(name) && /^($|[.[])/.test(path.slice(name.length));
  const [own] = object.names.filter(starts).sort((a, b) => b.length - a.length);
  if (own !== undefined) return own;
  const hasFields = object.property(path).types.has('object');
  return path.split(hasFields ? /[.[]/ : /\[\d*\]/)[0] ?? path;
}
