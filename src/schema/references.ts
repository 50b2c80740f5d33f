import { unescape } from 'node:querystring';
import { spend } from '../support/async/step-limit.js';
import { isRecord } from '../support/json/json.js';
import { type Dialect, dialectsFor } from './dialects.js';
import { memberOf, type Schema, subschemasAt } from './reading.js';

/** The base URI of a document that has no `$id`. Relative ids need one to be compared. */
const DEFAULT_BASE = 'schema://document/root/';
/** A longer `$id` is ignored, since each reference and each id below it would cost its length. */
export const MAX_URI_LENGTH = 500;
/** Their values are data, in which `$id` and `$anchor` mean nothing. */
const DATA_KEYWORDS = new Set(['const', 'enum', 'default', 'examples']);

interface SchemaIndex {
  /** The URI against which each subschema's `$ref` is resolved. */
  readonly bases: Map<Schema, string>;
  /** By the absolute URI of each `$id`, and by `<uri>#<name>` for each anchor. */
  readonly named: Map<string, Schema>;
}

/** Resolves the `$ref`s of one schema document: JSON pointers, anchors and `$id`s. Nothing is ever fetched. */
export class RefResolver {
  readonly #root: Schema;
  readonly #dialect: Dialect;
  #index: SchemaIndex | undefined;

  constructor(root: unknown, dialect?: Dialect) {
    this.#root = isRecord(root) ? root : {};
    this.#dialect = dialect ?? dialectsFor(this.#root.$schema)[0];
  }

  /** What the `$ref` of a subschema points to, or `undefined` if it has none or its target is not in the document. */
  targetOf(schema: Schema): Schema | boolean | undefined {
    // Generators often give a subschema an `$id` and still write its references as seen from the root.
    return this.strictTargetOf(schema) ?? this.#find(schema.$ref, this.#root);
  }

  /** Like `targetOf`, but only as seen from the subschema's own base URI. */
  strictTargetOf(schema: Schema): Schema | boolean | undefined {
    return this.#find(schema.$ref, schema);
  }

  #find($ref: unknown, from: Schema): Schema | boolean | undefined {
    if (typeof $ref !== 'string') return undefined;
    spend(100 + $ref.length);
    const { bases, named } = (this.#index ??= indexOf(this.#root, this.#dialect));
    const [uri, fragment] = resolveUri($ref, bases.get(from) ?? DEFAULT_BASE);
    const target = fragment.startsWith('/')
      ? keysOfFragment(fragment).reduce(memberOf, named.get(uri))
      : named.get(fragment === '' ? uri : `${uri}#${unescape(fragment)}`);
    return isRecord(target) || typeof target === 'boolean' ? target : undefined;
  }

  /** A schema's `$ref` target, if that is an object, and its subschemas under these keywords. */
  childrenOf(schema: Schema, keywords: readonly string[]): Schema[] {
    return [this.targetOf(schema), ...subschemasAt(schema, keywords)].filter(isRecord);
  }

  /** These schemas and all that they lead to through `$ref` and these keywords: each once, and the nearest first. */
  walk(starts: readonly unknown[], keywords: readonly string[]): Schema[] {
    const found = new Set(starts.filter(isRecord));
    for (const schema of found) for (const child of this.childrenOf(schema, keywords)) found.add(child);
    return [...found];
  }
}

export function keysOfPointer(pointer: string, decode = (key: string): string => key): string[] {
  const [, ...keys] = pointer.split('/');
  return keys.map((key) => decode(key).replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** The keys of a pointer in a URI. As in Ajv, it is split before it is percent-decoded, so `%2F` stays inside a key. */
export const keysOfFragment = (fragment: string): string[] => keysOfPointer(fragment, unescape);

/** As in Ajv, `#/` is the same as `#`. An address that is no URI, even against the base, is compared as it is written. */
function resolveUri(reference: string, base: string): [uri: string, fragment: string] {
  const [, address = '', fragment = ''] = /^([^#]*)#?(.*)$/s.exec(reference)!;
  return [address === '' ? base : (URL.parse(address, base)?.href ?? address), fragment === '/' ? '' : fragment];
}

/** Looks under unknown keywords too, since schemas from OpenAPI keep their definitions in `components`. */
function indexOf(root: Schema, { idKeyword, ignoresSiblingsOfRef }: Dialect): SchemaIndex {
  const bases = new Map([[root, DEFAULT_BASE]]);
  const named = new Map<string, Schema>();
  for (const [schema, outerBase] of bases) {
    const id = ignoresSiblingsOfRef && '$ref' in schema && schema !== root ? undefined : schema[idKeyword];
    // Up to draft-07, an anchor is written as the fragment of an id.
    const [uri, fragment] = typeof id === 'string' ? resolveUri(id, outerBase) : [outerBase, ''];
    const base = uri.length > MAX_URI_LENGTH ? outerBase : uri;
    bases.set(schema, base);
    if (!named.has(base)) named.set(base, schema);
    for (const anchor of [unescape(fragment), schema.$anchor, schema.$dynamicAnchor]) {
      if (typeof anchor === 'string' && anchor !== '') named.set(`${base}#${anchor}`, schema);
    }
    const keywords = Object.keys(schema).filter((keyword) => !DATA_KEYWORDS.has(keyword));
    for (const child of subschemasAt(schema, keywords)) if (!bases.has(child)) bases.set(child, base);
  }
  return { bases, named };
}
