import type { ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { requiredOf, type Schema } from '../../schema/reading.js';
import { isDeeplyNested } from '../../support/json/deep-json.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { hashOf } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import { standardised, withKeywords, withPortablePatterns } from './keywords.js';
import { DELETED_NAMES, forOpenApi, type NullForm, withAnyValuesParsed } from './openapi.js';
import { inlineReferences } from './inline-references.js';
import { flattenRoot } from './flatten-root.js';
import { propertiesOf, withLevels, withNote } from './transforms.js';

/** What a provider takes in a tool's input schema. A rule that is absent is not known to exist. */
export interface SchemaRules {
  /** The names allowed for a top-level parameter. */
  readonly parameterName?: RegExp;
  /** The only keywords allowed. */
  readonly keywords?: ReadonlySet<string>;
  readonly takesLookaround?: boolean;
  /** In levels of JSON, of which a nested property takes two. */
  readonly maxDepth?: number;
  readonly maxBytes?: number;
  /** The most values in an `enum`. It applies with `keywords`. */
  readonly maxChoices?: number;
  /** The frameworks use Gemini's older `parameters` field, which takes OpenAPI, and each has its own form for null. */
  readonly openApi?: NullForm;
}

/** JSON Schema of an object, with no `$ref`, and no union at its root. */
export type ParametersSchema = { type: 'object'; properties: Record<string, object>; [keyword: string]: unknown };

export interface AdaptedSchema {
  readonly parameters: ParametersSchema;
  /** Maps aliased parameter names back to the real ones. It works for the aliases of any provider. */
  restore(args: ToolArguments): ToolArguments;
}

/** Gemini's rule for the name of a parameter, which is the strictest. */
export const PORTABLE_NAME = /^[A-Za-z_]\w{0,63}$/;
/** For any provider: a larger schema would take most of a model's context. */
const MAX_BYTES = 500_000;
/** Limits on the levels of subschemas. Each is tried in turn until the schema fits. */
const LEVELS = [Infinity, 14, 10, 7, 5, 3, 2, 1];

const isAllowedEverywhere = (name: string): boolean => PORTABLE_NAME.test(name) && !DELETED_NAMES.includes(name);

/** Converts a tool's input schema to one that the provider accepts. If that is impossible, it throws the reason. */
export function adaptSchema(original: Schema, rules: SchemaRules): AdaptedSchema {
  const { maxDepth = Infinity, maxBytes = MAX_BYTES } = rules;
  const flat = flattenRoot(inlineReferences(original));
  for (const levels of LEVELS) {
    const adapted = convert(standardised(withLevels(flat, levels)), rules);
    const { parameters } = adapted;
    if (!isDeeplyNested(parameters, maxDepth) && Buffer.byteLength(stringifyExactly(parameters)) <= maxBytes)
      return adapted;
  }
  throw new Error('its schema is larger or more deeply nested than the provider allows');
}

function convert(
  standard: Schema,
  { keywords, maxChoices, takesLookaround, parameterName, openApi }: SchemaRules,
): AdaptedSchema {
  // Standardised again, because merging an `allOf` can add a required name that has no property schema.
  const reduced = keywords ? standardised(withKeywords(standard, keywords, maxChoices)) : standard;
  const schema = withPortablePatterns(reduced, takesLookaround);
  const isDeleted = (name: string): boolean => openApi === 'nullable' && DELETED_NAMES.includes(name);
  const aliased = withAliases(schema, (name) => parameterName?.test(name) !== false && !isDeleted(name));
  if (!openApi) return aliased;
  return {
    parameters: forOpenApi(aliased.parameters, openApi) as ParametersSchema,
    restore: (args) => withAnyValuesParsed(aliased.restore(args), schema) as ToolArguments,
  };
}

function withAliases(schema: Schema, isAllowed: (name: string) => boolean): AdaptedSchema {
  const aliases = aliasesFor(Object.keys(propertiesOf(schema)));
  const aliasOf = (name: string): string | undefined => (isAllowed(name) ? undefined : aliases.get(name));
  const realNames = new Map([...aliases].map(([name, alias]) => [alias, name]));
  const realNameOf = (key: string, args: ToolArguments): string => {
    const name = realNames.get(key);
    if (name === undefined || !Object.hasOwn(args, name)) return name ?? key;
    throw new PatchbayError('INVALID_ARGUMENTS', `${quoted(key)} stands for ${quoted(name)}. Give only one of them.`);
  };
  const properties = Object.entries(propertiesOf(schema)).map(([name, part]) => {
    const alias = aliasOf(name);
    return [alias ?? name, alias ? withNote(part, `(Stands for ${JSON.stringify(name)}.)`) : part] as const;
  });
  const required = requiredOf(schema).map((name) => aliasOf(name) ?? name);
  return {
    parameters: {
      ...schema,
      type: 'object',
      properties: Object.fromEntries(properties),
      ...(required.length > 0 && { required }),
    },
    restore: (args) => Object.fromEntries(Object.entries(args).map(([key, value]) => [realNameOf(key, args), value])),
  };
}

/** Aliases are the same for all providers, because a resumed call runs before the framework reveals the provider. */
function aliasesFor(names: readonly string[]): Map<string, string> {
  const taken = new Set(names);
  const aliases = new Map<string, string>();
  for (const name of names.filter((candidate) => !isAllowedEverywhere(candidate)).sort()) {
    const words = (name.match(/\w+/g) ?? []).join('_').slice(0, 48);
    let alias = words;
    for (let attempt = 0; !isAllowedEverywhere(alias) || taken.has(alias); attempt++) {
      alias = `${/^[A-Za-z_]/.test(words) ? words : `p${words}`}_${hashOf([name, attempt]).slice(0, 6)}`;
    }
    taken.add(alias);
    aliases.set(name, alias);
  }
  return aliases;
}
