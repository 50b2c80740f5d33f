import { stringifyExactly, withDigits } from '../../support/json/exact-json.js';
import { truncate } from '../../support/text/text.js';
import { comment, literal, propertyName, TypeNames } from './source-text.js';
import { isKeyword, type TypeShape, type TypeNode, typeGraph } from './type-graph.js';

interface PrintOptions {
  /** `'block'`, the default, has a field on each line. `'line'` has no line break at all. */
  readonly layout?: 'block' | 'line';
  /** Descriptions are cut to this length. With 0, comments keep only defaults and constraints. */
  readonly descriptionChars?: number;
  readonly comments?: boolean;
  /** How many levels of objects and arrays are printed. The default and the maximum is 32. */
  readonly depth?: number;
  /** How to write an integer. `'integer'` is for reading only: it is not TypeScript. */
  readonly integer?: 'number' | 'number | bigint' | 'integer';
  /** Also types an integer as a string of digits, where the schema suggests that it may be too large for a number. */
  readonly hasDigits?: boolean;
  /** The schema in which `$ref`s are resolved, when a part of it is printed. */
  readonly root?: unknown;
  /** The prefix of alias names. */
  readonly prefix?: string;
  /** Shared by the types that are printed into one text. */
  readonly names?: TypeNames;
}

interface PrintedType {
  readonly type: string;
  /** A `type Name = …;` for each part that is recursive or used twice, so the text grows no faster than the schema. */
  readonly aliases: readonly string[];
}

type BriefType = PrintedType & { readonly text: string; readonly isShortened: boolean };

interface Expression {
  readonly text: string;
  readonly operator?: '|' | '&';
}

const MAX_DEPTH = 32;
const MAX_TAG_CHARS = 200;
const TAGS = [
  ...['default', 'format', 'pattern', 'minimum', 'exclusiveMinimum', 'maximum', 'exclusiveMaximum', 'multipleOf'],
  ...['minLength', 'maxLength', 'minItems', 'maxItems', 'uniqueItems', 'examples', 'deprecated'],
];
/** Print options from the most to the least detailed. */
const DETAIL_LEVELS: readonly PrintOptions[] = [
  {},
  ...[120, 40, 0].map((descriptionChars) => ({ descriptionChars })),
  ...[MAX_DEPTH, 3, 2, 1].map((depth) => ({ comments: false, depth })),
];

/** The TypeScript for a JSON Schema of any draft. Its text is safe to compile and to show. */
export function printType(schema: unknown, options: PrintOptions = {}): PrintedType {
  return new Printer(options).print(typeGraph(schema, options.root));
}

export function typeText(schema: unknown, options: PrintOptions = {}): string {
  const { type, aliases } = printType(schema, options);
  return options.layout === 'line' ? inOneLine({ type, aliases }) : [type, ...aliases].join('\n');
}

/** One line of at most `maxChars`. It drops descriptions, then constraints, then nested fields, then truncates. */
export function briefType(schema: unknown, maxChars: number, options: PrintOptions = {}): BriefType {
  const graph = typeGraph(schema, options.root);
  const print = (more: PrintOptions): PrintedType => new Printer({ ...options, ...more, layout: 'line' }).print(graph);
  // Trial prints get their own names, so that they do not use up the shared ones.
  const step = DETAIL_LEVELS.findIndex((level) => inOneLine(print({ ...level, names: undefined })).length <= maxChars);
  const printed = print(DETAIL_LEVELS.at(step)!);
  const text = truncate(inOneLine(printed), maxChars);
  return { ...(step < 0 ? { type: text, aliases: [] } : printed), text, isShortened: step !== 0 };
}

function inOneLine({ type, aliases }: PrintedType): string {
  return aliases.length > 0 ? `${type} where ${aliases.join(' ')}` : type;
}

class Printer {
  readonly #names: TypeNames;
  readonly #aliases = new Map<TypeNode, { name: string; depth: number }>();
  /** The nodes whose comment has been merged into that of a field. */
  readonly #commented = new Set<TypeNode>();

  constructor(private readonly options: PrintOptions) {
    this.#names = options.names ?? new TypeNames();
  }

  print(top: TypeNode): PrintedType {
    const indent = this.options.layout === 'line' ? undefined : '';
    const type = this.#type(top, 0, indent).text;
    const aliases: string[] = [];
    // Printing one alias may add others, which the loop then reaches.
    for (const [node, { name, depth }] of this.#aliases) {
      const before = this.#comment(node, indent);
      aliases.push(`${before}type ${name} = ${this.#shape(node.shape, depth, indent).text};`);
    }
    return { type, aliases };
  }

  /** `indent` is the current line's indentation, or `undefined` for the one-line layout. */
  #type(node: TypeNode, depth: number, indent: string | undefined): Expression {
    return needsAlias(node) ? { text: this.#alias(node, depth) } : this.#shape(node.shape, depth, indent);
  }

  #alias(node: TypeNode, depth: number): string {
    const name = this.#aliases.get(node)?.name ?? this.#names.next(`${this.options.prefix ?? ''} ${node.key}`);
    if (!this.#aliases.has(node)) this.#aliases.set(node, { name, depth });
    return name;
  }

