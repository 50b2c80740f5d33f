import type { ToolArguments } from '../../contracts/calls.js';
import { hashOf } from '../../support/json.js';
import { forGemini, standardised } from './keywords.js';
import { DELETED_NAMES, forOpenApi, withAnyValuesParsed } from './openapi.js';
import { inlineReferences } from './references.js';
import { flattenRoot } from './root.js';
import { propertiesOf, requiredOf, type Schema, withNote } from './subschemas.js';

export type Provider = 'openai' | 'anthropic' | 'gemini';
/** Each framework has its own way to Gemini's older `parameters` field. */
export type Dialect = Provider | 'gemini-ai-sdk' | 'gemini-langchain';

/** JSON Schema of an object, with no `$ref`, and no union at its root. */
export type ParametersSchema = { type: 'object'; properties: Record<string, object>; [keyword: string]: unknown };

export interface AdaptedSchema {
  readonly schema: ParametersSchema;
  /** A model's arguments under the parameters' real names. */
  restore(args: ToolArguments): ToolArguments;
}

const isGeminiName = (name: string): boolean => /^[A-Za-z_]\w{0,63}$/.test(name);

/** One parameter with another name fails the whole request. */
const PARAMETER_NAMES: Record<Dialect, (name: string) => boolean> = {
  openai: () => true,
  anthropic: (name) => /^[\w.-]{1,64}$/.test(name),
  gemini: isGeminiName,
  'gemini-ai-sdk': isGeminiName,
  'gemini-langchain': (name) => isGeminiName(name) && !DELETED_NAMES.includes(name),
};

/** What a provider accepts in place of a tool's input schema. It throws the reason if there is no such thing. */
export function adaptSchema(original: Schema, dialect: Dialect): AdaptedSchema {
  const standard = standardised(flattenRoot(inlineReferences(original)));
  // Merging an `allOf` for Gemini can bring an object a requirement that none of its properties describes.
  const schema = dialect.startsWith('gemini') ? standardised(forGemini(standard)) : standard;
  const aliased = withAliases(schema, PARAMETER_NAMES[dialect]);
  if (dialect !== 'gemini-ai-sdk' && dialect !== 'gemini-langchain') return aliased;
  return {
    schema: forOpenApi(aliased.schema, dialect === 'gemini-ai-sdk' ? 'type' : 'nullable') as ParametersSchema,
    restore: (args) => withAnyValuesParsed(aliased.restore(args), schema) as ToolArguments,
  };
}

function withAliases(schema: Schema, isAllowed: (name: string) => boolean): AdaptedSchema {
  const aliases = aliasesFor(Object.keys(propertiesOf(schema)), isAllowed);
  const realNames = new Map([...aliases].map(([name, alias]) => [alias, name]));
  const properties = Object.entries(propertiesOf(schema)).map(([name, part]) => {
    const alias = aliases.get(name);
    return [alias ?? name, alias ? withNote(part, `(Stands for ${JSON.stringify(name)}.)`) : part] as const;
  });
  const required = requiredOf(schema).map((name) => aliases.get(name) ?? name);
  return {
    schema: {
      ...schema,
      type: 'object',
      properties: Object.fromEntries(properties),
      ...(required[0] !== undefined && { required }),
    },
    restore: (args) =>
      Object.fromEntries(Object.entries(args).map(([key, value]) => [realNames.get(key) ?? key, value])),
  };
}

function aliasesFor(names: readonly string[], isAllowed: (name: string) => boolean): Map<string, string> {
  const taken = new Set(names);
  const aliases = new Map<string, string>();
  for (const name of names.filter((candidate) => !isAllowed(candidate))) {
    const words = (name.match(/\w+/g) ?? []).join('_').slice(0, 48);
    let alias = words;
    for (let attempt = 0; !isAllowed(alias) || taken.has(alias); attempt++) {
      alias = `${/^[A-Za-z_]/.test(words) ? words : `p${words}`}_${hashOf([name, attempt]).slice(0, 6)}`;
    }
    taken.add(alias);
    aliases.set(name, alias);
  }
  return aliases;
}
