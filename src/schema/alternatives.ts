import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { choicesOf, itemsOf, jsonTypeOf, type Schema, typesOf } from './reading.js';
import { RefResolver } from './references.js';

/** A schema in disjunctive normal form: a list of alternatives, each a list of schemas whose own keywords all apply. */
export type Alternatives = readonly (readonly Schema[])[];

const ANYTHING: Alternatives = [[]];
/** Unions multiply under `allOf`. Past this many alternatives, a schema is taken to allow anything. */
const MAX_ALTERNATIVES = 256;

/** Finds what a schema allows at each position in a value, through references and unions. If unsure, it allows more. */
export class SchemaAlternatives {
  readonly #schema: Schema;
  readonly #resolver: RefResolver;
  readonly #known = new Map<Schema, Alternatives>();

  constructor(schema: Schema) {
    this.#schema = withBigInts(schema);
    this.#resolver = new RefResolver(this.#schema);
  }

  get root(): Alternatives {
    return this.#of(this.#schema);
  }

  ofProperty(alternatives: Alternatives, name: string): Alternatives {
    return this.#ofPart(alternatives, 'object', ({ properties, patternProperties, additionalProperties }) => {
      if (isRecord(properties) && Object.hasOwn(properties, name)) return properties[name];
      // A server's pattern could be slow, so it is not run here, and any value is assumed to be allowed.
      return patternProperties ? true : additionalProperties;
    });
  }

  ofItem(alternatives: Alternatives, index: number): Alternatives {
    return this.#ofPart(alternatives, 'array', (schema) => {
      const { prefix, rest } = itemsOf(schema);
      return index < prefix.length ? prefix[index] : rest;
    });
  }

  #ofPart(alternatives: Alternatives, type: string, partOf: (schema: Schema) => unknown): Alternatives {
    const containers = alternatives.filter((alternative) => allows([alternative], type));
    return anyOf(containers.map((alternative) => allOf(alternative.map((schema) => this.#of(partOf(schema))))));
  }

  #of(schema: unknown): Alternatives {
    if (!isRecord(schema)) return schema === false ? [] : ANYTHING;
    let alternatives = this.#known.get(schema);
    if (alternatives) return alternatives;
    // A cycle of references ends here.
    this.#known.set(schema, ANYTHING);
    const each = (list: unknown): Alternatives[] =>
      Array.isArray(list) ? list.map((part) => this.#of(part)) : [ANYTHING];
    const unions = [schema.anyOf, schema.oneOf].map((list) => anyOf(each(list)));
    alternatives = allOf([[[schema]], this.#of(this.#resolver.targetOf(schema)), ...each(schema.allOf), ...unions]);
    if (schema.nullable === true) alternatives = anyOf([alternatives, [[{ type: 'null' }]]]);
    this.#known.set(schema, alternatives);
    return alternatives;
  }
}

/** Whether any alternative allows a type. `'number'` means a number with a fraction. */
export function allows(alternatives: Alternatives, type: string): boolean {
  return alternatives.some((alternative) => alternative.every((schema) => ownKeywordsAllow(schema, type)));
}

/** Like `allows` for a string, but the text must also match any `enum` or `const`. */
export function allowsText(alternatives: Alternatives, text: string): boolean {
  const isChoice = (schema: Schema): boolean => choicesOf(schema)?.includes(text) ?? true;
  return alternatives.some((alternative) => allows([alternative], 'string') && alternative.every(isChoice));
}

function ownKeywordsAllow(schema: Schema, type: string): boolean {
  const types = typesOf(schema);
  const jsonType = type === 'integer' ? 'number' : type;
  if (types.length > 0 && !types.includes(type) && !types.includes(jsonType)) return false;
  return choicesOf(schema)?.some((value) => jsonTypeOf(value) === jsonType) ?? true;
}

function anyOf(choices: readonly Alternatives[]): Alternatives {
  const alternatives = choices.flat();
  return alternatives.length > MAX_ALTERNATIVES ? ANYTHING : alternatives;
}

function allOf(parts: readonly Alternatives[]): Alternatives {
  let alternatives = ANYTHING;
  for (const part of parts) {
    if (part === ANYTHING || alternatives.length * part.length > MAX_ALTERNATIVES) continue;
    alternatives = alternatives.flatMap((alternative) => part.map((more) => [...new Set([...alternative, ...more])]));
  }
  return alternatives;
}
