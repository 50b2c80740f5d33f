import { isRecord } from '../support/json.js';
import { resolverFor, type Schema, typesOf } from './reading.js';

/** The alternatives that a schema allows. Each is a list of schemas whose own keywords all apply. */
export type Forms = readonly (readonly Schema[])[];

const ANYTHING: Forms = [[]];
/** Unions multiply under `allOf`. Past this many alternatives, a schema is taken to allow anything. */
const MOST_FORMS = 256;

/** Reads what a schema allows at each place in a value, through references and unions. In doubt, it allows more. */
export class SchemaForms {
  readonly #schema: Schema;
  readonly #resolve: (ref: string) => Schema;
  readonly #known = new Map<Schema, Forms>();

  constructor(schema: Schema) {
    this.#schema = schema;
    this.#resolve = resolverFor(schema);
  }

  get root(): Forms {
    return this.#of(this.#schema);
  }

  ofProperty(forms: Forms, name: string): Forms {
    return this.#ofPart(forms, 'object', ({ properties, patternProperties, additionalProperties }) => {
      if (isRecord(properties) && Object.hasOwn(properties, name)) return properties[name];
      // A server's pattern is not run here.
      return patternProperties ? true : additionalProperties;
    });
  }

  ofItem(forms: Forms, index: number): Forms {
    return this.#ofPart(forms, 'array', ({ items, prefixItems, additionalItems }) => {
      const [tuple, rest] = Array.isArray(items) ? [items, additionalItems] : [prefixItems, items];
      return Array.isArray(tuple) && index < tuple.length ? tuple[index] : rest;
    });
  }

  #ofPart(forms: Forms, type: string, partOf: (schema: Schema) => unknown): Forms {
    const holders = forms.filter((form) => allows([form], type));
    return anyOf(holders.map((form) => allOf(form.map((schema) => this.#of(partOf(schema))))));
  }

  #of(schema: unknown): Forms {
    if (!isRecord(schema)) return schema === false ? [] : ANYTHING;
    let forms = this.#known.get(schema);
    if (forms) return forms;
    // A cycle of references ends here.
    this.#known.set(schema, ANYTHING);
    const each = (list: unknown): Forms[] => (Array.isArray(list) ? list.map((part) => this.#of(part)) : [ANYTHING]);
    const unions = [schema.anyOf, schema.oneOf].map((list) => anyOf(each(list)));
    forms = allOf([[[schema]], this.#ofReference(schema.$ref), ...each(schema.allOf), ...unions]);
    if (schema.nullable === true) forms = anyOf([forms, [[{ type: 'null' }]]]);
    this.#known.set(schema, forms);
    return forms;
  }

  #ofReference(ref: unknown): Forms {
    if (typeof ref !== 'string') return ANYTHING;
    try {
      return this.#of(this.#resolve(ref));
    } catch {
      return ANYTHING;
    }
  }
}

/** `'number'` stands for a number with a fraction. */
export function allows(forms: Forms, type: string): boolean {
  return forms.some((form) => form.every((schema) => ownKeywordsAllow(schema, type)));
}

function ownKeywordsAllow(schema: Schema, type: string): boolean {
  const types = typesOf(schema);
  const jsonType = type === 'integer' ? 'number' : type;
  if (types.length > 0 && !types.includes(type) && !types.includes(jsonType)) return false;
  const values = 'const' in schema ? [schema.const] : schema.enum;
  return !Array.isArray(values) || values.some((value) => jsonTypeOf(value) === jsonType);
}

const jsonTypeOf = (value: unknown): string =>
  value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;

function anyOf(choices: readonly Forms[]): Forms {
  const forms = choices.flat();
  return forms.length > MOST_FORMS ? ANYTHING : forms;
}

function allOf(parts: readonly Forms[]): Forms {
  let forms = ANYTHING;
  for (const part of parts) {
    if (part === ANYTHING || forms.length * part.length > MOST_FORMS) continue;
    forms = forms.flatMap((form) => part.map((more) => [...new Set([...form, ...more])]));
  }
  return forms;
}