  /** A union member or an array item, with its comment inline. */
  #part(node: TypeNode, depth: number, indent: string | undefined): Expression {
    const before = needsAlias(node) || this.#commented.has(node) ? '' : this.#comment(node, undefined);
    const { text, operator } = this.#type(node, depth, indent);
    return { text: before + text, operator };
  }

  #shape(shape: TypeShape, depth: number, indent: string | undefined): Expression {
    const isTooDeep = depth >= Math.min(this.options.depth ?? MAX_DEPTH, MAX_DEPTH);
    switch (shape.kind) {
      case 'literal':
        return { text: this.#literal(shape.value) };
      case 'keyword': {
        const { integer = 'number', hasDigits } = this.options;
        if (hasDigits && shape.mayBeLarge) return { text: 'number | `${bigint}`', operator: '|' };
        const text = shape.name === 'integer' ? integer : shape.name;
        return { text, operator: text.includes('|') ? '|' : undefined };
      }
      case 'array':
        return { text: isTooDeep ? 'unknown[]' : this.#array(shape, depth + 1, indent) };
      case 'object':
        return { text: isTooDeep ? 'object' : this.#object(shape, depth + 1, indent) };
      default: {
        const members = shape.members.map((member) => this.#part(member, depth, indent));
        if (members.length === 1) return members[0]!;
        const operator = shape.kind === 'union' ? '|' : '&';
        const texts = members.map((member) => (operator === '&' ? grouped(member) : member.text));
        return { text: [...new Set(texts)].join(` ${operator} `), operator };
      }
    }
  }

  #literal(value: unknown): string {
    const { integer, hasDigits } = this.options;
    if (integer !== 'number | bigint') return literal(stringifyExactly(hasDigits ? withDigits(value) : value));
    if (typeof value === 'bigint') return `${value}n`;
    return withDigits(value) === value ? literal(JSON.stringify(value)) : 'object';
  }

  #array({ first, minItems, rest }: TypeShape & { kind: 'array' }, depth: number, indent: string | undefined): string {
    const item = (node: TypeNode): string => grouped(this.#part(node, depth, indent));
    if (first.length === 0 && rest) return `${item(rest)}[]`;
    // TypeScript resolves an array or a tuple at once if it is an optional or rest element, and so finds a recursive
    // alias inside it circular. It does defer an element that is an alias itself.
    const deferred = (node: TypeNode): string => (hasAliasInArray(node, depth) ? this.#alias(node, depth) : item(node));
    const listed = first.map((node, index) => (index < minItems ? item(node) : `${deferred(node)}?`));
    return `[${[...listed, ...(rest ? [`...${deferred(rest)}[]`] : [])].join(', ')}]`;
  }

  #object({ fields, rest }: TypeShape & { kind: 'object' }, depth: number, indent: string | undefined): string {
    // Unlike an index signature, `Record` cannot be recursive.
    if (fields.length === 0 && rest?.shape.kind === 'keyword') {
      return `Record<string, ${this.#part(rest, depth, indent).text}>`;
    }
    const inner = indent === undefined ? undefined : `${indent}  `;
    const member = (name: string, node: TypeNode): string => {
      const before = needsAlias(node) ? '' : this.#comment(node, inner);
      return `${before}${name}: ${this.#type(node, depth, inner).text}`;
    };
    const members = fields.map(({ name, isRequired, node }) =>
      member(`${propertyName(name)}${isRequired ? '' : '?'}`, node),
    );
    if (rest) members.push(member('[key: string]', rest));
    if (inner === undefined) return `{ ${members.join('; ')} }`;
    return `{\n${members.map((text) => `${inner}${text};\n`).join('')}${indent}}`;
  }

  /** The comment and the space after it. It includes that of a wrapped `$ref` target or sole non-null alternative. */
  #comment(node: TypeNode, indent: string | undefined): string {
    const { comments = true, descriptionChars = Infinity, integer } = this.options;
    if (!comments) return '';
    let { schema } = node;
    for (let inner = wrapped(node); inner; inner = wrapped(inner)) {
      this.#commented.add(inner);
      schema = { ...inner.schema, ...schema };
    }
    const { description, type } = schema;
    const tags = TAGS.filter((keyword) => keyword in schema).flatMap((keyword) => tag(keyword, schema[keyword]));
    const isInteger = integer !== 'integer' && (Array.isArray(type) ? type.includes('integer') : type === 'integer');
    const prose = typeof description === 'string' && descriptionChars > 0 ? description : '';
    const text = comment(truncate(prose, descriptionChars), isInteger ? ['@integer', ...tags] : tags, indent);
    return text && `${text}${indent === undefined ? ' ' : `\n${indent}`}`;
  }
}

/** A node that is used more than once gets an alias, unless it is a keyword type with no comment. */
function needsAlias({ uses, shape, schema }: TypeNode): boolean {
  if (uses === 1) return false;
  return shape.kind !== 'keyword' || Object.keys(schema).some((key) => key === 'description' || TAGS.includes(key));
}

/** Whether a node's text has an array or a tuple with an alias in it, apart from those inside an object type. */
function hasAliasInArray(node: TypeNode, depth: number, isInArray = false): boolean {
  if (needsAlias(node)) return isInArray;
  const { shape } = node;
  if ('members' in shape) return shape.members.some((member) => hasAliasInArray(member, depth, isInArray));
  if (shape.kind !== 'array' || depth >= MAX_DEPTH) return false;
  return [...shape.first, shape.rest].some((item) => item && hasAliasInArray(item, depth + 1, true));
}

function wrapped({ shape }: TypeNode): TypeNode | undefined {
  const members = 'members' in shape ? shape.members.filter((member) => !isKeyword(member, 'null')) : [];
  return members.length === 1 && !needsAlias(members[0]!) ? members[0] : undefined;
}

function grouped({ text, operator }: Expression): string {
  return operator ? `(${text})` : text;
}

function tag(keyword: string, value: unknown): string[] {
  if (keyword !== 'default' && typeof value === 'boolean') return value ? [`@${keyword}`] : [];
  // Zod states the range of safe integers for every integer.
  const saysNothing = value === undefined || (typeof value === 'number' && Math.abs(value) === Number.MAX_SAFE_INTEGER);
  return saysNothing ? [] : [`@${keyword} ${truncate(stringifyExactly(value), MAX_TAG_CHARS)}`];
}
