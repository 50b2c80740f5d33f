import { choicesOf, requiredOf, type Schema } from '../../schema/reading.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { canonicalJson, isRecord } from '../../support/json/json.js';
import { truncate } from '../../support/text/text.js';
import { branchesOf, merged, propertiesOf, propertyVariants, withNote } from './transforms.js';

const MAX_NOTE_CHARS = 2000;

/** Merges the root's unions into one object schema, as providers require. It allows at least what the original does. */
export function flattenRoot(schema: Schema): Schema {
  const { allOf, anyOf, oneOf, if: _, then, else: otherwise, not: __, enum: ___, const: ____, ...plain } = schema;
  let flat = merged([...branchesOf(allOf).map(flattenRoot), plain]);
  for (const union of [anyOf, oneOf].filter(Boolean)) {
    const branches = branchesOf(union).filter(mayBeObject).map(flattenRoot);
    if (branches.length === 0) throw new Error('its schema allows no object as input');
    flat = withChoice(withPropertiesOf(flat, branches), branches);
  }
  return { ...withPropertiesOf(flat, [then, otherwise].filter(isRecord).map(flattenRoot)), type: 'object' };
}

const mayBeObject = ({ type = 'object' }: Schema): boolean => [type].flat().includes('object');

/** Adds the branches' properties. One that the schema itself describes is kept, since it holds for every branch. */
function withPropertiesOf(schema: Schema, branches: readonly Schema[]): Schema {
  const shared = propertiesOf(schema);
  const added = propertyVariants(branches)
    .filter(([name]) => !Object.hasOwn(shared, name) || Object.keys(shared[name]!).length === 0)
    .map(([name, variants]) => [name, eitherOf(variants)] as const);
  return { ...schema, properties: { ...shared, ...Object.fromEntries(added) } };
}

function eitherOf(variants: readonly Schema[]): Schema {
  const distinct = [...new Map(variants.map((variant) => [canonicalJson(variant), variant])).values()];
  if (distinct.length === 1) return distinct[0]!;
  const values = distinct.flatMap((variant) => choicesOf(variant) ?? [undefined]);
  return values.every((value) => typeof value === 'string')
    ? { type: 'string', enum: [...new Set(values)] }
    : { anyOf: distinct };
}

/** Requires what every branch requires, and lists the branches' other requirements in the description. */
function withChoice(schema: Schema, branches: readonly Schema[]): Schema {
  const requirements = branches.map((branch) => new Set(requiredOf(branch)));
  const always = new Set(requiredOf(branches[0]!).filter((name) => requirements.every((names) => names.has(name))));
  const forms = branches.map((branch) => {
    const fixed = Object.entries(propertiesOf(branch)).filter(([, part]) => choicesOf(part)?.length === 1);
    const form = new Map(fixed.map(([name, part]) => [name, `${name}=${stringifyExactly(choicesOf(part)?.[0])}`]));
    for (const name of requiredOf(branch)) if (!always.has(name) && !form.has(name)) form.set(name, name);
    return [...form.values()].join(' and ');
  });
  const flat = merged([schema, { required: [...always] }]);
  if (!forms.some(Boolean)) return flat;
  const choices = forms.map((form) => form || 'none of these').join('; or ');
  return withNote(flat, `Give ${truncate(choices, MAX_NOTE_CHARS)}.`);
}
