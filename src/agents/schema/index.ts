import type { ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { requiredOf, type Schema } from '../../schema/reading.js';
import { hashOf } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import { forGemini, standardised } from './keywords.js';
import { DELETED_NAMES, forOpenApi, withAnyValuesParsed } from './openapi.js';
import { inlineReferences } from './inline-references.js';
import { flattenRoot } from './flatten-root.js';
import { propertiesOf, withNote } from './transforms.js';

export type ModelProvider = 'openai' | 'anthropic' | 'gemini';
/** The frameworks use Gemini's older `parameters` field, and each converts a schema for it differently. */
export type ProviderDialect = ModelProvider | 'gemini-ai-sdk' | 'gemini-langchain';

/** JSON Schema of an object, with no `$ref`, and no union at its root. */
export type ParametersSchema = { type: 'object'; properties: Record<string, object>; [keyword: string]: unknown };

export interface AdaptedSchema {
  readonly parameters: ParametersSchema;
  /** Maps aliased parameter names back to the real ones. It works for the aliases of any dialect. */
  restore(args: ToolArguments): ToolArguments;
}

const isGeminiName = (name: string): boolean => /^[A-Za-z_]\w{0,63}$/.test(name);

/** The parameter names that each dialect allows. A single invalid name fails the whole request. */
const PARAMETER_NAMES: Record<ProviderDialect, (name: string) => boolean> = {
  openai: () => true,
  anthropic: (name) => /^[\w.-]{1,64}$/.test(name),
  gemini: isGeminiName,
  'gemini-ai-sdk': isGeminiName,
  'gemini-langchain': (name) => isGeminiName(name) && !DELETED_NAMES.includes(name),
};

const isAllowedEverywhere = (name: string): boolean => Object.values(PARAMETER_NAMES).every((allows) => allows(name));

/** Converts a tool's input schema to one that the provider accepts. If that is impossible, it throws the reason. */
export function adaptSchema(original: Schema, dialect: ProviderDialect): AdaptedSchema {
  const standard = standardised(flattenRoot(inlineReferences(original)));
  // Standardised again, because merging an `allOf` for Gemini can add a required name that has no property schema.
  const schema = dialect.startsWith('gemini') ? standardised(forGemini(standard)) : standard;
  const aliased = withAliases(schema, PARAMETER_NAMES[dialect]);
  if (dialect !== 'gemini-ai-sdk' && dialect !== 'gemini-langchain') return aliased;
  return {
    parameters: forOpenApi(aliased.parameters, dialect === 'gemini-ai-sdk' ? 'type' : 'nullable') as ParametersSchema,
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

/** Aliases are the same in all dialects, because a resumed call runs before the framework reveals the provider. */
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
