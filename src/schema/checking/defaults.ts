import type { ErrorObject } from 'ajv';
import { _, str } from 'ajv/dist/core.js';
import type { Keyword } from './keywords.js';
import { itemsOf, memberOf, type Schema, subschemasAt } from '../reading.js';
import { keysOfPointer, type RefResolver } from '../references.js';

interface Omission {
  readonly object: object;
  readonly name: string;
  /** The schema that has the `required`. */
  readonly schema: Schema;
}

/** The allowed omissions, by the object that lacks the property. */
export type Omissions = WeakMap<object, readonly Omission[]>;

const BRANCHES = ['anyOf', 'oneOf', 'then', 'else', 'dependentSchemas', 'dependencies'];

/**
 * Lets a required property be left out if it has a default, which the server will fill in.
 *
 * Only omissions that a strict check has reported are allowed. Relaxing every `required` beforehand would change what
 * `oneOf`, `not` and `if` decide, and so refuse values that are valid as they stand.
 */
export class Defaults {
  /** Set before each check. */
  allowed: Omissions | undefined;

  /** `required`, except for the allowed omissions. */
  readonly keyword: Keyword = {
    keyword: 'required',
    type: 'object',
    schemaType: 'array',
    error: {
      message: ({ params }) => str`must have required property '${params.name}'`,
      params: ({ params }) => _`${params.omission}`,
    },
    code: (context) => {
      const { gen, data, parentSchema: schema } = context;
      const isAllowed = (object: object, name: string): boolean | undefined =>
        this.allowed?.get(object)?.some((allowed) => allowed.name === name && allowed.schema === schema);
      const find = (object: object, name: string): Omission | undefined =>
        Object.hasOwn(object, name) || isAllowed(object, name) ? undefined : { object, name, schema };
      for (const name of context.schema as string[]) {
        const omission = gen.const('omission', _`${gen.scopeValue('func', { ref: find })}(${data}, ${name})`);
        context.setParams({ name, omission });
        context.fail(omission);
      }
    },
  };

  constructor(
    private readonly root: Schema,
    private readonly resolver: RefResolver,
  ) {}

  /** The missing properties that have a default, among the errors of a strict check. */
  omissionsWithDefault(errors: readonly ErrorObject[]): Omissions | undefined {
    let omissions: Omissions | undefined;
    for (const { keyword, instancePath, params } of errors) {
      const omission = params as Omission;
      if (keyword !== 'required' || !this.#hasDefault(omission, keysOfPointer(instancePath))) continue;
      omissions ??= new WeakMap();
      omissions.set(omission.object, [...(omissions.get(omission.object) ?? []), omission]);
    }
    return omissions;
  }

  /** Whether the default is in the schema that requires the property, or in one that applies together with it. */
  #hasDefault({ name, schema }: Omission, path: readonly string[]): boolean {
    const givesDefault = (group: readonly Schema[]): boolean =>
      this.#withConjuncts(group.map(({ properties }) => memberOf(properties, name))).some((part) => 'default' in part);

    const search = (outer: readonly Schema[], entered: readonly unknown[], depth: number): boolean => {
      const added = this.#withConjuncts(entered).filter((part) => !outer.includes(part));
      if (added.length === 0) return false;
      const group = [...outer, ...added];
      const key = path[depth];
      const members = key === undefined ? [] : group.flatMap((part) => memberSchemas(part, key));
      const isFound =
        key === undefined ? group.includes(schema) && givesDefault(group) : search([], members, depth + 1);
      const branches = added.flatMap((part) => subschemasAt(part, BRANCHES));
      return isFound || branches.some((branch) => search(group, [branch], depth));
    };
    return givesDefault(this.#withConjuncts([schema])) || search([], [this.root], 0);
  }

  /** The schemas, and all that apply together with them through `$ref` and `allOf`. */
  #withConjuncts(schemas: readonly unknown[]): Schema[] {
    return this.resolver.walk(schemas, ['allOf']);
  }
}

function memberSchemas(schema: Schema, key: string): unknown[] {
  const { properties, patternProperties, additionalProperties } = schema;
  const { prefix, rest } = itemsOf(schema);
  return [
    memberOf(properties, key) ?? additionalProperties,
    memberOf(prefix, key) ?? rest,
    // The search ends only at the schema that reported the omission, so the patterns need not be matched.
    ...Object.values(patternProperties ?? {}),
  ];
}
