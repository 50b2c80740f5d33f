import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { choicesOf, itemsOf, listOf, requiredOf, type Schema } from '../reading.js';
import { RefResolver } from '../references.js';

type TypeField = { readonly name: string; readonly isRequired: boolean; readonly node: TypeNode };

export type TypeShape =
  | { readonly kind: 'keyword'; readonly name: string; readonly mayBeLarge?: boolean }
  | { readonly kind: 'literal'; readonly value: unknown }
  | { readonly kind: 'union' | 'intersection'; readonly members: readonly TypeNode[] }
  | { readonly kind: 'array'; readonly first: readonly TypeNode[]; readonly minItems: number; readonly rest?: TypeNode }
  | { readonly kind: 'object'; readonly fields: readonly TypeField[]; readonly rest?: TypeNode };

/** One subschema as a type. References make the nodes a graph, whose cycles all pass through an object or an array. */
export interface TypeNode {
  shape: TypeShape;
  readonly schema: Schema;
  /** The word from which its alias is named, if it gets one. */
  readonly key: string;
  uses: number;
  /** An upper bound on its alternatives once TypeScript has expanded its intersections of unions. */
  width: number;
}

/** Deeper unions and chains of references are `unknown`. */
const MAX_NESTING = 32;
/** TypeScript refuses an intersection that multiplies out to 100,000 alternatives, and is slow well before that. */
const MAX_INTERSECTION_WIDTH = 10_000;
const PRIMITIVES = new Set<unknown>(['string', 'number', 'integer', 'boolean', 'null']);
const OBJECT_KEYWORDS = ['properties', 'required', 'additionalProperties', 'patternProperties'];
const CONTENT_KEYWORDS = ['properties', 'required', 'items', 'prefixItems'];
const SAMPLE_KEYWORDS = ['minimum', 'exclusiveMinimum', 'maximum', 'exclusiveMaximum', 'default', 'examples'];
const UNKNOWN: TypeShape = { kind: 'keyword', name: 'unknown' };
const NEVER: TypeShape = { kind: 'keyword', name: 'never' };

const recordOf = (value: unknown): Schema => (isRecord(value) ? value : {});
const isStated = (value: unknown): boolean => Object.keys(value ?? {}).length > 0;
const nodeOf = (shape: TypeShape): TypeNode => ({ shape, schema: {}, key: '', uses: 1, width: widthOf(shape) });
export const isKeyword = ({ shape }: TypeNode, name: string): boolean =>
  shape.kind === 'keyword' && shape.name === name;

/** Reads any value as a schema. What TypeScript cannot say, such as `not`, makes a type wider and never narrower. */
export function typeGraph(schema: unknown, root: unknown = schema): TypeNode {
  const exact = withBigInts(schema);
  return new GraphBuilder(new RefResolver(root === schema ? exact : withBigInts(root))).build(exact);
}

class GraphBuilder {
  readonly #nodes = new Map<Schema, TypeNode>();
  readonly #unread = new Set<TypeNode>();
  readonly #reading = new Set<TypeNode>();

  constructor(private readonly resolver: RefResolver) {}

  build(schema: unknown): TypeNode {
    const top = this.#enqueue(schema, '');
    for (const node of this.#unread) this.#read(node);
    return top;
  }

  /**
   * Queues a field's or an item's schema. Only a union's members and `$ref` targets are read at once, so a cycle found
   * while reading passes through no object or array, and TypeScript would refuse it.
   */
  #enqueue(schema: unknown, key: string): TypeNode {
    if (!isRecord(schema)) return nodeOf(schema === false ? NEVER : UNKNOWN);
    let node = this.#nodes.get(schema);
    if (!node) {
      node = { shape: UNKNOWN, schema, key, uses: 0, width: 1 };
      this.#nodes.set(schema, node);
      this.#unread.add(node);
    }
    node.uses++;
    return node;
  }

