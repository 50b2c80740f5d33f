import { unescape } from 'node:querystring';
import { memberOf, pointerKey } from '../../schema/subschemas.js';
import { isRecord } from '../../support/json/json.js';

type Schema = Record<string, unknown>;

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : value === undefined ? [] : [value]);
const choicesOf = (schema: Schema): unknown[] => ('const' in schema ? [schema.const] : listOf(schema.enum));

/** What a JSON Schema says of a value, seen through its local `$ref`s and its unions. It validates nothing. */
export class SchemaView {
  /** The part of the root that this is a view of. */
  readonly schema: unknown;
  readonly #root: unknown;
  readonly #parts: Schema[];

  constructor(root: unknown, starts: unknown[] = [root]) {
    this.#root = root;
    this.schema = starts.length > 1 ? { anyOf: starts } : (starts[0] ?? {});
    // A set is iterated to its growing end, and takes no part twice, so a cycle ends.
    const parts = new Set(starts.filter(isRecord));
    for (const { $ref, anyOf, oneOf, allOf } of parts) {
      const linked = [typeof $ref === 'string' && resolve(root, $ref), ...[anyOf, oneOf, allOf].flatMap(listOf)];
      for (const part of linked) if (isRecord(part)) parts.add(part);
    }
    this.#parts = [...parts];
  }

  get types(): Set<unknown> {
    return new Set(this.#parts.flatMap(({ type }) => listOf(type)));
  }

  /** The values of its `enum`s and `const`s. */
  get choices(): unknown[] {
    return this.#parts.flatMap(choicesOf);
  }

  get takesAnyText(): boolean {
    return this.#parts.some((part) => listOf(part.type).includes('string') && choicesOf(part).length === 0);
  }

  get names(): string[] {
    return [...new Set(this.#parts.flatMap(({ properties }) => (isRecord(properties) ? Object.keys(properties) : [])))];
  }

  get required(): unknown[] {
    return this.#parts.flatMap(({ required }) => listOf(required));
  }

  /** Whether it says that there may be properties besides those that it names. */
  get takesOtherNames(): boolean {
    return this.#parts.some(
      (part) => part.additionalProperties || part.patternProperties || part.unevaluatedProperties || part.propertyNames,
    );
  }

  /** Whether it is a union, of which one branch takes any object. */
  get hasOpenBranch(): boolean {
    const isOpen = (branch: unknown): boolean => {
      const { types, listsNames, choices } = new SchemaView(this.#root, [branch]);
      return branch !== false && !listsNames && choices.length === 0 && (types.size === 0 || types.has('object'));
    };
    // Beside properties, a branch only adds a condition to them.
    return this.#parts.some(
      ({ properties, anyOf, oneOf }) => !properties && [anyOf, oneOf].flatMap(listOf).some(isOpen),
    );
  }

  /** Whether it lists its properties, if only to say that it has none. */
  get listsNames(): boolean {
    return this.#parts.some(({ properties, additionalProperties }) => properties || additionalProperties === false);
  }

  /** The same value, also seen through the parts that apply only under a condition. */
  get withConditions(): SchemaView {
    const dependents = [...this.#all('dependentSchemas'), ...this.#all('dependencies')].filter(isRecord);
    const parts = [...['if', 'then', 'else'].flatMap((name) => this.#all(name)), ...dependents.flatMap(Object.values)];
    const more = parts.filter((part) => isRecord(part) && !this.#parts.includes(part));
    return more.length === 0 ? this : new SchemaView(this.#root, [...this.#parts, ...more]).withConditions;
  }

  /** Whether a `$ref` leads where this view does not follow, so that it may have more names. */
  get isPartial(): boolean {
    return this.#parts.some(
      ({ $ref, $dynamicRef }) => $dynamicRef || (typeof $ref === 'string' && !resolve(this.#root, $ref)),
    );
  }

  get items(): SchemaView {
    return new SchemaView(this.#root, this.#all('items'));
  }

  /** A tuple's item, or else any item. */
  item(index: number): SchemaView {
    const own = [...this.#all('prefixItems'), ...this.#all('items')].flatMap((all) =>
      Array.isArray(all) ? (all[index] ?? []) : [],
    );
    return own.length > 0 ? new SchemaView(this.#root, own) : this.items;
  }

  /** Whether it is one of several kinds of object, so that its fields do not all go together. */
  get hasAlternatives(): boolean {
    const hasFields = (branch: unknown): boolean => {
      const { names, required, items } = new SchemaView(this.#root, [branch]);
      return names.length + required.length + items.names.length > 0;
    };
    return [...this.#all('anyOf'), ...this.#all('oneOf')].some(
      (branches) => listOf(branches).filter(hasFields).length > 1,
    );
  }

  property(name: string): SchemaView {
    const named = this.#all('properties').flatMap((all) =>
      isRecord(all) && Object.hasOwn(all, name) ? [all[name]] : [],
    );
    return new SchemaView(this.#root, named.length > 0 ? named : this.#all('additionalProperties'));
  }

  /** The nearest value of a keyword such as `description`. */
  keyword(name: string): unknown {
    return this.#all(name)[0];
  }

  #all(keyword: string): unknown[] {
    return this.#parts.map((part) => part[keyword]).filter((value) => value !== undefined);
  }
}

function resolve(root: unknown, reference: string): unknown {
  const [start, ...steps] = reference.split('/');
  if (start !== '#') return undefined;
  return steps.map((step) => pointerKey(unescape(step))).reduce(memberOf, root);
}
