import type { ToolArguments } from '../../contracts/calls.js';
import { hashOf } from '../../support/json.js';
import { forGemini, standardised } from './keywords.js';
import { inlineReferences } from './references.js';
import { flattenRoot } from './root.js';
import { propertiesOf, requiredOf, type Schema, withNote } from './subschemas.js';

export type Provider = 'openai' | 'anthropic' | 'gemini';

/** JSON Schema of an object, with no `$ref`, and no union at its root. */
export type ParametersSchema = { type: 'object'; properties: Record<string, object>; [keyword: string]: unknown };

export interface AdaptedSchema {
  readonly schema: ParametersSchema;
  /** A model's arguments under the parameters' real names. */
  restore(args: ToolArguments): ToolArguments;
}

/** One parameter with another name fails the whole request. */
const PARAMETER_NAMES: Record<Provider, RegExp> = {
  openai: /^/,
  anthropic: /^[\w.-]{1,64}$/,
  gemini: /^[A-Za-z_]\w{0,63}$/,
};

/** What a provider accepts in place of a tool's input schema. It throws the reason if there is no such thing. */
export function adaptSchema(original: Schema, provider: Provider): AdaptedSchema {
  const standard = standardised(flattenRoot(inlineReferences(original)));
  // Merging an `allOf` for Gemini can bring an object a requirement that none of its properties describes.
  const schema = provider === 'gemini' ? standardised(forGemini(standard)) : standard;
  const aliases = aliasesFor(Object.keys(propertiesOf(schema)), PARAMETER_NAMES[provider]);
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

function aliasesFor(names: readonly string[], allowed: RegExp): Map<string, string> {
  const taken = new Set(names);
  const aliases = new Map<string, string>();
  for (const name of names.filter((candidate) => !allowed.test(candidate))) {
    const words = (name.match(/\w+/g) ?? []).join('_').slice(0, 48);
    let alias = words;
    for (let attempt = 0; !allowed.test(alias) || taken.has(alias); attempt++) {
      alias = `${/^[A-Za-z_]/.test(words) ? words : `p${words}`}_${hashOf([name, attempt]).slice(0, 6)}`;
    }
    taken.add(alias);
    aliases.set(name, alias);
  }
  return aliases;
}