  #readNow(schema: unknown, key: string): TypeNode {
    if (this.#reading.size >= MAX_NESTING) return nodeOf(UNKNOWN);
    const node = this.#enqueue(schema, key);
    if (this.#reading.has(node)) return nodeOf(UNKNOWN);
    this.#read(node);
    return node;
  }

  #read(node: TypeNode): void {
    if (!this.#unread.delete(node)) return;
    this.#reading.add(node);
    const shape = this.#shapeOf(node);
    const isNullable = node.schema.nullable === true;
    node.shape = isNullable ? union([nodeOf(shape), nodeOf({ kind: 'keyword', name: 'null' })]) : shape;
    node.width = widthOf(node.shape);
    this.#reading.delete(node);
  }

  #shapeOf({ schema, key }: TypeNode): TypeShape {
    const choices = choicesOf(schema);
    if (choices) return union(choices.map((value) => nodeOf({ kind: 'literal', value: value ?? null })));
    const { $ref, allOf, anyOf, oneOf } = schema;
    const targetKey = typeof $ref === 'string' ? $ref.split('/').at(-1)! : key;
    const readAll = (list: unknown): TypeNode[] => listOf(list).map((part) => this.#readNow(part, key));
    const parts = [
      this.#readNow(this.resolver.targetOf(schema), targetKey),
      ...readAll(allOf),
      ...[anyOf, oneOf].filter(Array.isArray).map((list) => nodeOf(union(readAll(list)))),
    ].filter((part) => !isKeyword(part, 'unknown'));

    const types = statedOrImpliedTypes(schema);
    const own = union(types.map((type) => nodeOf(this.#shapeOfType(type, schema, key))));
    if (parts.length === 0) return own;
    // A bare `type` beside alternatives usually repeats them. It is left out, since intersecting with an open object
    // type would let a misspelt name compile.
    const isBare = types.every((type) => type === 'object' || type === 'array' || type === undefined);
    const saysMore = CONTENT_KEYWORDS.some((keyword) => isStated(schema[keyword])) || !isBare;
    return intersection(saysMore ? [nodeOf(own), ...parts] : parts);
  }

  #shapeOfType(type: unknown, schema: Schema, key: string): TypeShape {
    if (type === 'object') return this.#object(schema, key);
    if (type === 'array') return this.#array(schema, key);
    if (type === 'integer') return { kind: 'keyword', name: type, mayBeLarge: suggestsLargeIntegers(schema) };
    return PRIMITIVES.has(type) ? { kind: 'keyword', name: type as string } : UNKNOWN;
  }

  #object(schema: Schema, key: string): TypeShape {
    const properties = new Map(Object.entries(recordOf(schema.properties)));
    const required = new Set(requiredOf(schema));
    const fields = [...new Set([...properties.keys(), ...required])].map((name) => ({
      name,
      isRequired: required.has(name),
      node: this.#enqueue(properties.get(name), name),
    }));
    const additional = schema.additionalProperties ?? schema.unevaluatedProperties;
    const others = [...Object.values(recordOf(schema.patternProperties)), ...(additional ? [additional] : [])];
    // An index signature must admit the named fields too.
    if (fields.length > 0) return { kind: 'object', fields, rest: others.length > 0 ? nodeOf(UNKNOWN) : undefined };
    const rest = others.length > 1 ? { anyOf: others } : (others[0] ?? additional);
    return { kind: 'object', fields, rest: this.#enqueue(rest, key) };
  }

  #array(schema: Schema, key: string): TypeShape {
    const { minItems, maxItems } = schema;
    const { prefix, rest: others } = itemsOf(schema);
    const first = prefix.map((item) => this.#enqueue(item, key));
    const isClosed = others === false || (typeof maxItems === 'number' && maxItems <= first.length);
    const rest = isClosed ? undefined : this.#enqueue(others, key);
    return { kind: 'array', first, minItems: typeof minItems === 'number' ? minItems : 0, rest };
  }
}

function statedOrImpliedTypes(schema: Schema): unknown[] {
  const stated = listOf(schema.type);
  if (stated.length > 0) return [...new Set(stated)];
  if (OBJECT_KEYWORDS.some((keyword) => keyword in schema)) return ['object'];
  return ['items' in schema || 'prefixItems' in schema ? 'array' : undefined];
}

function suggestsLargeIntegers(schema: Schema): boolean {
  const isLarge = (value: unknown): boolean =>
    Math.abs(Number(typeof value === 'object' ? 0 : value)) > Number.MAX_SAFE_INTEGER;
  const stated = SAMPLE_KEYWORDS.flatMap((keyword) => schema[keyword]);
  return schema.format === 'int64' || schema.format === 'uint64' || stated.some(isLarge);
}

function union(members: readonly TypeNode[]): TypeShape {
  if (members.some((member) => isKeyword(member, 'unknown'))) return UNKNOWN;
  const [only = nodeOf(NEVER)] = members;
  const isPlain = members.length <= 1 && Object.keys(only.schema).length === 0;
  return isPlain ? only.shape : { kind: 'union', members };
}

/** Leaves out the members that would make it too wide, so that the type admits more. */
function intersection(all: readonly TypeNode[]): TypeShape {
  const members: TypeNode[] = [];
  let width = 1;
  for (const member of all) {
    if (width > 1 && member.width > 1 && width * member.width > MAX_INTERSECTION_WIDTH) continue;
    members.push(member);
    width *= member.width;
  }
  return { kind: 'intersection', members };
}

function widthOf(shape: TypeShape): number {
  if (shape.kind === 'union') return shape.members.reduce((sum, { width }) => sum + width, 0);
  if (shape.kind === 'intersection') return shape.members.reduce((product, { width }) => product * width, 1);
  return shape.kind === 'keyword' && (shape.name === 'boolean' || shape.name === 'integer') ? 2 : 1;
}
