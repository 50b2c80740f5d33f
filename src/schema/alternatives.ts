import { spend } from '../support/async/step-limit.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { choicesOf, itemsOf, JSON_TYPES, jsonTypeOf, type Schema, typesOf } from './reading.js';
import { RefResolver } from './references.js';

/** A schema in disjunctive normal form: a list of alternatives, each a list of schemas whose own keywords all apply. */
export type Alternatives = readonly (readonly Schema[])[];

const ANYTHING: Alternatives = [[]];
/** Unions multiply under `allOf`. Past this many alternatives, a schema is taken to allow anything. */
const MAX_ALTERNATIVES = 256;
/** A chain of references or unions that is longer than this could overflow the stack, and is taken to allow anything. */
const MAX_CHAIN = 200;

/** What one schema's own keywords allow. */
interface OwnRules {
  readonly types: ReadonlySet<unknown>;
  readonly choices: ReadonlySet<unknown> | undefined;
}

// Kept with each schema, so that a call does not cost as much as its whole schema.
const documents = new WeakMap<Schema, { root: Schema; resolver: RefResolver }>();
const ownRules = new WeakMap<Schema, OwnRules>();

/** Finds what a schema allows at each position in a value, through references and unions. If unsure, it allows more. */
export class SchemaAlternatives {
  readonly #schema: Schema;
  readonly #resolver: RefResolver;
  readonly #known = new Map<Schema, Alternatives>();

  constructor(schema: Schema) {
    let document = documents.get(schema);
    if (!document) {
      const root = withBigInts(schema);
      documents.set(schema, (document = { root, resolver: new RefResolver(root) }));
    }
    this.#schema = document.root;
    this.#resolver = document.resolver;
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
    spend(5 * alternatives.length);
    const containers = alternatives.filter((alternative) => allows([alternative], type));
    return anyOf(containers.map((alternative) => allOf(alternative.map((schema) => this.#of(partOf(schema))))));
  }

  #of(schema: unknown, chain = 0): Alternatives {
    spend(5);
    if (!isRecord(schema)) return schema === false ? [] : ANYTHING;
    let alternatives = this.#known.get(schema);
    if (alternatives) return alternatives;
    if (chain === MAX_CHAIN) return ANYTHING;
    spend(50);
    // A cycle of references ends here.
    this.#known.set(schema, ANYTHING);
    const each = (list: unknown): Alternatives[] =>
      Array.isArray(list) ? list.map((part) => this.#of(part, chain + 1)) : [ANYTHING];
    const unions = [schema.anyOf, schema.oneOf].map((list) => anyOf(each(list)));
    alternatives = allOf([
      [[schema]],
      this.#of(this.#resolver.targetOf(schema), chain + 1),
      ...each(schema.allOf),
      ...unions,
    ]);
    if (schema.nullable === true) alternatives = anyOf([alternatives, [[{ type: 'null' }]]]);
    this.#known.set(schema, alternatives);
    return alternatives;
  }
}

/** Whether any alternative allows a type. `'number'` means a number with a fraction. */
export function allows(alternatives: Alternatives, type: string): boolean {
  spend(alternatives.length);
  return alternatives.some((alternative) => alternative.every((schema) => rulesOf(schema).types.has(type)));
}

/** Like `allows` for a string, but the text must also match any `enum` or `const`. */
export function allowsText(alternatives: Alternatives, text: string): boolean {
  const isChoice = (schema: Schema): boolean => rulesOf(schema).choices?.has(text) ?? true;
  return alternatives.some((alternative) => allows([alternative], 'string') && alternative.every(isChoice));
}

/** Whether a schema's `const` or `enum` has only strings, and not this one, as a union's other branch does. */
export function isOtherTag(schema: Schema, text: string): boolean {
  const { types, choices } = rulesOf(schema);
  return choices !== undefined && !choices.has(text) && types.size === Number(types.has('string'));
}

function rulesOf(schema: Schema): OwnRules {
  spend(1);
  let rules = ownRules.get(schema);
  if (rules) return rules;
  const [stated, choices] = [typesOf(schema), choicesOf(schema)];
  const ofChoices = choices && new Set(choices.map(jsonTypeOf));
  const types = ([...JSON_TYPES] as string[]).filter((type) => {
    const jsonType = type === 'integer' ? 'number' : type;
    const isStated = stated.length === 0 || stated.includes(type) || stated.includes(jsonType);
    return isStated && (ofChoices?.has(jsonType) ?? true);
  });
  ownRules.set(schema, (rules = { types: new Set(types), choices: choices && new Set(choices) }));
  spend(50);
  return rules;
}

function anyOf(choices: readonly Alternatives[]): Alternatives {
  if (choices.length === 1) return choices[0]!;
  const count = choices.reduce((sum, { length }) => sum + length, 0);
  if (count > MAX_ALTERNATIVES) return ANYTHING;
  spend(2 * (choices.length + count));
  return choices.flat();
}

function allOf(parts: readonly Alternatives[]): Alternatives {
  let alternatives = ANYTHING;
  for (const part of parts) {
    if (part === ANYTHING || alternatives.length * part.length > MAX_ALTERNATIVES) continue;
    alternatives =
      alternatives === ANYTHING ? part : alternatives.flatMap((one) => part.map((more) => both(one, more)));
  }
  return alternatives;
}

function both(one: readonly Schema[], other: readonly Schema[]): Schema[] {
  spend(10 + 2 * (one.length + other.length));
  return [...new Set([...one, ...other])];
}
