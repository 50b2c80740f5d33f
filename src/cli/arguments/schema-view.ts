import { choicesOf, itemsOf, listOf, type Schema, subschemasAt } from '../../schema/reading.js';
import { RefResolver } from '../../schema/references.js';
import { isRecord } from '../../support/json/json.js';

const CONDITIONALS = ['if', 'then', 'else', 'dependentSchemas', 'dependencies'];

/** What a JSON Schema says of a value, seen through its local `$ref`s and its unions. It validates nothing. */
export class SchemaView {
  readonly #parts: Schema[];

  /** Several `starts` are alternatives. `resolver` is that of the whole document, for a view of one part. */
  constructor(
    readonly schema: unknown,
    starts: unknown[] = [schema],
    private readonly resolver = new RefResolver(schema),
  ) {
    this.#parts = resolver.walk(starts, ['anyOf', 'oneOf', 'allOf']);
  }

  get types(): Set<unknown> {
    return new Set(this.#parts.flatMap(({ type }) => listOf(type)));
  }

  get choices(): unknown[] {
    return this.#parts.flatMap((part) => choicesOf(part) ?? []);
  }

  get takesAnyText(): boolean {
    return this.#parts.some((part) => listOf(part.type).includes('string') && !choicesOf(part)?.length);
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
      const { types, listsNames, choices } = this.#viewOf([branch]);
      return branch !== false && !listsNames && choices.length === 0 && (types.size === 0 || types.has('object'));
    };
    // Beside properties, a branch only adds a condition to them.
    return this.#parts.some(
      ({ properties, anyOf, oneOf }) => !properties && [anyOf, oneOf].flatMap(listOf).some(isOpen),
    );
  }

  /** Whether the schema lists its properties, even if the list is empty. */
  get listsNames(): boolean {
    return this.#parts.some(({ properties, additionalProperties }) => properties || additionalProperties === false);
  }

  /** A view of the same value that includes the conditional subschemas. */
  get withConditions(): SchemaView {
    const conditional = this.#parts.flatMap((part) => subschemasAt(part, CONDITIONALS));
    const more = conditional.filter((part) => !this.#parts.includes(part));
    return more.length === 0 ? this : this.#viewOf([...this.#parts, ...more]).withConditions;
  }

  /** Whether the schema has a `$ref` that this view cannot follow, and so may have more properties. */
  get isPartial(): boolean {
    return this.#parts.some(
      (part) => part.$dynamicRef || (typeof part.$ref === 'string' && !this.resolver.targetOf(part)),
    );
  }

  get items(): SchemaView {
    return this.#viewOf(this.#all('items'));
  }

  /** The schema of a tuple's item at `index`, or else the schema of all items. */
  item(index: number): SchemaView {
    const own = this.#parts.flatMap((part) => itemsOf(part).prefix[index] ?? []);
    return own.length > 0 ? this.#viewOf(own) : this.items;
  }

  /** Whether it is one of several kinds of object, so that its fields do not all go together. */
  get hasAlternatives(): boolean {
    const hasFields = (branch: unknown): boolean => {
      const { names, required, items } = this.#viewOf([branch]);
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
    return this.#viewOf(named.length > 0 ? named : this.#all('additionalProperties'));
  }

  /** The nearest value of a keyword such as `description`. */
  keyword(name: string): unknown {
    return this.#all(name)[0];
  }

  #viewOf(starts: unknown[]): SchemaView {
    return new SchemaView(starts.length > 1 ? { anyOf: starts } : (starts[0] ?? {}), starts, this.resolver);
  }

  #all(keyword: string): unknown[] {
    return this.#parts.map((part) => part[keyword]).filter((value) => value !== undefined);
  }
}
